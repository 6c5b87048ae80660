"""Saying why a shrunk case fails, claiming no more than experiments show."""

from typing import NamedTuple

from gemmfuzz.cause.formula import SOME_COLUMN, Formula, stride_name
from gemmfuzz.cause.lab import Lab
from gemmfuzz.cause.narrow import Narrowed, narrow
from gemmfuzz.cause.needs import needs
from gemmfuzz.cause.signature import Symptom, in_family
from gemmfuzz.cause.tails import measured
from gemmfuzz.cause.where import where
from gemmfuzz.findings.failure import Failure
from gemmfuzz.findings.finding import Experiment
from gemmfuzz.findings.triggers import Trigger, derive
from gemmfuzz.shrink.shrinker import Shrinker
from gemmfuzz.shrink.threshold import Threshold
from gemmfuzz.space import boundaries
from gemmfuzz.space.order import PLAIN
from gemmfuzz.space.region import Region
from gemmharness.model.call import Case

_MOST_FORMULAS = 5


class Explanation(NamedTuple):
    title: str  # the same for every case of one bug, so it holds no size, type or tile
    cause: str
    experiments: tuple[Experiment, ...] = ()
    plain: tuple[str, ...] = ()  # the fields whose plainest value it needs
    region: Region | None = None  # where a formula gives one, and no threshold does
    names: tuple[str, ...] = ()  # besides the title, by which a failure is known to be this bug
    triggers: tuple[Trigger, ...] = ()


def explain(shrinker: Shrinker, control: Case | None, threshold: Threshold | None) -> Explanation:
    lab, failure = Lab(shrinker), shrinker.best
    narrowed = narrow(lab, control, threshold) if control else Narrowed([])
    best = next(iter(narrowed.formulas), None)
    accounted = _fields(best, lab) if best else {threshold.axis.field} if threshold else set()
    found = needs(lab, accounted)
    needed = {name for need in found for name in need.names}
    any_operand = not shrinker.harness.spec.is_user  # a user mends each operand's index on a line of its own
    names: tuple[str, ...] = ()
    if best:
        title = f"{best.what}{in_family(failure)}: {best.kind(lab.case, any_operand=any_operand)}"
        sentences = _by_formula(narrowed, lab.case)
    elif threshold:
        field, stride = threshold.axis.field, threshold.axis.stride
        title = f"Failure{in_family(failure)} from {stride_name(threshold.axis, any_operand)} = {stride:,}"
        sentences = [f"It fails from {field} = {stride:,}, where no product that was tried meets a 32-bit edge."]
    else:
        symptom = Symptom.of(shrinker)
        title, sentences = symptom.title(needed), _by_symptom(symptom, needed)
        names = symptom.by_its_path(needed)
    if (best or threshold) and control and (below := shrinker.admit(control)) and below.kernels != failure.kernels:
        sentences.append("The control runs in another kernel, so the threshold may only be where this one is chosen.")
    if found:
        sentences.append(f"It {'also ' * bool(accounted)}needs {'; '.join(need.text for need in found)}.")
    plain = tuple(field for field in PLAIN if field in needed)
    region = best.region(lab.case) if best and not threshold else None
    triggers = () if threshold else tuple(measured(lab, each) for each in derive(lab.case, control, lab.experiments))
    cause = " ".join([*sentences, *where(failure)])
    return Explanation(title, cause, tuple(lab.experiments), plain, region, names, triggers)


def unshrunk(failure: Failure, why: str) -> Explanation:
    return Explanation(f"Not shrunk: {failure.symptom}{in_family(failure)}", f"Unknown: {why}.")


def _by_formula(narrowed: Narrowed, case: Case) -> list[str]:
    best, *others = narrowed.formulas
    sentences = [f"{best.what}: {best.spell(case)} ({best.work_out(case)}).", *narrowed.evidence]
    if best.tile > 1 and all(each.product is boundaries.TILE_STRIDE for each in narrowed.formulas):
        which = "The multiplier" if others else f"{best.tile}"
        sentences.append(f"{which} is no size of the call, but a hidden one such as a tile's depth.")
    if best.product is SOME_COLUMN:
        sentences.append(f"{best.tile} is no size of the call, but an index that grows with one.")
    if others:
        spelt = "; ".join(each.spell(case) for each in others[:_MOST_FORMULAS])
        more = f"; and {len(others) - _MOST_FORMULAS} more" * (len(others) > _MOST_FORMULAS)
        sentences.append(f"Several formulas fit, and no experiment ruled out: {spelt}{more}.")
    return sentences


def _fields(formula: Formula, lab: Lab) -> set[str]:
    axis = formula.axis(lab.case)
    assert axis
    named = {"{stride}": axis.field, "{count}": axis.count_field, "{width}": axis.width_field}
    fields = {field for name, field in named.items() if name in formula.product.formula}
    is_the_width = axis.field in fields and axis.operand.name in lab.domain.packed and not axis.is_batch
    return fields | {axis.width_field} if is_the_width else fields


def _by_symptom(symptom: Symptom, needed: set[str]) -> list[str]:
    if symptom.across_a_line:
        sentences = ["It depends on where an operand lies, which points to a carry lost in an address."]
    elif boundaries.case_bands(symptom.failure.case):
        sentences = ["The case is large, but no product that was tried meets a 32-bit edge where it starts to fail."]
    else:
        sentences = ["This is no 32-bit overflow: no size or stride is near such an edge."]
    if symptom.only_with_nan:
        source = symptom.unused_memory(needed)
        sentences.append(f"It is right with finite poison and wrong with NaN, so {source} is multiplied by zero.")
    return sentences
