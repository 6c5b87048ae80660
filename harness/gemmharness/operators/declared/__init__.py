"""A function with declared tensors as an operator. Nothing here knows what it computes.

Its strides are fields such as `x.stride(0)`, numbered as if the tensor were row-major. A derived length, such as
`(k // 2)`, can be read and changed like a size: to change it is to change the first size in it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Self

from gemmharness.model import (
    DTYPES,
    MAX_INT,
    NO_ALGO,
    Algo,
    BadInput,
    Call,
    Changes,
    Departure,
    Dim,
    Fields,
    Operator,
    Parameter,
    Placement,
    Slot,
    Tensor,
    ceil_div,
    packed,
    plain,
)
from gemmharness.operators.declared import lengths
from gemmharness.operators.declared.signature import Declared, Signature, sizes_of

ROUTINE = "declared"
SHARED = ("algo", "placement", "repeats", "seed")  # the fields that are written as any call's are

_NO_DIM = Dim("", 1, "", 1, "step")  # inside a vector, so that its stride is an axis
_FAR_LARGER = 16  # times another tensor


@dataclass(kw_only=True)
class Array(Tensor):
    """Its `shape` and `strides` are those that the function sees."""

    declared: Declared
    is_turned: bool  # its last two dimensions lie column-major
    pickers: Mapping[str, str]  # by size, the index tensor that picks along it

    __hash__ = Tensor.__hash__

    @cached_property
    def own_dims(self) -> tuple[Dim, ...]:
        dims = self.dims[::-1][: len(self.declared.shape)]
        return (*dims[:-2], *dims[:-3:-1]) if self.is_turned else dims

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(dim.length for dim in self.own_dims)

    @property
    def own_strides(self) -> tuple[int, ...]:
        return tuple(dim.stride for dim in self.own_dims)

    def picker(self, size: str) -> str:
        return self.pickers.get(size, "")


class _Sizes(dict[str, int]):
    def __missing__(self, length: str) -> int:
        if not lengths.is_derived(length):
            raise KeyError(length)
        return lengths.value(length, self)


class DeclaredCall(Call):
    """Each signature has a subclass, with its own fields before these. A stride that is packed is held as None."""

    is_exact = False
    operator: "DeclaredOperator"  # type: ignore[misc]
    tensors: tuple[Array, ...]

    batch: int = 1
    algo: Algo = NO_ALGO
    placement: Placement | None = None
    repeats: int = 1
    seed: int = 0

    def __init__(self, **fields: Any) -> None:
        vars(self).update(self.defaults, **fields)
        self.__post_init__()

    def __getattr__(self, name: str) -> Any:
        if not lengths.is_derived(name):
            raise AttributeError(name)
        return self.sizes[name]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.__getstate__() == other.__getstate__()

    def __hash__(self) -> int:
        return hash(self.__getstate__())

    def __reduce__(self) -> tuple[Any, ...]:
        return _empty_call, (self.operator,), self.__getstate__()

    @cached_property
    def sizes(self) -> dict[str, int]:
        return _Sizes(super().sizes)

    @cached_property
    def operands(self) -> tuple[Array, ...]:
        return self.tensors

    @property
    def work(self) -> int:
        """A kernel visits only those rows of a table that an index picks."""
        visited = (value for size, value in self.sizes.items() if size not in self.operator.pickers)
        return max(math.prod(visited), *(x.elements for x in self.tensors))

    @property
    def terms(self) -> int:
        return ceil_div(self.work, max(self.output.elements * len(self.results), 1))

    if TYPE_CHECKING:

        def tensor(self, name: str) -> Array: ...

        @property
        def results(self) -> Sequence[Array]: ...

    def poisoned(self, byte: int) -> Self:
        return self._unchecked(poison=byte)

    def with_tensors(self, tensors: Sequence[Array]) -> Self:
        """For one run, in the worker."""
        return self._unchecked(tensors=tuple(tensors), operands=tuple(tensors))

    def _check_types(self) -> None:
        """They are its signature's."""

    def _check(self) -> None:
        operator = self.operator
        for parameter in operator.parameters:
            self._check_name(parameter.name, parameter.values)
        for field in (field for layout in operator.layouts.values() for field in layout):
            if vars(self)[field] is not None:
                self._check_int(field, 0 if self.defaults[field] == 0 else -MAX_INT, MAX_INT)
        for length, least in operator.least_lengths(self.sizes):
            if self.sizes[length] < least:
                raise BadInput(f"{length} is {self.sizes[length]:,}, but must be at least {least:,} in this call")
        for x in self.tensors:
            self._settle_strides(x)
        del vars(self)["tensors"]

    def _settle_strides(self, x: Array) -> None:
        tight = [(dim, packed(x.dims[:at], dim.kind)) for at, dim in enumerate(x.dims) if dim.label]
        is_nested = all(dim.stride >= least for dim, least in tight)
        if not is_nested and (not x.is_view or (x.role == "output" and x.overlaps)):
            raise BadInput(f"the strides of {x.name} make its elements overlap, which they may not")
        for dim, least in tight:
            if dim.stride == least and (is_nested or dim.kind != "step"):
                self._set(dim.label, None)


_RESERVED = {*dir(DeclaredCall), *Call.__annotations__, "elements"} - {"batch"}


