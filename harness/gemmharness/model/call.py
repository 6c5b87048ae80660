"""The case: one GEMM call, D = epilogue(alpha × op(A) × op(B) + beta × C), valid by construction."""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from functools import cache, cached_property, lru_cache
from operator import itemgetter
from typing import Any

from gemmharness.model.algo import NO_ALGO, Algo
from gemmharness.model.dtypes import COMPUTES, DTYPES, Types, usual_compute
from gemmharness.model.errors import BadInput, shown, unknown
from gemmharness.model.placement import Placement
from gemmharness.model.tensor import MATRICES, Axis, Tensor, member_extent
from gemmharness.operators import blas

DIMENSIONS = ("m", "n", "k")
SIZES = (*DIMENSIONS, "batch")
ORDERS = ("col", "row")
TRANSPOSES = ("N", "T", "C")
MAX_INT = (1 << 63) - 1
MAX_SCALAR = 32  # leaves room for a sum within the 256 that bf16 holds exactly
MAX_REPEATS = 10_000

_DERIVED: Any = None  # worked out from the other fields
_COUNTS = (*DIMENSIONS, *(f"offset_{name}" for name in MATRICES), "seed")
_NEEDS = {"d": "ldd, which makes D separate from C", "bias": "an epilogue with a bias", "aux": "an epilogue with aux"}


