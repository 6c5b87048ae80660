"""Saying why a shrunk case fails, claiming no more than experiments show."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from msgspec import structs

from gemmfuzz.cause import words
from gemmfuzz.cause.formula import Formula, stride_name
from gemmfuzz.cause.grid import product_of
from gemmfuzz.cause.lab import Lab
from gemmfuzz.cause.landing import true_strays
from gemmfuzz.cause.narrow import Narrowed, narrow
from gemmfuzz.cause.needs import needs
from gemmfuzz.cause.signature import Showing, origin
from gemmfuzz.cause.tails import measured
from gemmfuzz.cause.where import effects
from gemmfuzz.findings.evidence import Experiment
from gemmfuzz.findings.failure import Failure
from gemmfuzz.findings.keys import Key, Limit, Onset, Verbatim, in_family
from gemmfuzz.findings.terms import in_own_terms
from gemmfuzz.findings.triggers import Bound, Stored, Tail, Tiles, derive
from gemmfuzz.shrink.shrinker import Shrinker
from gemmfuzz.shrink.threshold import Threshold
from gemmfuzz.space import boundaries
from gemmfuzz.space.bands import case_bands, spelt
from gemmfuzz.space.boundaries import GRID
from gemmfuzz.space.region import Region
from gemmharness.model import Call, Stray, title
from gemmharness.operators import casefile

_SLIGHT = 0.02  # of an output's norm


class Explanation(NamedTuple):
    key: Key
    title: str
    cause: str
    experiments: tuple[Experiment, ...] = ()
    plain: tuple[str, ...] = ()  # the fields whose plainest value it needs
    region: Region | None = None  # where a formula gives one, and no threshold does
    names: tuple[Key, ...] = ()  # besides the key, by which a failure is known to be this bug
    triggers: tuple[Stored, ...] = ()
    strays: tuple[Stray, ...] = ()  # at their true places, where those can be told


def explain(shrinker: Shrinker, control: Call | None, threshold: Threshold | None) -> Explanation:
    lab, failure = Lab(shrinker), shrinker.best
    narrowed = narrow(lab, control, threshold) if control else Narrowed([])
    best = next(iter(narrowed.formulas), None)
    accounted = _fields(best, lab) if best else {threshold.axis.field} if threshold else set()
    grid = product_of(lab, best) if best else None
    found = needs(
        lab,
        control,
        {*accounted, *(shrinker.pinned if best and best.is_a_size else ()), *(grid.factors(lab.case) if grid else ())},
    )
    needed = {name for need in found for name in need.names}
    any_operand = not shrinker.harness.spec.folder  # a user mends each operand's index on a line of its own
    names: tuple[Key, ...] = ()
    key: Key
    notes: list[str] = []
    if grid:
        tiles = grid.factors(lab.case)
        key, start = Limit(_factors(tiles, "tile"), GRID[0], **origin(failure)), _by_blocks(tiles)
    elif best:
        readings = filter(None, (best, best.as_a_stride(lab.case, lab.domain)))
        keys = [structs.replace(x.key(lab.case, any_operand=any_operand), **origin(failure)) for x in readings]
        key, names, notes = keys[0], tuple(keys[1:]), _on_the_formula(narrowed, lab.case)
        start = f"{best.what}: {best.spell(lab.case)}{{}}, so"
    elif threshold:
        field, stride = threshold.axis.label, threshold.axis.stride
        key = Onset(stride_name(threshold.axis, any_operand=any_operand), stride, **origin(failure))
        why = "where no product that was tried meets a 32-bit edge" if control else "with no passing case just below it"
        start = f"From {field} = {stride:,}, {why}{{}},"
    else:
        symptom = Showing.of(shrinker)
        key, start, names = symptom.key(needed), _by_symptom(symptom), symptom.by_its_path(needed)
        if (wrong := failure.verdict.observation.wrong) and wrong.against and wrong.norm_error < _SLIGHT:
            notes.append("so slight that it may be rounding; see tolerance=")
        if symptom.only_with_nan:
            source = symptom.source_of_nan(needed).operand
            notes.append(f"{f'the old {title(source)}' if source else 'unused memory'} is multiplied by zero")
    below = shrinker.admit(control) if (best or threshold) and control and failure.kernels else None
    if below and {*below.kernels} != {*failure.kernels}:
        notes.append("or that only selects this kernel")
    plain = tuple(each.name for each in lab.case.operator.parameters if each.name in needed)
    region = best.region(lab.case) if best and not threshold else None
    triggers = () if threshold else tuple(measured(lab, each) for each in derive(lab.case, control, lab.experiments))
    if grid:
        triggers = (grid, *(x for x in triggers if not isinstance(x, Bound | Tail | Tiles)))
    seen, interface = (
        replace(failure.verdict.observation, strays=true_strays(lab)),
        shrinker.harness.description.interface,
    )
    order = (
        ""
        if interface and (interface.arrays != "pointers" or not lab.case.is_exact)
        else f"{'column' if lab.case.order == 'col' else 'row'}-major "
    )
    cause = words.cause(
        start, notes, order + lab.entry_point(lab.case), effects(lab.case, seen), [need.text for need in found],
        partial(in_own_terms, case=lab.case, interface=interface),
    )  # fmt: skip
    return Explanation(key, str(key), cause, tuple(lab.experiments), plain, region, names, triggers, seen.strays)


def unshrunk(failure: Failure, why: str) -> Explanation:
    key = Verbatim(casefile.to_line(failure.case))
    return Explanation(key, f"Not shrunk: {failure.symptom}{in_family(**origin(failure))}", f"Unknown: {why}.")


def _on_the_formula(narrowed: Narrowed, case: Call) -> list[str]:
    best, *others = narrowed.distinct
    if narrowed.is_doubtful:
        return ["one experiment fails sooner"]
    if others:
        return [f"{others[0].spell_product(case)} fits too"]
    return [f"{best.tile} is probably a tile size"] if best.tile > 1 and best.product is boundaries.TILE_STRIDE else []


def _by_blocks(tiles: dict[str, int]) -> str:
    return f"Grid limit: {spelt(_factors(tiles), GRID[0])} reaches {GRID[0]}{{}}, so"


def _factors(tiles: dict[str, int], word: str = "") -> tuple[str, ...]:
    """Each size, and after it its tile, or that word for it."""
    return tuple(x for size, tile in tiles.items() for x in ((size, word or str(tile)) if tile > 1 else (size,)))


def _fields(formula: Formula, lab: Lab) -> set[str]:
    axis = formula.axis(lab.case)
    assert axis
    named = {"{stride}": axis.field, "{count}": axis.count_field, "{width}": axis.width_field}
    fields = {field for name, field in named.items() if name in formula.product.formula}
    fields |= {*axis.inner_sizes} if "{width}" in formula.product.formula and not axis.is_batch else set()
    fields |= {size for field in fields if field in axis.tensor.sizes for size in lab.case.operator.sizes_in(field)}
    is_the_width = axis.field in fields and axis.tensor.name in lab.domain.packed and not axis.is_batch
    return fields | {axis.width_field} if is_the_width else fields


def _by_symptom(symptom: Showing) -> str:
    if symptom.across_a_line:
        return "Probably a lost carry in an address{}:"
    return (
        "Large, but at no 32-bit edge that was tried{}:" if case_bands(symptom.failure.case) else "Not an overflow{}:"
    )
