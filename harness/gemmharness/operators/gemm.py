"""GEMM: D = epilogue(alpha × op(A) × op(B) + beta × C). `product.h` says the same to compiled code."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import Any, cast

from gemmharness.model import (
    DERIVED,
    DTYPES,
    NO_ALGO,
    Algo,
    BadInput,
    Call,
    Changes,
    Departure,
    Fields,
    Matrix,
    Operator,
    Parameter,
    Placement,
    Product,
    Restatement,
    Rule,
    Slot,
    Types,
    ceil_div,
    change,
    round_up,
)
from gemmharness.operators import batching, blas, scaling
from gemmharness.operators.blas import ALPHA, BETA, ORDER, BlasCall, transpose

DIMENSIONS = ("m", "n", "k")
MATRICES = ("a", "b", "c", "d")
EPILOGUES = ("none", "bias", "relu", "relu_bias", "relu_aux", "relu_aux_bias")
VECTOR = 16  # bytes: each bias vector, each scale and each column of the mask starts on such a boundary
_SHAPES = {"a": ("m", "k"), "b": ("k", "n"), "c": ("m", "n"), "d": ("m", "n"), "aux": ("", "n")}
_ALSO_SET_BY = {"a": ("transa",), "b": ("transb",), "c": ("ldd",)}
_NEEDS = {"d": "ldd, which makes D separate from C", "bias": "an epilogue with a bias", "aux": "an epilogue with aux"}


@dataclass(frozen=True, kw_only=True, repr=False)
class Case(BlasCall):
    """A GEMM call. Strides and offsets are in elements. Leading dimensions and batch strides are packed unless given.

    Without `ldd` the result goes to C. A matrix with a `step` is a view, whose strides may be anything.
    """

    m: int
    n: int
    k: int
    order: str = "col"
    transa: str = "N"
    transb: str = "N"
    lda: int = DERIVED
    ldb: int = DERIVED
    ldc: int = DERIVED
    ldd: int | None = None
    ldaux: int | None = None
    batch: int = 1
    batching: str = "strided"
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
    out_dtype: str = DERIVED
    compute: str = DERIVED
    alpha: complex = 1
    beta: complex = 0
    epilogue: str = "none"
    scaling: str = "tensor"  # of fp8 inputs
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

    @property
    def separate_d(self) -> bool:
        return self.ldd is not None

    @cached_property
    def product(self) -> Product:
        return Product(self.tensors, self.m, self.n, self.k, self.alpha, self.beta, "relu" in self.epilogue)

    def _check(self) -> None:
        super()._check()
        if not scaling.is_legal(self.__dict__):
            raise BadInput(f"scaling {self.scaling!r} needs fp8 inputs, a wider output, and an epilogue without aux")
        if not DTYPES[self.dtype].is_fp8:
            self._set("scaling", "tensor")
        if DTYPES[self.dtype].kind == "complex" and self.epilogue != "none":
            raise BadInput(f"epilogue {self.epilogue!r} does not go with a complex dtype")
        for name in _NEEDS.keys() - GEMM.names(self.__dict__):
            for field in GEMM.layouts[name]:
                if self.__dict__[field] != self.defaults[field]:
                    raise BadInput(f"{field} is given, but it needs {_NEEDS[name]}")


def _layout(name: str) -> Fields:
    fields = (f"ld{name}", *(f"{kind}_{name}" for kind in ("stride", "step", "offset", "bytes")))
    return {field: 1 if field == "ldd" else Case.defaults[field] for field in fields if field in Case.defaults}


def _epilogues_with(part: str) -> list[str]:
    return [each for each in EPILOGUES if part in each]


class Gemm(Operator):
    name = "gemm"
    call = Case
    sizes = DIMENSIONS
    parameters = (
        ORDER,
        transpose("transa", "a"),
        transpose("transb", "b"),
        ALPHA,
        BETA,
        Parameter(
            "epilogue", EPILOGUES,
            {
                part: Departure(words, _epilogues_with(part), selects=part == "bias")
                for part, words in (("aux", "an auxiliary output"), ("bias", "a bias"), ("relu", "ReLU"))
            },
            "outputs", drawn=("none",) * 12 + EPILOGUES, optional=True,
        ),
        Parameter(
            "separate_d", (False, True), {"separate_d": Departure("D apart from C", (True,))},
            "outputs", drawn=(False, False, False, True), optional=True,
        ),
        scaling.SCALING,
        batching.BATCHING,
    )  # fmt: skip
    layouts = {each.name.lower(): _layout(each.name.lower()) for each in Slot}  # noqa: RUF012
    always_written = (*DIMENSIONS, "transa", "transb", "lda", "ldb", "ldc", "batch", "dtype")
    rules = (
        Rule({"dtype": ("c64", "c128")}, {"epilogue": ("none",)}),
        Rule({}, tensors=("bias", "aux"), bytes=VECTOR),
        batching.RULE,
        *scaling.RULES,
    )
    share = 3

    def names(self, fields: Fields) -> tuple[str, ...]:
        optional = {
            "d": _has_d(fields),
            "bias": "bias" in fields["epilogue"],
            "aux": "aux" in fields["epilogue"],
            **dict.fromkeys(scaling.names(fields), True),
            "workspace": fields["algo"].get("workspace"),
        }
        return ("a", "b", "c", *filter(optional.get, optional))

    def tensor(self, fields: Fields, name: str) -> Matrix:
        if name == "workspace":
            return blas.workspace(fields["algo"]["workspace"])
        if name.startswith("scale"):
            return scaling.tensor(fields, name)
        return _bias(fields) if name == "bias" else _matrix(name, _VALUES[name](fields))

    def repair(self, fields: Changes) -> None:
        """Stated buffer sizes are dropped."""
        if (separate := fields.pop("separate_d", None)) is not None and separate != (fields["ldd"] is not None):
            fields["ldd"] = 1 if separate else None
        if DTYPES[fields["dtype"]].kind == "complex":
            fields["epilogue"] = "none"
        if not scaling.is_legal(fields):
            fields["scaling"] = "tensor"
        fields |= _NO_SIZES
        blas.limit_scalars(fields)
        super().repair(fields)

    def mirrored(self, call: Call) -> Case:
        """Memory read in the other order holds C' = B' × A'. A mask has no such form."""
        case = cast(Case, call)
        if "aux" in case.epilogue:
            return case
        changes = {one: getattr(case, other) for one, other in SWAPPED.items()}
        if case.dtype_b:
            changes |= {"dtype": case.dtype_b, "dtype_b": case.dtype}
        changes["scaling"] = scaling.MIRRORED.get(case.scaling, case.scaling)
        placement = case.placement and case.placement.renamed(**MIRRORED)
        return case.but(**changes, order="col" if case.order == "row" else "row", placement=placement)

    def restatements(self, call: Call, types: Sequence[Types]) -> Iterator[Restatement]:
        case = cast(Case, call)
        if case.order == "row":
            yield Restatement([self.mirrored(case)], SWAPPED)
        if case.separate_d:
            # An fp8 output must go to D, so its type has to change in the same step.
            others = [change(case, each._asdict()) for each in types] if case.output.dtype.is_fp8 else [case]
            yield Restatement([_d_as_c(each) for each in others if not each.output.dtype.is_fp8], _D_AS_C)
            yield Restatement([change(case, {"ldd": None})])
        if case.batching in batching.GROUPED:
            yield Restatement([change(case, {"batching": each}) for each in ("strided", "pointers")])


