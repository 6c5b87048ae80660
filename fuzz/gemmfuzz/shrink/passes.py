"""The shrink passes. Each is a plain function of the shrinker."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import combinations

from gemmfuzz.boundaries import LAST_ELEMENT, thresholds
from gemmfuzz.edit import change, congruent, is_far, relax, reshape, retype
from gemmfuzz.shrink.control import steps_down
from gemmfuzz.shrink.descend import descend
from gemmfuzz.shrink.order import ROOMY, simplicity, type_rank
from gemmfuzz.shrink.shrinker import Shrinker
from gemmharness.case import DIMENSIONS, Case
from gemmharness.placement import Placement
from gemmharness.units import ceil_div

Edit = Callable[[Case], Case]


def locate(shrinker: Shrinker) -> None:
    """Just enough to recognise the bug: the placement it needs, the operand at fault, and its threshold."""
    for step in (prefer_column_major, loosen_placement, isolate, lower_far_lds, isolate, rank_far):
        step(shrinker)


def shrink(shrinker: Shrinker) -> None:
    before = None
    while shrinker.case != before:
        before = shrinker.case
        for step in PASSES:
            step(shrinker)


def prefer_column_major(shrinker: Shrinker) -> None:
    """Restates a row-major case as the call that a column-major library is given for it."""
    case = shrinker.case
    assert case.placement
    if case.order == "col" or shrinker.far:
        return
    flush = tuple(({"a": "b", "b": "a"}.get(name, name), side) for name, side in case.placement.flush)
    swapped = {"order": "col", "placement": Placement(case.placement.guard, flush)}
    for one, other in (("m", "n"), ("transa", "transb"), ("lda", "ldb"), ("offset_a", "offset_b")):
        swapped |= {one: getattr(case, other), other: getattr(case, one)}
    shrinker.adopt_first([change(case, swapped)], any_symptom=True)


def loosen_placement(shrinker: Shrinker) -> None:
    """Keeps as few edges against a hole as the bug needs."""
    case, fault = shrinker.case, shrinker.best.verdict.observation.fault
    assert case.placement
    placements = [shrinker.harness.admission.plainest]
    placements += [Placement("fence", (edge,)) for edge in case.placement.flush]
    if shrinker.adopt_first((replace(case, placement=each) for each in placements), any_symptom=fault is not None):
        case, fault = shrinker.case, shrinker.best.verdict.observation.fault
    if fault and fault.at and fault.at.region == "past":
        # A read of one column too many clears the margin when the ld is large. An edge shows it at any ld.
        operand = case.operand(fault.at.operand)
        edge = Placement("fence", ((operand.name, "end"),))
        far, shrinker.far = shrinker.far, ()
        if not shrinker.adopt_first([change(case, {operand.ld_field: None, "placement": edge})]):
            shrinker.far = far


def isolate(shrinker: Shrinker) -> None:
    """Finds the fewest operands whose columns must stay far apart, and brings the others' together."""
    case = shrinker.case
    far = [operand.name for operand in case.operands if is_far(operand)]
    if far and set(far) == set(shrinker.far):
        return
    for kept in (kept for count in range(len(far)) for kept in combinations(far, count)):
        shrinker.far = kept
        if shrinker.adopt_first([relax(case, [name for name in far if name not in kept])]):
            return
    # If the case fails in another way even with its columns together, their distance cannot be shown to matter.
    shrinker.far = () if far and shrinker.fails(relax(case, far)) else tuple(far)


def lower_far_lds(shrinker: Shrinker) -> None:
    for name in shrinker.far:
        _lower_ld(shrinker, name)


def rank_far(shrinker: Shrinker) -> None:
    """Puts first the ld at which the kernel itself goes wrong. Another may be large only to select that kernel."""

    def selects_only(name: str) -> bool:
        steps = filter(None, map(shrinker.admit, steps_down(shrinker.case, name)))
        same_kernel = next((case for case in steps if shrinker.harness.probe(case) == shrinker.best.kernels), None)
        return same_kernel is None or not shrinker.run(same_kernel).passed

    if len(shrinker.far) > 1:
        shrinker.far = tuple(sorted(shrinker.far, key=selects_only))


def reset_fields(shrinker: Shrinker) -> None:
    """Puts fields back to their defaults: all at once if it can, since that costs one failure."""
    case = shrinker.case
    edits = [edit for edit in _resets(shrinker) if edit(case) != case]
    groups = (group for kept in range(min(3, len(edits))) for group in combinations(edits, len(edits) - kept))
    shrinker.adopt_first(reduce(lambda result, edit: edit(result), group, case) for group in groups)
    for edit in edits:
        shrinker.adopt_first([edit(shrinker.case)])


