"""Saying why a shrunk case fails, claiming no more than experiments show."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec import structs

from gemmfuzz.cause.formula import SOME_COLUMN, Formula, stride_name
from gemmfuzz.cause.grid import product_of
from gemmfuzz.cause.lab import Lab
from gemmfuzz.cause.narrow import Narrowed, narrow
from gemmfuzz.cause.needs import needs
from gemmfuzz.cause.signature import Showing, origin
from gemmfuzz.cause.tails import measured
from gemmfuzz.cause.where import where
from gemmfuzz.findings.evidence import Experiment
from gemmfuzz.findings.failure import Failure
from gemmfuzz.findings.keys import Key, Limit, Onset, Verbatim, in_family
from gemmfuzz.findings.triggers import Bound, Stored, Tail, Tiles, derive
from gemmfuzz.shrink.shrinker import Shrinker
from gemmfuzz.shrink.threshold import Threshold
from gemmfuzz.space import boundaries
from gemmfuzz.space.bands import case_bands, spelt
from gemmfuzz.space.boundaries import GRID
from gemmfuzz.space.region import Region
from gemmharness.model import Call, ceil_div, listed, title
from gemmharness.operators import casefile

_MOST_FORMULAS = 5


class Explanation(NamedTuple):
    key: Key
    title: str
    cause: str
    experiments: tuple[Experiment, ...] = ()
    plain: tuple[str, ...] = ()  # the fields whose plainest value it needs
    region: Region | None = None  # where a formula gives one, and no threshold does
    names: tuple[Key, ...] = ()  # besides the key, by which a failure is known to be this bug
    triggers: tuple[Stored, ...] = ()


def explain(shrinker: Shrinker, control: Call | None, threshold: Threshold | None) -> Explanation:
    lab, failure = Lab(shrinker), shrinker.best
    narrowed = narrow(lab, control, threshold) if control else Narrowed([])
    best = next(iter(narrowed.formulas), None)
    accounted = _fields(best, lab) if best else {threshold.axis.field} if threshold else set()
    grid = product_of(lab, best) if best else None
    found = needs(
        lab,
        {*accounted, *(shrinker.pinned if best and best.is_a_size else ()), *(grid.factors(lab.case) if grid else ())},
    )
    needed = {name for need in found for name in need.names}
    any_operand = not shrinker.harness.spec.folder  # a user mends each operand's index on a line of its own
    names: tuple[Key, ...] = ()
    key: Key
    if grid:
        tiles = grid.factors(lab.case)
        factors = (word for size, tile in tiles.items() for word in (size, "tile")[: 1 + (tile > 1)])
        key, sentences = Limit(tuple(factors), GRID[0], **origin(failure)), [_by_blocks(tiles, lab.case)]
    elif best:
        readings = filter(None, (best, best.as_a_stride(lab.case, lab.domain)))
        keys = [structs.replace(x.key(lab.case, any_operand=any_operand), **origin(failure)) for x in readings]
        key, names, sentences = keys[0], tuple(keys[1:]), _by_formula(narrowed, lab.case)
    elif threshold:
        field, stride = threshold.axis.label, threshold.axis.stride
        key = Onset(stride_name(threshold.axis, any_operand=any_operand), stride, **origin(failure))
        sentences = [f"It fails from {field} = {stride:,}, where no product that was tried meets a 32-bit edge."]
    else:
        symptom = Showing.of(shrinker)
        key, sentences = symptom.key(needed), _by_symptom(symptom, needed)
        names = symptom.by_its_path(needed)
    if (best or threshold) and control and (below := shrinker.admit(control)) and below.kernels != failure.kernels:
        sentences.append("The control runs in another kernel, so the threshold may only be where this one is chosen.")
    if found:
        sentences.append(f"It {'also needs' if accounted else 'needs'} {'; '.join(need.text for need in found)}.")
    plain = tuple(each.name for each in lab.case.operator.parameters if each.name in needed)
    region = best.region(lab.case) if best and not threshold else None
    triggers = () if threshold else tuple(measured(lab, each) for each in derive(lab.case, control, lab.experiments))
    if grid:
        triggers = (grid, *(x for x in triggers if not isinstance(x, Bound | Tail | Tiles)))
    cause = " ".join([*sentences, *where(failure)])
    return Explanation(key, str(key), cause, tuple(lab.experiments), plain, region, names, triggers)


def unshrunk(failure: Failure, why: str) -> Explanation:
    key = Verbatim(casefile.to_line(failure.case))
    return Explanation(key, f"Not shrunk: {failure.symptom}{in_family(**origin(failure))}", f"Unknown: {why}.")


def _by_formula(narrowed: Narrowed, case: Call) -> list[str]:
    (best, *others), sizes = narrowed.formulas, listed(case.operator.sizes, "or")
    sentences = [f"{best.what}: {best.spell(case)} ({best.work_out(case)}).", *narrowed.evidence]
    if best.tile > 1 and all(each.product is boundaries.TILE_STRIDE for each in narrowed.formulas):
        which = "The factor" if others else f"The factor {best.tile}"
        sentences.append(f"{which} is not {sizes}; it is probably the kernel's tile size.")
    if best.product is SOME_COLUMN:
        sentences.append(f"The factor {best.tile} is not {sizes}; it is probably an index that grows with one.")
    if others:
        written = "; ".join(each.spell(case) for each in others[:_MOST_FORMULAS])
        more = f"; and {len(others) - _MOST_FORMULAS} more" if len(others) > _MOST_FORMULAS else ""
        sentences.append(f"Several formulas fit, and no experiment ruled out: {written}{more}.")
    return sentences


def _by_blocks(tiles: dict[str, int], case: Call) -> str:
    factors = [word for size, tile in tiles.items() for word in (size, str(tile))[: 1 + (tile > 1)]]
    counts = " × ".join(f"{ceil_div(case.sizes[size], tile):,}" for size, tile in tiles.items())
    return (
        f"Grid limit: {spelt(factors, GRID[0])} reaches {GRID[0]} ({counts}). Half as many blocks along one size fail "
        "once another has two, so one dimension of the grid holds their product."
    )


def _fields(formula: Formula, lab: Lab) -> set[str]:
    axis = formula.axis(lab.case)
    assert axis
    named = {"{stride}": axis.field, "{count}": axis.count_field, "{width}": axis.width_field}
    fields = {field for name, field in named.items() if name in formula.product.formula}
    is_the_width = axis.field in fields and axis.tensor.name in lab.domain.packed and not axis.is_batch
    return fields | {axis.width_field} if is_the_width else fields


def _by_symptom(symptom: Showing, needed: Collection[object]) -> list[str]:
    if symptom.across_a_line:
        sentences = ["It depends on where an operand lies, which points to a carry lost in an address."]
    elif case_bands(symptom.failure.case):
        sentences = ["The case is large, but no product that was tried meets a 32-bit edge where it starts to fail."]
    else:
        sentences = ["This is not a 32-bit overflow: no size or stride is near such an edge."]
    if symptom.only_with_nan:
        nan = symptom.source_of_nan(needed)
        source = f"the old {title(nan.operand)}" if nan.operand else "unused memory"
        sentences.append(f"It is right with finite poison and wrong with NaN, so {source} is multiplied by zero.")
    return sentences