GEMM = Case.operator = Gemm()
_NO_SIZES = {field: None for field in Case.defaults if field.startswith("bytes_")}
_D_AS_C = dict(zip(GEMM.layouts["d"], GEMM.layouts["c"], strict=True))
_FIELDS = {  # that each matrix depends on
    name: (
        *(x or "m" for x in sizes),
        *GEMM.layouts[name],
        *_ALSO_SET_BY.get(name, ()),
        "order",
        "batch",
        *Types._fields,
    )
    for name, sizes in _SHAPES.items()
}
_VALUES = {name: itemgetter(*fields) for name, fields in _FIELDS.items()}
MIRRORED = {"a": "b", "b": "a", "scale_a": "scale_b", "scale_b": "scale_a"}  # tensors
SWAPPED = dict(zip(("m", "transa", *GEMM.layouts["a"]), ("n", "transb", *GEMM.layouts["b"]), strict=True))
SWAPPED |= {other: one for one, other in SWAPPED.items()}


def _d_as_c(case: Call) -> Call:
    """The result goes to C, which takes D's layout."""
    placement = case.placement and case.placement.only([x.name for x in case.tensors if x.name != "c"]).renamed(d="c")
    return change(case, {c: getattr(case, d) for d, c in _D_AS_C.items()} | {"ldd": None, "placement": placement})