@dataclass(frozen=True, kw_only=True)
class Case:
    """Strides and offsets are in elements. Leading dimensions and batch strides are packed unless given.

    Without `ldd` the result goes to C. A matrix with a `step` is a view, whose strides may be anything.
    """

    m: int
    n: int
    k: int
    order: str = "col"
    transa: str = "N"
    transb: str = "N"
    lda: int = _DERIVED
    ldb: int = _DERIVED
    ldc: int = _DERIVED
    ldd: int | None = None
    ldaux: int | None = None
    batch: int = 1
    stride_a: int | None = None
    stride_b: int | None = None
    stride_c: int | None = None
    stride_d: int | None = None
    stride_bias: int | None = None
    stride_aux: int | None = None
    step_a: int | None = None
    step_b: int | None = None
    step_c: int | None = None
    step_d: int | None = None
    dtype: str = "f32"
    dtype_b: str | None = None
    out_dtype: str = _DERIVED
    compute: str = _DERIVED
    alpha: int = 1
    beta: int = 0
    epilogue: str = "none"
    offset_a: int = 0
    offset_b: int = 0
    offset_c: int = 0
    offset_d: int = 0
    bytes_a: int | None = None
    bytes_b: int | None = None
    bytes_c: int | None = None
    bytes_d: int | None = None
    bytes_bias: int | None = None
    bytes_aux: int | None = None
    algo: Algo = NO_ALGO
    placement: Placement | None = None
    repeats: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        for field in _COUNTS:
            self._check_int(field, 0, MAX_INT)
        self._check_int("batch", 1, MAX_INT)
        self._check_int("repeats", 1, MAX_REPEATS)
        self._check_name("order", ORDERS)
        self._check_name("transa", TRANSPOSES)
        self._check_name("transb", TRANSPOSES)
        self._check_name("epilogue", blas.EPILOGUES)
        if not isinstance(self.algo, Algo):
            self._set("algo", NO_ALGO if self.algo is None else Algo(self.algo))
        self._check_types()
        self._check_scalars()
        names = blas.with_an_ld(self.__dict__)
        for name in names:
            self._check_ld(name)
        self._check_absent({*names, "bias"} if "bias" in self.epilogue else names)
        for name in (*MATRICES, "bias", "aux"):
            self._check_stride(name)
        self._check_sizes()
        for operand in self.operands:
            self._check_operand(operand)
        if self.placement and self.placement.flush:
            self._set("placement", self.placement.only([operand.name for operand in self.operands]))

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self.fields().items() if value != FIELDS[name])
        return f"Case({', '.join(given)})"

    def __getstate__(self) -> tuple[Any, ...]:
        state: tuple[Any, ...] = _VALUES(self.__dict__)
        return state

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.__dict__.update(zip(FIELDS, state, strict=True))

    def fields(self) -> dict[str, Any]:
        return dict(zip(FIELDS, self.__getstate__(), strict=True))

    @property
    def types(self) -> Types:
        return Types(self.dtype, self.out_dtype, self.compute, self.dtype_b)

    @cached_property
    def operands(self) -> tuple[Tensor, ...]:
        return _operands(self.layout) + blas.workspace(self.algo.get("workspace", 0))

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        return _axes(self.layout)

    @property
    def layout(self) -> tuple[Any, ...]:
        """Equal for cases whose matrices lie alike, whatever their data, scalars and algorithm."""
        values: tuple[Any, ...] = _LAYOUT_VALUES(self.__dict__)
        return values

    def same_call(self, other: "Case") -> bool:
        """Whether only the seed differs."""
        same: bool = _CALL_VALUES(self.__dict__) == _CALL_VALUES(other.__dict__)
        return same

    @property
    def matrices(self) -> tuple[Tensor, ...]:
        return self.operands[: 3 if self.ldd is None else 4]

    @property
    def output(self) -> Tensor:
        return self.matrices[-1]

    @property
    def span(self) -> int:
        """The bytes that plain allocations of all the operands would take."""
        return sum(operand.span for operand in self.operands)

    def placed(self, placement: Placement) -> "Case":
        """`replace`, without checking all the other fields again."""
        twin = object.__new__(Case)
        twin.__dict__.update(self.__dict__, placement=placement.only([operand.name for operand in self.operands]))
        return twin

    def configured(self, algo: Algo) -> "Case":
        """The same for another algorithm."""
        twin = object.__new__(Case)
        twin.__dict__.update(self.__dict__, algo=algo)
        if algo.get("workspace") == self.algo.get("workspace"):
            return twin
        twin.__dict__.pop("operands", None)
        return twin.placed(self.placement) if self.placement and self.placement.flush else twin

    def reseeded(self, seed: int, repeats: int) -> "Case":
        """The same for other data, with no placement chosen."""
        twin = object.__new__(Case)
        twin.__dict__.update(self.__dict__, seed=seed, repeats=repeats, placement=None)
        return twin

    def operand(self, name: str) -> Tensor:
        return next(operand for operand in self.operands if operand.name == name)

    def axis(self, field: str) -> Axis | None:
        return next((axis for axis in self.axes if axis.field == field), None)

    def _set(self, field: str, value: object) -> None:
        object.__setattr__(self, field, value)

    def _derive(self, field: str, value: object) -> None:
        if getattr(self, field) is None:
            self._set(field, value)

    def _check_int(self, field: str, low: int, high: int, why: str = "") -> None:
        value = getattr(self, field)
        if type(value) is not int or not low <= value <= high:
            bottom, top = ({MAX_INT: "2^63 - 1", -MAX_INT: "1 - 2^63"}.get(end, end) for end in (low, high))
            raise BadInput(f"{field} is {shown(value)}, but must be a whole number from {bottom} to {top}{why}")

    def _check_name(self, field: str, choices: Collection[str]) -> None:
        value = getattr(self, field)
        if not isinstance(value, str) or value not in choices:
            raise unknown(field, value, choices)

    def _check_types(self) -> None:
        if self.dtype == "tf32":
            raise BadInput("tf32 is a compute type: use dtype 'f32' with compute 'tf32'")
        self._check_name("dtype", DTYPES)
        dtype = DTYPES[self.dtype]
        self._derive("out_dtype", self.dtype)
        self._check_name("out_dtype", DTYPES)
        output = DTYPES[self.out_dtype]
        self._derive("compute", usual_compute(self.dtype, self.out_dtype))
        self._check_name("compute", COMPUTES)
        if self.dtype not in COMPUTES[self.compute].inputs:
            raise BadInput(f"compute {self.compute!r} does not go with dtype {self.dtype!r}")
        if dtype.kind != output.kind and (dtype.kind, output.kind) != ("int", "float"):
            raise BadInput(f"out_dtype {self.out_dtype!r} does not go with dtype {self.dtype!r}")
        if self.dtype_b == self.dtype:
            self._set("dtype_b", None)
        if self.dtype_b is not None:
            self._check_name("dtype_b", DTYPES)
            if not (dtype.is_fp8 and DTYPES[self.dtype_b].is_fp8):
                raise BadInput("dtype_b may differ from dtype only where both are fp8 types")
        if dtype.kind == "complex" and self.epilogue != "none":
            raise BadInput(f"epilogue {self.epilogue!r} does not go with a complex dtype")

    def _check_scalars(self) -> None:
        for field in ("alpha", "beta"):
            self._check_int(field, *scalar_range(self.types), f", so that the result is exact in {self.out_dtype}")

    def _check_ld(self, name: str) -> None:
        field, step = f"ld{name}", self.__dict__.get(f"step_{name}")
        rows, _ = blas.stored_shape(self.__dict__, name)
        if step is not None:
            self._check_int(f"step_{name}", -MAX_INT, MAX_INT)
            self._derive(field, max(rows * abs(step), 1))
            self._check_int(field, -MAX_INT, MAX_INT)
            return
        least = max(rows, 1)
        self._derive(field, least)
        ld = getattr(self, field)
        if type(ld) is int and ld < least:
            line = "column" if self.order == "col" or name == "aux" else "row"
            dimension = blas.stored_dims(self.__dict__, name)[0]
            holds = f"{dimension} = {rows} elements" if dimension else f"{rows} bytes"
            raise BadInput(
                f"{field} is {ld}, but must be at least {least}: each stored {line} of {name.upper()} holds {holds}"
            )
        self._check_int(field, least, MAX_INT)

    def _check_absent(self, present: Collection[str]) -> None:
        for name, needs in _NEEDS.items():
            given, defaults = _ABSENT[name]
            if name not in present and given(self.__dict__) != defaults:
                field = next(field for field in OWN_FIELDS[name] if getattr(self, field) != FIELDS[field])
                raise BadInput(f"{field} is given, but it needs {needs}")

    def _check_stride(self, name: str) -> None:
        """A stride that is packed, or never taken, is held as None, so that equal calls are equal cases."""
        field, values = f"stride_{name}", self.__dict__
        if values[field] is None:
            return
        step = values.get(f"step_{name}")
        self._check_int(field, 0 if step is None else -MAX_INT, MAX_INT)
        if self.batch == 1 or (
            name != "bias"
            and values[field]
            == member_extent(*blas.stored_shape(values, name), values[f"ld{name}"], blas.step_of(values, name))
        ):
            self._set(field, None)

    def _check_sizes(self) -> None:
        for field in STATED_SIZES:
            if self.__dict__[field] is not None:
                self._check_int(field, 0, MAX_INT)

    def _check_operand(self, operand: Tensor) -> None:
        name, values = operand.name, self.__dict__
        odd = values.get(f"stride_{name}") is not None or values.get(f"step_{name}") is not None
        shared = operand.batch > 1 and not operand.stride and operand.elements
        if odd and operand.role == "output" and (shared or operand.overlaps):
            raise BadInput(f"the strides of {name.upper()} make its elements overlap, which an output's may not")
        if (held := values.get(f"bytes_{name}")) is not None:
            is_view = values.get(f"step_{name}") is not None
            if held < (needed := operand.offset * operand.dtype.size + _needed(operand, is_view=is_view)):
                raise BadInput(_too_small(operand, held, needed, "columns" if self.order == "col" else "rows"))


