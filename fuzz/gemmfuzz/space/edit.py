"""Changing a case while keeping it valid."""

import math
from collections.abc import Collection, Iterable, Iterator

from gemmharness.guard.windows import is_long
from gemmharness.model import AnyCall, Axis, Call, Changes, Tensor, Types, ceil_div, change, packed, round_up

ALIGNMENT = 64  # strides that agree modulo this many elements are in the same alignment class
FEW_OUTPUTS = 4  # that a wrong sum may equal the right one in all of them
NEARLY_AN_EDGE = 63 << 25  # bytes
_LARGE = 4096
_VECTOR_ELEMENTS, _VECTOR_BYTES = 8, 16


def is_large(axis: Axis) -> bool:
    """Whether the stride is a value in its own right, rather than a width and some padding."""
    return axis.padding > _LARGE


def crosses_a_line(case: Call, axis: Axis) -> bool:
    return not axis.is_batch and case.placement is not None and case.placement.side(axis.tensor) == "line"


def large_strides(case: Call) -> list[str]:
    return [axis.field for axis in case.axes if is_large(axis)]


def value_of(case: Call, field: str) -> int:
    """A size, or a stride without its sign, packed or not."""
    axis = case.axis(field)
    value: int = axis.stride if axis else getattr(case, field)
    return value


def reshape(case: AnyCall, changes: Changes, *, hold: bool = False) -> AnyCall:
    """Changes sizes, transposes or strides. Padding follows the widths; a large stride stays, as all do with `hold`."""
    fields = case.fields() | changes
    for axis in case.axes:  # a tensor's ld comes before its batch stride
        if axis.field in changes or (fields[axis.field] is None and not hold):
            continue
        stride, width = axis.stride, _width(case.operator.tensor(fields, axis.tensor.name), axis)
        if axis.padding >= 0:
            stride = max(stride, width) if hold or is_large(axis) else width + axis.padding
        fields |= axis.at(stride)
    return change(case, fields)


def move(case: AnyCall, field: str, stride: int) -> AnyCall:
    """Sets one ld or batch stride, without its sign."""
    axis = case.axis(field)
    return reshape(case, axis.at(stride)) if axis else case


def retype(case: Call, types: Types, *, keep_bytes: bool) -> Call:
    """Changes the types. With `keep_bytes`, a stride that is large or crosses a line keeps its length in bytes."""
    retyped = change(case, types._asdict())
    for old in case.axes if keep_bytes else ():
        if (is_large(old) or crosses_a_line(case, old)) and (new := retyped.axis(old.field)):
            retyped = move(retyped, old.field, max(ceil_div(old.stride * old.size, new.size), new.width))
    return retyped


def with_other_data(case: Call) -> Iterator[Call]:
    """A tiny case can be right by luck, so it must be right under every poison and with other data."""
    runs = 8 if case.output.elements <= FEW_OUTPUTS else 1 if is_huge(case) else 4
    return with_flips(case, range(runs))


def with_flips(case: Call, flips: Iterable[int]) -> Iterator[Call]:
    """With each set of the seed's bits flipped. The lowest bit picks the poison, and the others the data."""
    return (case.but(seed=case.seed ^ bits) for bits in flips)


def is_huge(case: Call) -> bool:
    """Whether a tensor comes to an edge, or nearly, by its sizes."""
    return any(x.span >= NEARLY_AN_EDGE and is_long(x) for x in case.tensors)


def congruent(least: int, like: int) -> int:
    """The first value from `least` on in the alignment class of `like`."""
    return least + (like - least) % ALIGNMENT


def relax(case: Call, fields: Collection[str]) -> Call:
    """Brings the named strides close to packed, keeping their alignment and some padding."""
    for field in [axis.field for axis in case.axes if axis.field in fields]:  # an ld before its batch stride
        if axis := case.axis(field):
            case = move(case, field, min(axis.stride, congruent(axis.width + 1, axis.stride)))
    return case


def aligned(case: Call, known_as: str) -> Call:
    """With an operand's offset and padded strides rounded up to suit any vector load. Packed strides stay so."""
    for x in [each for each in case.operands if each.known_as == known_as]:
        step = max(_VECTOR_ELEMENTS, _VECTOR_BYTES // x.dtype.size)
        if x.offset % step:
            case = change(case, {x.offset_field: round_up(x.offset, step)})
        for field in [axis.field for axis in x.axes if axis.padding > 0]:  # an ld before its batch stride
            if (axis := case.axis(field)) and axis.stride % step:
                case = move(case, field, round_up(axis.stride, step))
    return case


def is_least_aligned(case: Call, known_as: str) -> bool:
    """Whether its offset and strides suit only narrower vectors than those of every other operand do."""

    def widest(x: Tensor) -> int:
        strides = (axis.stride for axis in x.axes if axis.number > 1 or not axis.is_batch)
        return math.gcd(_VECTOR_BYTES, x.offset, *strides)

    least, *others = sorted(case.operands, key=widest)
    return least.known_as == known_as and all(widest(least) < widest(each) for each in others)


def _width(x: Tensor, axis: Axis) -> int:
    index = next(at for at, dim in enumerate(x.dims) if dim.label == axis.field)
    return packed(x.dims[:index], axis.kind)


def with_fewer_operands(case: Call) -> Call | None:
    """The same call with its result written over an input, which takes the output's layout."""
    plainer = (each for restated in case.operator.restatements(case, ()) for each in restated.calls)
    return next((each for each in plainer if len(each.operands) < len(case.operands)), None)


def as_stored(case: Call, other: Call, large: Collection[str]) -> list[Call]:
    """A transpose may change how often a large stride is taken, which alone cures an overflow. This undoes that."""
    pairs = (zip(x.dims, y.dims, strict=True) for x, y in zip(case.operands, other.operands, strict=False))
    turned = [(own, new) for dims in pairs for own, new in dims if own.size != new.size]
    is_taken_less = any(own.label in large for own, _ in turned)
    return [reshape(other, {new.size: own.length for own, new in turned})] if is_taken_less else []
