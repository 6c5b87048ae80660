"""The passes that make a failing case small. Each is a plain function of the shrinker."""

from collections.abc import Collection, Iterator
from functools import partial, reduce
from itertools import combinations, islice, permutations, takewhile

from gemmfuzz.rerun.algorithms import recommended
from gemmfuzz.shrink.descend import descend
from gemmfuzz.shrink.locate import locate, lower_stride
from gemmfuzz.shrink.shrinker import Shrinker
from gemmfuzz.shrink.sizes import gather_blocks, round_sizes
from gemmfuzz.space.boundaries import LAST_ELEMENT, LAST_START, thresholds
from gemmfuzz.space.edit import ALIGNMENT, as_stored, congruent, crosses_a_line, move, reshape, retype
from gemmfuzz.space.fit import fit
from gemmfuzz.space.order import EVERYDAY, ROOMY, simplicity
from gemmfuzz.space.resets import Edit, resets
from gemmharness.model import Call, Placement, ceil_div, change, type_rank

_SMALL_VALUES = 17
_POWERS = tuple(sorted({(1 << bits) + extra for bits in range(13) for extra in (0, 1)}))
_FURTHER = (1.25, 2)  # times an offset
_MOST_JOINT = 768  # candidates that are tried to spare a few GPU faults


def shrink(shrinker: Shrinker) -> None:
    before = None
    while shrinker.case != before:
        before = shrinker.case
        for step in PASSES:
            step(shrinker)


def reset_fields(shrinker: Shrinker) -> None:
    """Puts fields back to their defaults: all at once if it can, since that costs one failure."""
    edits = _edits(shrinker.case, shrinker.large)
    together = _reset_together(shrinker.case, edits, most_kept=5 if shrinker.prefers_passes else 2)
    shrinker.adopt_first(islice(together, _MOST_JOINT), sparingly=True)
    for edit in edits:
        shrinker.adopt_first([edit(shrinker.case)])


def _edits(case: Call, large: Collection[str]) -> list[Edit]:
    return [edit for edit in resets(case, large) if edit(case) != case]


def _reset_together(case: Call, edits: list[Edit], most_kept: int) -> Iterator[Call]:
    """With every edit made, then all but one, and so on."""
    for kept in (each for number in range(most_kept + 1) for each in combinations(edits, number)):
        yield reduce(lambda result, edit: edit(result), (edit for edit in edits if edit not in kept), case)


def leap(shrinker: Shrinker) -> None:
    """Where each failure is a GPU fault, it tries smaller sizes with a simpler, everyday type and its defaults."""
    case = shrinker.case
    if not shrinker.prefers_passes:
        return
    others = (each for each in _retyped(shrinker) if each.types in EVERYDAY)
    simpler = dict.fromkeys(takewhile(lambda each: each.types != case.types, others))
    starts = [each for start in simpler for each in _reset_together(start, _edits(start, shrinker.large), most_kept=3)]
    leaps = (each for cap in _caps(case) for start in starts for each in _resized(shrinker, start, cap))
    shrinker.adopt_first(islice(leaps, _MOST_JOINT), sparingly=True)


def cap_sizes(shrinker: Shrinker) -> None:
    """Lowers all sizes together."""
    case, fault = shrinker.case, shrinker.best.verdict.observation.fault
    starts = [case]
    reads_output = fault and fault.access == "read" and fault.at and case.tensor(fault.at.operand).role == "output"
    if reads_output:  # with beta = 0, C is read only from k's second block on
        scalars = (x for x in case.operator.parameters if x.plain and not x.lays_out)
        starts += [case.but(**{x.name: x.values[1]}) for x in scalars if getattr(case, x.name) == x.values[0]]
    if fault and fault.at and fault.at.region == "past" and not shrinker.large:
        # An unmapped page spares it crossing the margin.
        starts += [each.but(placement=Placement("fence", ((fault.at.operand, "end"),))) for each in starts]
    shrinker.adopt_first(each for cap in _caps(case) for start in starts for each in _resized(shrinker, start, cap))


def _caps(case: Call) -> Iterator[dict[str, int]]:
    """Its sizes under each power of two, until they are its own."""
    for bits in range(min((max(case.sizes.values()) - 1).bit_length(), 12) + 1):
        yield {field: min(size, 1 << bits) for field, size in case.sizes.items()}