def stored_sizes(fields: Fields, name: str) -> tuple[str, ...]:
    """Those that give a matrix's stored rows and columns."""
    is_turned = name != "aux" and (fields.get(f"trans{name}", "N") == "N") != (fields["order"] == "col")
    return _SHAPES[name][:: -1 if is_turned else 1]


def _has_d(fields: Fields) -> bool:
    return fields["ldd"] is not None or DTYPES[fields["out_dtype"]].is_fp8


def _types(fields: Fields) -> Types:
    return Types(fields["dtype"], fields["out_dtype"], fields["compute"], fields["dtype_b"])


@lru_cache(4096)  # one edit of a call asks for each matrix several times
def _matrix(name: str, values: tuple[Any, ...]) -> Matrix:
    """The auxiliary output is ReLU's mask: a bit for each output, lowest first, in columns of whole 128-bit words."""
    fields = dict(zip(_FIELDS[name], values, strict=True))
    trans, step, slot = fields.get(f"trans{name}", "N"), fields.get(f"step_{name}"), Slot[name.upper()]
    rows, columns = stored_sizes(fields, name)
    length = fields[rows] if rows else ceil_div(fields["m"], 8 * VECTOR) * VECTOR
    dims = (
        (rows, length, f"step_{name}" if rows else "", 1 if step is None else step, "step"),
        (columns, fields[columns], f"ld{name}", fields[f"ld{name}"], "ld"),
        blas.batch_dim(fields, name),
    )
    if slot < Slot.C:
        dtype, is_output = (slot == Slot.B and fields["dtype_b"]) or fields["dtype"], False
    elif slot == Slot.C:
        dtype, is_output = _types(fields).c.name, not _has_d(fields)
    else:
        dtype, is_output = "u8" if name == "aux" else fields["out_dtype"], True
    return blas.matrix(
        name, slot, "output" if is_output else "input", dtype, dims, fields.get(f"offset_{name}", 0),
        is_view=step is not None, alias="c" if name == "d" else "", outer=int(columns == _SHAPES[name][1]),
        conjugate=trans == "C" and DTYPES[dtype].kind == "complex",
    )  # fmt: skip


def _bias(fields: Fields) -> Matrix:
    """It runs along the output's stored columns. ReLU's mask makes those lie along m, whatever the order."""
    along = "n" if fields["order"] == "row" and "aux" not in fields["epilogue"] else "m"
    dtype = _types(fields).bias
    ld = round_up(max(fields[along], 1), VECTOR // dtype.size)
    dims = ((along, fields[along], "", 1, "step"), ("", 1, "", ld, "ld"), blas.batch_dim(fields, "bias"))
    return blas.matrix("bias", Slot.BIAS, "input", dtype.name, dims, outer=int(along == "m"))
