"""From a case's fields to its operands."""

from collections.abc import Iterator, Mapping
from typing import Any

from gemmharness.model.dtypes import DTYPES, DType, Types
from gemmharness.model.tensor import Role, Tensor, member_extent
from gemmharness.model.units import ceil_div, round_up

Fields = Mapping[str, Any]

EPILOGUES = ("none", "bias", "relu", "relu_bias", "relu_aux", "relu_aux_bias")
VECTOR = 16  # bytes: each bias vector, each scale and each column of the mask starts on such a boundary
SCALES = ("a", "b", "d")

_DIMS = {"a": ("m", "k"), "b": ("k", "n"), "c": ("m", "n"), "d": ("m", "n"), "aux": ("", "n")}


def outer_axis(fields: Fields, name: str) -> int:
    """The logical axis along which a matrix's ld steps."""
    return int(name == "aux" or (fields.get(f"trans{name}", "N") == "N") == (fields["order"] == "col"))


def stored_dims(fields: Fields, name: str) -> tuple[str, str]:
    """The fields that give a matrix's stored rows and columns."""
    first, second = _DIMS[name]
    return (first, second) if outer_axis(fields, name) else (second, first)


def stored_shape(fields: Fields, name: str) -> tuple[int, int]:
    rows, columns = stored_dims(fields, name)
    return fields[rows] if rows else _mask_rows(fields["m"]), fields[columns]


def step_of(fields: Fields, name: str) -> int:
    """The distance between the elements of a stored column, which is 1 unless the matrix is a view."""
    step: int | None = fields.get(f"step_{name}")
    return 1 if step is None else step


def bias_dimension(fields: Fields) -> str:
    """A bias runs along the output's stored columns. ReLU's mask makes those lie along m, whatever the order."""
    return "n" if fields["order"] == "row" and "aux" not in fields["epilogue"] else "m"


def bias_ld(fields: Fields, dtype: DType) -> int:
    return round_up(max(fields[bias_dimension(fields)], 1), VECTOR // dtype.size)


def types_of(fields: Fields) -> Types:
    return Types(*(fields[name] for name in Types._fields))


def with_an_ld(fields: Fields) -> tuple[str, ...]:
    """The names of the case's operands that have one."""
    separate = fields["ldd"] is not None or DTYPES[fields["out_dtype"]].is_fp8
    return ("a", "b", "c") + ("d",) * separate + ("aux",) * ("aux" in fields["epilogue"])


def operands(fields: Fields) -> Iterator[Tensor]:
    """All but the workspace."""
    types = types_of(fields)
    separate = fields["ldd"] is not None
    yield _matrix(fields, "a", "input", DTYPES[types.dtype])
    yield _matrix(fields, "b", "input", DTYPES[types.dtype_b or types.dtype])
    yield _matrix(fields, "c", "input" if separate else "output", types.c)
    if separate:
        yield _matrix(fields, "d", "output", DTYPES[types.out_dtype])
    if "bias" in fields["epilogue"]:
        yield _bias(fields, types.bias)
    if "aux" in fields["epilogue"]:
        yield _matrix(fields, "aux", "output", DTYPES["u8"])
    if DTYPES[types.dtype].is_fp8:
        yield Tensor("scales", "input", DTYPES["f32"], ("", ""), (1, len(SCALES)), 1, VECTOR // 4)


def workspace(size: int) -> tuple[Tensor, ...]:
    return (Tensor("workspace", "scratch", DTYPES["u8"], ("", ""), (size, 1), 1, size),) if size else ()


def _mask_rows(m: int) -> int:
    """The auxiliary output is ReLU's mask: a bit for each output, lowest first, in columns of whole 128-bit words."""
    return ceil_div(m, 8 * VECTOR) * VECTOR


def _bias(fields: Fields, dtype: DType) -> Tensor:
    ld, stride, along_m = bias_ld(fields, dtype), fields["stride_bias"], bias_dimension(fields) == "m"
    dims, shape = (("m", ""), (fields["m"], 1)) if along_m else (("", "n"), (1, fields["n"]))
    stride = ld if stride is None else stride
    return Tensor("bias", "input", dtype, dims, shape, int(along_m), ld, 1, fields["batch"], stride)


def _matrix(fields: Fields, name: str, role: Role, dtype: DType) -> Tensor:
    rows, columns = stored_shape(fields, name)
    outer, ld = outer_axis(fields, name), fields[f"ld{name}"]
    step, stride = step_of(fields, name), fields[f"stride_{name}"]
    return Tensor(
        name, role, dtype, _DIMS[name], (rows, columns) if outer else (columns, rows), outer, ld, step, fields["batch"],
        member_extent(rows, columns, ld, step) if stride is None else stride, fields.get(f"offset_{name}", 0),
        dtype.kind == "complex" and fields.get(f"trans{name}") == "C",
    )  # fmt: skip