FIELDS = {field.name: field.default for field in fields(Case)}  # with their defaults
OWN_FIELDS = {
    name: tuple(
        field
        for field in FIELDS
        if field == f"ld{name}" or field in (f"{kind}_{name}" for kind in ("stride", "step", "offset", "bytes"))
    )
    for name in (*MATRICES, "bias", "aux")
}
D_AS_C = dict(zip(OWN_FIELDS["d"], OWN_FIELDS["c"], strict=True))
# The fields that trade places when a case is read in the other order.
SWAPPED = dict(zip(("m", "transa", *OWN_FIELDS["a"]), ("n", "transb", *OWN_FIELDS["b"]), strict=True))
SWAPPED |= {other: one for one, other in SWAPPED.items()}

_LAYOUT = [name for name in FIELDS if name not in ("alpha", "beta", "algo", "placement", "repeats", "seed")]
STATED_SIZES = [name for name in FIELDS if name.startswith("bytes_")]
_VALUES, _LAYOUT_VALUES = itemgetter(*FIELDS), itemgetter(*_LAYOUT)
_CALL_VALUES = itemgetter(*(name for name in FIELDS if name != "seed"))
_ABSENT = {name: (itemgetter(*own), itemgetter(*own)(FIELDS)) for name, own in OWN_FIELDS.items()}


# A layout is asked for again under each placement and algorithm, and by the worker for `probe` and then in a batch.
@lru_cache(2048)
def _operands(values: tuple[Any, ...]) -> tuple[Tensor, ...]:
    return tuple(blas.operands(dict(zip(_LAYOUT, values, strict=True))))


@lru_cache(256)
def _axes(values: tuple[Any, ...]) -> tuple[Axis, ...]:
    return tuple(axis for operand in _operands(values) for axis in operand.axes)


@cache
def as_c(name: str) -> str:
    """D counts as C, since a bug in the output shows in whichever of them the case writes."""
    return "c" if name == "d" else name


def scalar_range(types: Types) -> tuple[int, int]:
    """The values of alpha and beta that leave room for one term and a bias."""
    most = min(MAX_SCALAR, (types.limit - 1) // 2)
    return 0 if DTYPES[types.out_dtype].kind == "uint" else -most, most


def column_major(case: Case) -> Case:
    """The same memory read by columns, which holds C' = B' × A'. A mask has no such form."""
    if case.order == "col" or "aux" in case.epilogue:
        return case
    changes: dict[str, Any] = {"order": "col", "placement": case.placement and case.placement.renamed(a="b", b="a")}
    changes |= {one: getattr(case, other) for one, other in SWAPPED.items()}
    if case.dtype_b:
        changes |= {"dtype": case.dtype_b, "dtype_b": case.dtype}
    return replace(case, **changes)


def _needed(operand: Tensor, *, is_view: bool) -> int:
    """A BLAS matrix is `ld × columns`. A view or a bias ends with its last element."""
    if not is_view and operand.name != "bias":
        return operand.span
    reach = sum(
        abs(stride) * (size - 1) for stride, size in zip(operand.strides, (operand.batch, *operand.shape), strict=True)
    )
    return (reach + 1) * operand.dtype.size if operand.elements else 0


def _too_small(operand: Tensor, held: int, needed: int, lines: str) -> str:
    name = operand.name
    why = f"ld{name} = {operand.ld:,} × {operand.columns:,} {lines}" if name != "bias" else f"{operand.rows:,} elements"
    why += f" × {operand.dtype.size} bytes"
    why += f", for {operand.batch:,} members that lie {operand.stride:,} elements apart" * (operand.batch > 1)
    why += f", after an offset of {operand.offset:,} elements" * (operand.offset > 0)
    return (
        f"the buffer of {name.upper()} holds {held} bytes, but the call needs {needed} ({why}): "
        "this is the caller's bug, not the library's"
    )