def cap_dimensions(shrinker: Shrinker) -> None:
    """Lowers all three dimensions together."""
    case, fault = shrinker.case, shrinker.best.verdict.observation.fault
    starts = [case]
    reads_output = fault and fault.access == "read" and fault.at and case.operand(fault.at.operand).role == "output"
    if reads_output and not case.beta:
        starts.append(replace(case, beta=1))  # with beta = 0, C is read only from k's second block on
    caps = ({field: min(getattr(case, field), 1 << bits) for field in DIMENSIONS} for bits in range(13))
    shrinker.adopt_first(each for cap in caps for start in starts for each in _resized(shrinker, start, cap))


def lower_dimensions(shrinker: Shrinker) -> None:
    for field in sorted(DIMENSIONS, key=lambda field: -getattr(shrinker.case, field)):
        descend(shrinker, field, 1, partial(_with_dimension, shrinker, field))


def trade_dimensions(shrinker: Shrinker) -> None:
    """Leaves a local minimum where either m or n will do, as when a bug needs a second tile along one of them."""
    for low, high in (("m", "n"), ("n", "m")):
        case = shrinker.case
        sizes = sorted({getattr(case, low), *((1 << bits) + extra for bits in range(13) for extra in (0, 1))})
        traded = (reshape(case, {low: 1, high: size}) for size in sizes if size > getattr(case, high))
        # Growing a dimension can wake another bug, which will not need the same k.
        shrinker.adopt_first(
            each
            for each in traded
            if simplicity(each) < simplicity(case)
            and (shrinker.far or case.k <= 1 or not shrinker.fails(reshape(each, {"k": case.k - 1})))
        )


def trade_ld_for_columns(shrinker: Shrinker) -> None:
    """Saves memory where a few more columns bring in a much lower threshold."""
    case = shrinker.case
    if shrinker.far and case.span > ROOMY:
        operand = case.operand(shrinker.far[0])
        whole = 1 << operand.columns.bit_length()
        wider = (reshape(case, {operand.columns_field: size}) for size in (whole, whole + 1, 2 * whole, 2 * whole + 1))
        shrinker.adopt_first(
            change(each, {operand.ld_field: congruent(max(ld, operand.rows), operand.ld)})
            for each in wider
            for ld in sorted(thresholds(each, operand.ld_field))
        )


def simplify_types(shrinker: Shrinker) -> None:
    case = shrinker.case
    options = sorted(shrinker.harness.description.domain.types, key=type_rank)
    shrinker.adopt_first(retype(case, types, keep_bytes=keep) for types in options for keep in (False, True))


def lower_the_rest(shrinker: Shrinker) -> None:
    for operand in shrinker.case.operands:
        if operand.name not in shrinker.far:
            _lower_ld(shrinker, operand.name)
        shrinker.adopt_first(change(shrinker.case, {operand.offset_field: offset}) for offset in range(17))
    for field in ("transa", "transb"):
        if getattr(shrinker.case, field) == "C":
            shrinker.adopt_first([change(shrinker.case, {field: "T"})])
    for field in ("alpha", "beta", "seed"):
        shrinker.adopt_first(change(shrinker.case, {field: value}) for value in range(4))


PASSES = (
    reset_fields,
    cap_dimensions,
    lower_dimensions,
    trade_dimensions,
    simplify_types,
    locate,
    trade_ld_for_columns,
    lower_the_rest,
)


def _lower_ld(shrinker: Shrinker, name: str) -> None:
    operand = shrinker.case.operand(name)
    if operand.padding:
        descend(
            shrinker, operand.ld_field, max(operand.rows, 1), lambda case, ld: [change(case, {operand.ld_field: ld})]
        )


def _resets(shrinker: Shrinker) -> Iterator[Edit]:
    """Transposes come before lds, so that together they end packed."""
    for field in ("transa", "transb"):
        yield partial(reshape, changes={field: "N"})
    for changes in ({"alpha": 1}, {"beta": 0}, {operand.offset_field: 0 for operand in shrinker.case.operands}):
        yield partial(change, changes=changes)
    yield lambda case: replace(case, seed=case.seed & 1)
    yield lambda case: replace(case, seed=case.seed & ~1)
    for operand in shrinker.case.operands:
        if operand.name not in shrinker.far:
            yield partial(change, changes={operand.ld_field: None})


def _with_dimension(shrinker: Shrinker, field: str, case: Case, size: int) -> Iterator[Case]:
    return _resized(shrinker, case, {field: size})


def _resized(shrinker: Shrinker, case: Case, sizes: dict[str, int]) -> Iterator[Case]:
    """The case at another size: with its padding, with its lds, and with the extent of each far operand."""
    following, held = reshape(case, sizes), reshape(case, sizes, hold=True)
    yield following
    if held != following:
        yield held
    stretched = {}
    for name in shrinker.far:
        old, new = case.operand(name), following.operand(name)
        if new.columns > 1:
            least = ceil_div(LAST_ELEMENT.of(old) - (new.rows - 1), new.columns - 1)
            stretched[old.ld_field] = congruent(max(least, old.ld), old.ld)
    if (variant := change(following, stretched)) != following:
        yield variant
        if held != following:
            yield change(held, stretched)