def lower_sizes(shrinker: Shrinker) -> None:
    for field in sorted(shrinker.case.sizes, key=lambda field: -getattr(shrinker.case, field)):
        if getattr(shrinker.case, field) > 1:
            descend(shrinker, field, 1, partial(_with_size, shrinker, field))


def lower_past_the_tolerance(shrinker: Shrinker) -> None:
    """Where a smaller case hides the error from most data. Each try takes many runs, so it tries few sizes."""
    for field in shrinker.case.sizes:
        step = shrinker.domain.step(field)
        while (size := shrinker.case.sizes[field]) > step:
            smaller = (reshape(shrinker.case, {field: value}) for value in (step, size - step))
            if not shrinker.adopt_first(each for case in smaller for each in shrinker.with_more_data(case)):
                break


def trade_dimensions(shrinker: Shrinker) -> None:
    """Leaves a local minimum where either m or n will do, as when a bug needs a second tile along one of them."""
    for low, high in permutations(shrinker.case.output.sizes, 2):
        case = shrinker.case
        sizes = sorted({getattr(case, low), *_POWERS})
        traded = (reshape(case, {low: 1, high: size}) for size in sizes if size > getattr(case, high))
        shorter = {size: case.sizes[size] - 1 for size in case.summed if case.sizes[size] > 1}
        # Growing a dimension can wake another bug, which will not need the same k.
        alike = (
            each
            for each in traded
            if simplicity(each) < simplicity(case)
            and (shrinker.large or not shorter or not shrinker.fails(reshape(each, shorter)))
        )
        shrinker.adopt_first(alike, lazily=True)


def balance(shrinker: Shrinker) -> None:
    """Leaves a local minimum where a product of sizes selects the code, so that each size can make up for another."""
    case, before = shrinker.case, shrinker.costly_runs
    trades = (
        (reshape(case, {low: ceil_div(getattr(case, low), ratio), high: getattr(case, high) * ratio}), low)
        for low, high in permutations(case.operator.sizes, 2)
        for ratio in (2 << bits for bits in range(getattr(case, low).bit_length() - 2))
    )
    simpler = (each for each in trades if simplicity(each[0]) < simplicity(case) and not shrinker.is_heavy)
    # Growing a size can wake another bug, which will not need the other size at all.
    alike = (
        each
        for each, low in sorted(simpler, key=lambda trade: simplicity(trade[0]))
        if shrinker.costly_runs == before
        and shrinker.family_of(each) == shrinker.best.family
        and (shrinker.large or not shrinker.fails(reshape(each, {low: 1})))
    )
    shrinker.adopt_first(alike, lazily=True)


def trade_count_for_stride(shrinker: Shrinker) -> None:
    """Where the offset that wraps is not the last column's, fewer columns must reach further."""
    case = shrinker.case
    if shrinker.large and (axis := case.axis(shrinker.large[0])) and axis.number > _SMALL_VALUES:
        reach, counts = LAST_START.of(axis), (count for count in _POWERS if 1 < count < axis.number)
        trades = ((count, int(further * reach / (count - 1))) for count in counts for further in _FURTHER)
        shrinker.adopt_first(
            move(reshape(case, {axis.count_field: count}), axis.field, congruent(stride, axis.stride))
            for count, stride in trades
        )


def trade_stride_for_count(shrinker: Shrinker) -> None:
    """Saves memory where a few more columns bring in a much lower threshold."""
    case = shrinker.case
    if shrinker.large and case.span > ROOMY and (axis := case.axis(shrinker.large[0])):
        whole = 1 << axis.number.bit_length()
        wider = (reshape(case, {axis.count_field: size}) for size in (whole, whole + 1, 2 * whole, 2 * whole + 1))
        shrinker.adopt_first(
            move(each, axis.field, congruent(max(stride, axis.width), axis.stride))
            for each in wider
            for stride in sorted(thresholds(each, axis.field))
        )


def simplify_types(shrinker: Shrinker) -> None:
    shrinker.adopt_first(_retyped(shrinker))


def _retyped(shrinker: Shrinker) -> Iterator[Call]:
    case, domain = shrinker.case, shrinker.domain
    options = sorted(domain.types, key=type_rank)
    retyped = (retype(case, types, keep_bytes=keep) for types in options for keep in (False, True))
    return (fit(each, domain) if domain.objection(each) else each for each in retyped)