class DeclaredOperator(Operator):
    name = ROUTINE
    always_written = ()
    call: type[DeclaredCall]

    def __init__(self, signature: Signature) -> None:
        self.signature, self.sizes = signature, sizes_of(signature)
        for size in (each for each in self.sizes if each in _RESERVED or each.startswith(("offset_", "layout_"))):
            raise BadInput(f"gemmfuzz has its own use for the name {size}; give that size another")
        self._slots = {x.name: (len(Slot) + at, x) for at, x in enumerate(signature)}
        self.pickers = {x.indexes: x.name for x in reversed(signature) if x.indexes}
        # Two indexes that pick the same place to write would race. Of a block and a place in it, one need differ.
        shapes = {x.indexes: x.shape for x in signature if x.indexes}
        outermost = (
            {shapes[size]: size for size in x.sizes[::-1] if size in shapes} for x in signature if x.is_written
        )
        self.written = {size for each in outermost for size in each.values()}
        self.layouts = {x.name: dict.fromkeys(filter(None, _labels(x))) | {f"offset_{x.name}": 0} for x in signature}
        self.parameters = tuple(_turning(x.name) for x in signature if len(x.shape) > 1)
        (self.types,) = plain(next((x.dtype.name for x in signature if x.dtype.name in DTYPES), "u8"))

        defaults: Changes = dict.fromkeys(self.sizes, 1) | {each.name: each.values[0] for each in self.parameters}
        defaults |= {field: value for layout in self.layouts.values() for field, value in layout.items()}
        defaults |= self.types._asdict() | {key: DeclaredCall.defaults[key] for key in ("batch", *SHARED)}
        attributes = {"__annotations__": dict.fromkeys(defaults), "operator": self}
        self.call = type("Call", (DeclaredCall,), defaults | attributes)

    def __reduce__(self) -> tuple[Any, ...]:  # type: ignore[override]
        return operator_for, (self.signature,)

    def names(self, fields: Fields) -> tuple[str, ...]:
        return tuple(self._slots)

    def tensor(self, fields: Fields, name: str) -> Array:
        (slot, x), sizes = self._slots[name], self._sizes(fields)
        is_turned, inward = fields.get(f"layout_{name}") == "col", x.shape[::-1]
        inward = (*inward[1::-1], *inward[2:]) if is_turned else inward
        dims = [] if x.shape[1:] else [_NO_DIM]
        for length, label in zip(inward or ["1"], _labels(x), strict=True):
            stride = packed(dims, "ld") if (given := fields.get(label)) is None else given
            dims.append(Dim(length, max(lengths.value(length, sizes), 0), label, stride, "ld" if dims else "step"))
        return Array(
            name, slot, "output" if x.is_written else "input", x.dtype, tuple(dims), fields[f"offset_{name}"],
            is_view=fields.get(dims[0].label) is not None, declared=x, is_turned=is_turned, pickers=self.pickers,
        )  # fmt: skip

    def repair(self, fields: Changes) -> None:
        fields |= self._sizes(fields) | self.types._asdict()
        fields["batch"] = max(fields["batch"], 1) if "batch" in self.sizes else 1
        for length in [*filter(lengths.is_derived, fields)]:
            del fields[length]
        for _ in range(2):  # a size that grows may shorten another length
            for length, least in self.least_lengths(fields):
                if lengths.value(length, fields) < least:
                    fields |= lengths.solved(length, least, fields)
        super().repair(fields)

    def length(self, field: str, sizes: Mapping[str, int]) -> int:
        return lengths.value(field, sizes)

    def sizes_in(self, field: str) -> tuple[str, ...]:
        return lengths.names(field)

    def least_lengths(self, sizes: Fields) -> Iterator[tuple[str, int]]:
        """Only a size of 0 may leave a tensor empty, and indexes need something to pick."""
        for x in self.signature:
            for length in filter(lengths.is_derived, x.shape):
                yield length, int(all(sizes[name] for name in lengths.names(length)))
            if x.indexes:
                number = math.prod(lengths.value(length, sizes) for length in x.shape)
                yield x.indexes, min(number, MAX_INT if x.indexes in self.written else 1)

    def is_dwarfed(self, name: str) -> bool:
        def elements(x: Declared) -> int:
            return math.prod(lengths.value(length, dict.fromkeys(self.sizes, 1 << 12)) for length in x.shape)

        own = self._slots[name][1]
        return any({*own.sizes} <= {*x.sizes} and _FAR_LARGER * elements(own) <= elements(x) for x in self.signature)

    def _sizes(self, fields: Fields) -> dict[str, int]:
        sizes = {name: fields[name] for name in self.sizes}
        for length in filter(lengths.is_derived, fields) if len(fields) > len(self.call.defaults) else ():
            sizes |= lengths.solved(length, fields[length], sizes)
        return sizes


@cache
def operator_for(signature: Signature) -> DeclaredOperator:
    """Equal signatures have the very same operator, in each process."""
    return DeclaredOperator(signature)


def _empty_call(operator: DeclaredOperator) -> DeclaredCall:
    return object.__new__(operator.call)


def _labels(x: Declared) -> list[str]:
    """Of its strides, innermost first. Indexes are never a view, in which two might be one."""
    labels = [f"{x.name}.stride({at})" for at in reversed(range(len(x.shape)))] or [""]
    return ["", *labels[1:]] if x.indexes and labels[1:] else labels


def _turning(name: str) -> Parameter:
    words = f"{name} column-major"
    return Parameter(f"layout_{name}", ("row", "col"), {words: Departure(words, ("col",))}, "layout", lays_out=True)
