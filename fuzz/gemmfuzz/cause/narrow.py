"""Telling formulas apart: change something else, and see which of them foretells the new threshold."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from gemmfuzz.cause.formula import LATE_START, SOME_COLUMN, Formula, fitting
from gemmfuzz.cause.lab import Lab
from gemmfuzz.shrink.threshold import Threshold
from gemmfuzz.space import boundaries
from gemmfuzz.space.bands import case_bands
from gemmfuzz.space.edit import move, reshape, retype, value_of
from gemmharness.model import Axis, Call, Location, Placement, title, type_rank

_SIGNED, _UNSIGNED = 1 << 31, 1 << 32


@dataclass
class Narrowed:
    formulas: list[Formula]  # the likeliest first
    is_doubtful: bool = False  # an experiment failed sooner than any of them foretold

    @property
    def distinct(self) -> list[Formula]:
        """The likeliest of each kind."""
        firsts: dict[object, Formula] = {}
        for each in self.formulas:
            firsts.setdefault(each.kind, each)
        return list(firsts.values())


def narrow(lab: Lab, control: Call, threshold: Threshold | None) -> Narrowed:
    case, large = lab.case, lab.shrinker.large
    moved = (
        large[0]
        if large
        else next((each for each in lab.case.sizes if getattr(control, each) < getattr(case, each)), None)
    )
    if moved is None or not (large or case_bands(case)):
        return Narrowed([])
    narrowed = Narrowed([each for each in fitting(control, case) if not large or each.field == moved])
    if threshold and threshold.scope == "stride":  # in a short operand, every multiplier is some late column's index
        narrowed.formulas = [each for each in narrowed.formulas if each.product is not LATE_START]
    # Where a stride is only ever a width, it would say the same again.
    tight = {axis.field for axis in case.axes if axis.tensor.name in lab.domain.packed}
    tight &= {x.field for x in narrowed.formulas if x.is_a_size}
    narrowed.formulas = [x for x in narrowed.formulas if x.field not in tight or x.product.scope == "shape"]
    changes = {variant: change for change, variant in _variants(lab, moved)} if narrowed.formulas else {}
    for variant, change in changes.items():
        _experiment(lab, narrowed, variant, change, moved, control)
    _by_side(lab, narrowed, moved)
    _by_distance(lab, narrowed)
    narrowed.formulas.sort(key=partial(_rank, lab, threshold))
    return narrowed


def _variants(lab: Lab, moved: str) -> Iterator[tuple[str, Call]]:
    """The most telling first: the count along the axis or else padding, then the type, then the other sizes."""
    case, axis = lab.case, lab.case.axis(moved)
    if axis:
        number = axis.number
        for count in dict.fromkeys((number + 1, 2 * number - 2, 2 * number, 3 * number, 4 * number)):
            if count > number:
                yield f"{axis.count_field} = {count:,}", reshape(case, {axis.count_field: count})
    for each in () if axis else case.axes:
        yield f"padding in {each.field}", move(case, each.field, each.stride + 64)
    for types in sorted(lab.domain.types, key=type_rank):
        yield str(types), retype(case, types, keep_bytes=False)
    for name in sorted(case.sizes, key=lambda name: name not in lab.shrinker.pinned):
        size = getattr(case, name)
        if name != moved and not (axis and name == axis.count_field):
            wide = [size + 64 * axis.number] if axis and name == axis.width_field else []
            uneven = [size + size // 2] if name in lab.shrinker.pinned else []  # which no edge is a multiple of
            for other in (*uneven, 1 << size.bit_length(), 2 * size, *wide):
                yield f"{name} = {other:,}", reshape(case, {name: other})
    for tile in boundaries.TILES if axis else ():  # a bug in a tail shows again a whole tile further on
        assert axis
        yield f"{axis.count_field} = {axis.number + tile:,}", reshape(case, {axis.count_field: axis.number + tile})


def _experiment(lab: Lab, narrowed: Narrowed, variant: Call, change: str, moved: str, control: Call) -> None:
    """Tries each foretold threshold from the lowest up, so that it costs one failure."""
    axis, start = variant.axis(moved), value_of(lab.case, moved)
    step = start - value_of(control, moved)
    if variant == lab.case or not (axis or moved in lab.case.sizes):
        return

    def at(value: int) -> Call:
        return move(variant, moved, value) if axis else reshape(variant, {moved: value})

    least = axis.width if axis else 1
    values = range(least + (start - least) % step, min(32 * start, lab.domain.max_int + 1), step)
    foretold = {each: each.threshold(at, values) for each in narrowed.formulas}
    retyped = variant.types != lab.case.types
    if retyped and any(each.case.types != lab.case.types for each in lab.experiments):
        return  # one other type says all that another would
    # However few formulas are left, one of them must foretell something before it is believed.
    if len(set(foretold.values())) < 2 and (lab.experiments or retyped):
        return
    kinds = {value: {x.kind for x in foretold if foretold[x] == value} for value in foretold.values()}
    if lab.is_costly and lab.experiments and not retyped and len(set(map(frozenset, kinds.values()))) < 2:
        return  # it would spend a fault to part formulas of one kind
    passed = 0
    untried: list[Formula] = []  # whose threshold lies in another kernel
    for value in sorted(set(filter(None, foretold.values()))):
        if not lab.keeps_family(at(value)):
            untried += (each for each in foretold if foretold[each] == value)
            continue
        if (result := lab.run(at(value))).state == "passes":
            passed = value
            continue
        below = lab.run(at(value - step), likely_passes=True) if result.state == "fails" else result
        if below.state == "passes" and lab.family_of(below.case) in (lab.failure.family, lab.family_of(control)):
            # A tile often holds a fixed number of bytes, and then its threshold is the same for every type.
            spared = [
                x for x in narrowed.formulas if retyped and value == start and x.tile > 1 and x.edge.unit == "bytes"
            ]
            narrowed.formulas = [each for each in narrowed.formulas if foretold[each] == value or each in spared]
            moves = "stays" if value == start else "moves"
            lab.record(f"the threshold {moves} with {change}", result.case, below.case)
        elif below.state == "fails":
            left = untried or _as_columns(narrowed.formulas, lab.case.axis(moved), axis)
            narrowed.formulas = left or narrowed.formulas
            # Another type may have another tile, and a threshold just short of the foretold one is a constant away.
            narrowed.is_doubtful |= not (left or retyped or passed > value - value // 64)
            lab.record(f"it fails sooner with {change}", below.case)
        return


def _as_columns(formulas: list[Formula], own: Axis | None, longer: Axis | None) -> list[Formula]:
    """If more columns lower the threshold, a multiplier that is no usual tile is the index of one of them."""
    if not own or not longer or longer.number <= own.number:
        return []
    multiples = [each for each in formulas if each.product is boundaries.TILE_STRIDE and each.tile < own.number]
    return [each._replace(product=SOME_COLUMN) for each in multiples if each.tile not in boundaries.TILES]


def _by_side(lab: Lab, narrowed: Narrowed, moved: str) -> None:
    """An unsigned offset that wraps stays inside its operand. A signed one turns negative."""
    signed = [each for each in narrowed.formulas if each.edge.value != _UNSIGNED]
    axis = lab.case.axis(moved)
    if axis and 0 < len(signed) < len(narrowed.formulas) and _lands_before(lab, axis.tensor.name):
        narrowed.formulas = signed


def _lands_before(lab: Lab, name: str) -> bool:
    fault, placement = lab.failure.verdict.observation.fault, lab.case.placement
    if fault or not placement or placement.guard != "fold":
        return bool(fault and fault.at and _is_before(fault.at, name))
    # A fold hides where an access lands, but an unmapped page in front of the operand does not.
    admitted = lab.shrinker.admit(lab.case.but(placement=Placement("fence", ((name, "start"),))))
    verdict = lab.verdict(admitted.case) if admitted else None
    fault = verdict.observation.fault if verdict else None
    if admitted and fault and (not fault.at or _is_before(fault.at, name)):  # a GPU does not say where
        lab.record(f"the offset is signed: an access lands before {title(name)}", admitted.case)
        return True
    return False


def _is_before(at: Location, name: str) -> bool:
    return (at.operand, at.region) == (name, "before")


def _by_distance(lab: Lab, narrowed: Narrowed) -> None:
    """At its threshold, a signed offset wraps to -2^31 of whatever it counts."""
    fault = lab.failure.verdict.observation.fault
    if not fault or not fault.at or fault.at.region != "before":
        return
    dtype = lab.case.tensor(fault.at.operand).dtype
    sizes = {"bytes": 1, "elements": dtype.size, "real numbers": dtype.part.size}
    for unit, wrapped in ((unit, _SIGNED * size) for unit, size in sizes.items() if dtype.size > 1):
        alike = [each for each in narrowed.formulas if each.edge.unit == unit]
        if abs(fault.at.distance - wrapped) < wrapped // 64 and 0 < len(alike) < len(narrowed.formulas):
            narrowed.formulas = alike


def _rank(lab: Lab, threshold: Threshold | None, formula: Formula) -> tuple[bool, ...]:
    """Among formulas that no experiment told apart. Lower is likelier."""
    axis, fault = formula.axis(lab.case), lab.failure.verdict.observation.fault
    assert axis
    stays_inside = not fault or bool(fault.at and fault.at.region == "inside")  # as an unsigned wrap does
    # A step of t columns is first taken with t + 1 of them, and never with fewer than t.
    first_step = formula.tile == axis.number - 1 and (formula.edge.value != _UNSIGNED or stays_inside)
    return (
        not lab.case.is_exact and lab.failure.stray is not None and lab.failure.stray.operand != axis.tensor.name,
        formula.product.scope != (threshold.scope if threshold else "shape"),
        bool(formula.borrowed),
        formula.strict,
        not (first_step and formula.product is boundaries.TILE_STRIDE),
        formula.tile > 1,
        not first_step,
        formula.tile >= axis.number,
        threshold is not None and formula.edge.unit not in threshold.units,
        formula.tile == 1 and formula.edge.unit == "bytes",
    )
