"""The element types and compute types, one row each."""

from typing import NamedTuple


class DType(NamedTuple):
    name: str
    size: int
    exact: int  # every whole number up to this magnitude is held exactly
    quiet_bit: int  # the bit that makes a NaN quiet
    compute: str  # the compute type unless a case names another
    numpy: str
    code: int  # cudaDataType_t, which our own device code uses too
    cuda: str
    c_type: str


class Compute(NamedTuple):
    name: str
    exact: int
    inputs: tuple[str, ...]
    code: int  # cublasComputeType_t
    cuda: str
    scalar: str  # the dtype of alpha and beta


class Types(NamedTuple):
    """A combination that a target may support."""

    dtype: str
    out_dtype: str
    compute: str

    def __str__(self) -> str:
        output = f" to {self.out_dtype}" if self.out_dtype != self.dtype else ""
        compute = f" as {self.compute}" if self.compute != DTYPES[self.dtype].compute else ""
        return f"{self.dtype}{output}{compute}"


# Simplest first: shrinking moves towards the top of these tables.
DTYPES = {
    row.name: row
    for row in (
        DType("f32", 4, 1 << 24, 22, "f32", "float32", 0, "CUDA_R_32F", "float"),
        DType("f64", 8, 1 << 53, 51, "f64", "float64", 1, "CUDA_R_64F", "double"),
        DType("f16", 2, 2048, 9, "f32", "float16", 2, "CUDA_R_16F", "__half"),
        DType("bf16", 2, 256, 6, "f32", "bfloat16", 14, "CUDA_R_16BF", "__nv_bfloat16"),
    )
}

COMPUTES = {
    row.name: row
    for row in (
        Compute("f32", 1 << 24, ("f32", "f16", "bf16"), 68, "CUBLAS_COMPUTE_32F", "f32"),
        Compute("f64", 1 << 53, ("f64",), 70, "CUBLAS_COMPUTE_64F", "f64"),
        Compute("tf32", 2048, ("f32",), 77, "CUBLAS_COMPUTE_32F_FAST_TF32", "f32"),
    )
}


def plain(dtype: str) -> Types:
    return Types(dtype, dtype, DTYPES[dtype].compute)


ALL_TYPES = (
    *map(plain, DTYPES),
    Types("f32", "f32", "tf32"),
    Types("f16", "f32", "f32"),
    Types("bf16", "f32", "f32"),
)
