"""The case: one GEMM call, C = alpha × op(A) × op(B) + beta × C, valid by construction."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from gemmharness.dtypes import COMPUTES, DTYPES, Types
from gemmharness.errors import BadInput, shown, unknown
from gemmharness.operand import Operand
from gemmharness.placement import Placement

DIMENSIONS = ("m", "n", "k")
ORDERS = ("col", "row")
TRANSPOSES = ("N", "T", "C")
MAX_INT = (1 << 63) - 1
MAX_SCALAR = 32  # leaves room for a sum within the 256 that bf16 holds exactly

_DERIVED: Any = None  # worked out from the other fields


@dataclass(frozen=True, kw_only=True)
class Case:
    """Strides and offsets are in elements. Leading dimensions are packed unless given."""

    m: int
    n: int
    k: int
    order: str = "col"
    transa: str = "N"
    transb: str = "N"
    lda: int = _DERIVED
    ldb: int = _DERIVED
    ldc: int = _DERIVED
    batch: int = 1
    dtype: str = "f32"
    out_dtype: str = _DERIVED
    compute: str = _DERIVED
    alpha: int = 1
    beta: int = 0
    offset_a: int = 0
    offset_b: int = 0
    offset_c: int = 0
    placement: Placement | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for field in (*DIMENSIONS, "offset_a", "offset_b", "offset_c", "seed"):
            self._check_int(field, 0, MAX_INT)
        for field in ("alpha", "beta"):
            self._check_int(field, -MAX_SCALAR, MAX_SCALAR, ", so that the result is exact")
        self._check_int("batch", 1, MAX_INT)
        if self.batch != 1:
            raise BadInput(f"batch is {self.batch}, but batched cases are not supported")
        self._check_name("order", ORDERS)
        self._check_name("transa", TRANSPOSES)
        self._check_name("transb", TRANSPOSES)
        self._check_types()
        for name in "abc":
            self._check_ld(name)

    @property
    def types(self) -> Types:
        return Types(self.dtype, self.out_dtype, self.compute)

    @cached_property
    def operands(self) -> tuple[Operand, ...]:
        return (
            self._operand("a", "input", self.dtype, self.lda, self.offset_a),
            self._operand("b", "input", self.dtype, self.ldb, self.offset_b),
            self._operand("c", "output", self.out_dtype, self.ldc, self.offset_c),
        )

    @property
    def span(self) -> int:
        """The bytes that plain allocations of all the operands would take."""
        return sum(operand.span for operand in self.operands)

    def operand(self, name: str) -> Operand:
        return next(operand for operand in self.operands if operand.name == name)

    def _layout(self, name: str) -> tuple[tuple[str, str], int]:
        """The fields that give an operand's shape, and the axis along which its ld steps."""
        dims, trans = {"a": (("m", "k"), self.transa), "b": (("k", "n"), self.transb), "c": (("m", "n"), "N")}[name]
        return dims, int((trans == "N") == (self.order == "col"))

    def _operand(self, name: str, role: Literal["input", "output"], dtype: str, ld: int, offset: int) -> Operand:
        dims, outer = self._layout(name)
        shape = (getattr(self, dims[0]), getattr(self, dims[1]))
        return Operand(name, role, DTYPES[dtype], dims, shape, (1, ld) if outer else (ld, 1), offset, outer)

    def _derive(self, field: str, value: object) -> None:
        if getattr(self, field) is None:
            object.__setattr__(self, field, value)

    def _check_int(self, field: str, low: int, high: int, why: str = "") -> None:
        value = getattr(self, field)
        if type(value) is not int or not low <= value <= high:
            top = "2^63 - 1" if high == MAX_INT else high
            raise BadInput(f"{field} is {shown(value)}, but must be a whole number from {low} to {top}{why}")

    def _check_name(self, field: str, choices: Collection[str]) -> None:
        value = getattr(self, field)
        if not isinstance(value, str) or value not in choices:
            raise unknown(field, value, choices)

    def _check_types(self) -> None:
        if self.dtype == "tf32":
            raise BadInput("tf32 is a compute type: use dtype 'f32' with compute 'tf32'")
        self._check_name("dtype", DTYPES)
        self._derive("out_dtype", self.dtype)
        self._derive("compute", DTYPES[self.dtype].compute)
        self._check_name("out_dtype", DTYPES)
        self._check_name("compute", COMPUTES)
        if self.dtype not in COMPUTES[self.compute].inputs:
            raise BadInput(f"compute {self.compute!r} does not go with dtype {self.dtype!r}")

    def _check_ld(self, name: str) -> None:
        dims, outer = self._layout(name)
        field, rows = f"ld{name}", dims[1 - outer]
        least = max(getattr(self, rows), 1)
        self._derive(field, least)
        ld = getattr(self, field)
        if type(ld) is int and ld < least:
            line = "column" if self.order == "col" else "row"
            raise BadInput(
                f"{field} is {ld}, but must be at least {least}: each stored {line} of {name.upper()} "
                f"holds {rows} = {getattr(self, rows)} elements"
            )
        self._check_int(field, least, MAX_INT)
