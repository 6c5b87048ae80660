"""Changing a case while keeping it valid."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from gemmharness.model.call import D_AS_C, FIELDS, OWN_FIELDS, STATED_SIZES, Case, scalar_range
from gemmharness.model.dtypes import DTYPES, Types
from gemmharness.model.tensor import Axis, member_extent, overlap, packed_ld
from gemmharness.model.units import ceil_div
from gemmharness.operators import blas

Changes = dict[str, Any]

ALIGNMENT = 64  # strides that agree modulo this many elements are in the same alignment class
FEW_OUTPUTS = 4  # that a wrong sum may equal the right one in all of them
_LARGE = 4096
_NO_SIZES: Changes = dict.fromkeys(STATED_SIZES)


def is_large(axis: Axis) -> bool:
    """Whether the stride is a value in its own right, rather than a width and some padding."""
    return axis.padding > _LARGE


def crosses_a_line(case: Case, axis: Axis) -> bool:
    return not axis.is_batch and case.placement is not None and case.placement.side(axis.operand) == "line"


def large_strides(case: Case) -> list[str]:
    return [axis.field for axis in case.axes if is_large(axis)]


def value_of(case: Case, field: str) -> int:
    """A size, or a stride without its sign, packed or not."""
    axis = case.axis(field)
    value: int = axis.stride if axis else getattr(case, field)
    return value


def change(case: Case, changes: Changes) -> Case:
    """`replace`, and then the least repair that makes a valid case. Stated buffer sizes are dropped."""
    fields: Changes = case.fields() | _NO_SIZES | changes
    low, high = scalar_range(blas.types_of(fields))
    fields |= {name: min(max(fields[name], low), high) for name in ("alpha", "beta")}
    if DTYPES[fields["dtype"]].kind == "complex":
        fields["epilogue"] = "none"
    names = blas.with_an_ld(fields)
    for name in ("d", "bias", "aux"):
        if name not in names and name not in fields["epilogue"].split("_"):
            fields |= {field: FIELDS[field] for field in OWN_FIELDS[name]}
    for name in names:
        _repair_strides(fields, name, is_output=name in ("d", "aux") or (name == "c" and "d" not in names))
    return Case(**fields)


def reshape(case: Case, changes: Changes, *, hold: bool = False) -> Case:
    """Changes sizes, transposes or strides. Padding follows the widths; a large stride stays, as all do with `hold`."""
    fields = case.fields() | changes
    for axis in case.axes:  # an operand's ld comes before its batch stride
        if axis.field in changes or (fields[axis.field] is None and not hold):
            continue
        stride, width = axis.stride, _width(fields, axis)
        if axis.padding >= 0:
            stride = max(stride, width) if hold or is_large(axis) else width + axis.padding
        fields |= axis.at(stride)
    return change(case, fields | _NO_SIZES)


def move(case: Case, field: str, stride: int) -> Case:
    """Sets one ld or batch stride, without its sign."""
    axis = case.axis(field)
    return reshape(case, axis.at(stride)) if axis else case


def retype(case: Case, types: Types, *, keep_bytes: bool) -> Case:
    """Changes the types. With `keep_bytes`, a stride that is large or crosses a line keeps its length in bytes."""
    retyped = change(case, types._asdict())
    for old in case.axes if keep_bytes else ():
        if (is_large(old) or crosses_a_line(case, old)) and (new := retyped.axis(old.field)):
            retyped = move(retyped, old.field, max(ceil_div(old.stride * old.size, new.size), new.width))
    return retyped


def d_as_c(case: Case) -> Case:
    """The result goes to C, which takes D's layout."""
    names = [each.name for each in case.operands if each.name != "c"]
    placement = case.placement and case.placement.only(names).renamed(d="c")
    strides = {c: getattr(case, d) for d, c in D_AS_C.items()} | _NO_SIZES
    return case if case.ldd is None else change(case, strides | {"ldd": None, "placement": placement})


def with_other_data(case: Case) -> Iterator[Case]:
    """A tiny case can be right by luck, so it must be right under every poison and with other data."""
    return (replace(case, seed=case.seed ^ flip) for flip in range(8 if case.output.elements <= FEW_OUTPUTS else 4))


def congruent(least: int, like: int) -> int:
    """The first value from `least` on in the alignment class of `like`."""
    return least + (like - least) % ALIGNMENT


def relax(case: Case, fields: Iterable[str]) -> Case:
    """Brings the named strides close to packed, keeping their alignment and some padding."""
    for field in sorted(fields):  # lds first
        if axis := case.axis(field):
            case = move(case, field, min(axis.stride, congruent(axis.width + 1, axis.stride)))
    return case


def _width(fields: Changes, axis: Axis) -> int:
    name = axis.operand.name
    if name == "bias":
        return blas.bias_ld(fields, axis.operand.dtype)
    (rows, columns), step = blas.stored_shape(fields, name), blas.step_of(fields, name)
    packed = packed_ld(rows, step)
    return max(member_extent(rows, columns, fields[f"ld{name}"] or packed, step), 1) if axis.is_batch else packed


def _repair_strides(fields: Changes, name: str, *, is_output: bool) -> None:
    (rows, columns), step = blas.stored_shape(fields, name), blas.step_of(fields, name)
    ld, stride = fields[f"ld{name}"], fields[f"stride_{name}"]
    if is_output and not step:
        step = fields[f"step_{name}"] = 1
    packed = packed_ld(rows, step)
    ld = packed if ld is None else ld
    if fields.get(f"step_{name}") is None:
        ld, stride = max(abs(ld), packed), stride and abs(stride)
    elif is_output and overlap((columns, ld), (rows, step)):
        ld = -packed if ld < 0 else packed
    if is_output and stride is not None and overlap((fields["batch"], stride), (columns, ld), (rows, step)):
        stride = None
    fields[f"ld{name}"], fields[f"stride_{name}"] = ld, stride