def simplify_algorithm(shrinker: Shrinker) -> None:
    """Takes the plainest recommended one that fails, since users will meet it. If none does, lowers the settings."""
    if "id" not in shrinker.case.algo:
        return
    offered = sorted(recommended(shrinker.harness, shrinker.case), key=lambda each: simplicity(each.case))
    if any(each.case == shrinker.case or shrinker.adopt(each) for each in offered if not shrinker.gave_up):
        return
    knobs = shrinker.domain.knobs
    for name in shrinker.case.algo.without("workspace"):
        case = shrinker.case
        dropped = [case.algo.without(name), case.algo.without(name, "reduction")] if name != "id" else []
        values = sorted(value for value in {*knobs[name][:_SMALL_VALUES]} if value < case.algo.get(name, 0))
        lower = ({**case.algo, name: value} for value in values)
        shrinker.adopt_first(change(case, {"algo": algo}) for algo in (*dropped, *lower))


def trade_batch_for_offset(shrinker: Shrinker) -> None:
    """A batch may be needed only because its stride misaligns an entry. One at a fence would ignore its offset."""
    case = shrinker.case
    plain = case.but(placement=shrinker.harness.admission.plainest)
    shrinker.adopt_first(
        change(reshape(plain, {"batch": 1}), {axis.tensor.offset_field: offset})
        for axis in case.axes
        if axis.is_batch and axis.number > 1 and axis.field not in shrinker.large
        if axis.tensor in case.operands and (offset := (axis.tensor.offset + axis.stride) % ALIGNMENT)
    )


def lower_the_rest(shrinker: Shrinker) -> None:
    for field in [axis.field for axis in shrinker.case.axes if axis.field not in shrinker.large]:
        lower_stride(shrinker, field)
    for x in shrinker.case.operands:
        case = shrinker.case
        shrinker.adopt_first(change(case, {x.offset_field: offset}) for offset in range(min(x.offset, _SMALL_VALUES)))
        if x.is_view:
            shrinker.adopt_first(reshape(shrinker.case, {x.dims[0].label: step}) for step in (1, -1, 2))
        for axis in shrinker.case.tensor(x.name).axes:
            shrinker.adopt_first([change(shrinker.case, {axis.field: axis.stride})])  # without its sign
    for each in (x for x in shrinker.case.operator.parameters if not x.mirrors):
        simpler = each.values[: min(each.values.index(getattr(shrinker.case, each.name)), 4)]
        others = [reshape(shrinker.case, {each.name: value}) for value in simpler]
        shrinker.adopt_first([x for other in others for x in (other, *as_stored(shrinker.case, other, shrinker.large))])
    shrinker.adopt_first(shrinker.case.but(seed=seed) for seed in range(4))


PASSES = (
    gather_blocks,
    round_sizes,
    reset_fields,
    leap,
    cap_sizes,
    lower_sizes,
    trade_count_for_stride,
    trade_dimensions,
    balance,
    simplify_types,
    simplify_algorithm,
    locate,
    trade_stride_for_count,
    trade_batch_for_offset,
    lower_the_rest,
    lower_past_the_tolerance,
)


def _with_size(shrinker: Shrinker, field: str, case: Call, size: int) -> Iterator[Call]:
    return _resized(shrinker, case, {field: size})


def _resized(shrinker: Shrinker, case: Call, sizes: dict[str, int]) -> Iterator[Call]:
    """The case at another size: with its padding, with its strides, and with the extent wherever that matters."""
    following, held = reshape(case, sizes), reshape(case, sizes, hold=True)
    yield following
    if held != following:
        yield held
    stretched: dict[str, int] = {}
    across_a_line = (axis.field for axis in case.axes if crosses_a_line(case, axis))
    for field in (*shrinker.large, *across_a_line):
        old, new = case.axis(field), following.axis(field)
        if old and new and new.number > 1:
            least = ceil_div(LAST_ELEMENT.of(old) - (new.width - 1), new.number - 1)
            stretched |= old.at(congruent(max(least, old.stride), old.stride))
    if stretched and (variant := reshape(following, stretched)) != following:
        yield variant
        if held != following:
            yield reshape(held, stretched)
