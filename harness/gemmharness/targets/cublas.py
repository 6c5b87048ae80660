"""cuBLAS, through `cublasGemmEx`."""

import ctypes
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

from gemmharness import cuda
from gemmharness.domain import Domain
from gemmharness.dtypes import ALL_TYPES, COMPUTES, DTYPES
from gemmharness.errors import BadInput, CannotTest, HarnessError, Refused, TargetFault
from gemmharness.targets.base import Call, load_library, settings
from gemmharness.units import MIB

WORKSPACE = 32 * MIB  # cuBLAS's own default on Hopper; given explicitly so that a captured call allocates nothing

_OPERATIONS = {"N": 0, "T": 1, "C": 2}
_SCALARS = {"f32": ctypes.c_float, "f64": ctypes.c_double}
_DEFAULT_ALGORITHM = -1
_REFUSALS = (3, 8, 15)  # ALLOC_FAILED, ARCH_MISMATCH, NOT_SUPPORTED
_FAULTS = (13, 14)  # EXECUTION_FAILED, INTERNAL_ERROR
_MATRIX = (c_void_p, c_int, c_int)  # pointer, dtype, ld
_SIGNATURES = {
    "cublasCreate_v2": (c_void_p,),
    "cublasSetStream_v2": (c_void_p, c_void_p),
    "cublasSetWorkspace_v2": (c_void_p, c_void_p, c_size_t),
    "cublasGetProperty": (c_int, c_void_p),
    "cublasGetStatusName": (c_int,),
    "cublasGemmEx": (c_void_p, *[c_int] * 5, c_void_p, *_MATRIX, *_MATRIX, c_void_p, *_MATRIX, c_int, c_int),
}


class Cublas:
    def __init__(self, path: str) -> None:
        self._path = path or cuda.find_library("cublas")
        self._library = _load(self._path)  # before CuPy, which might load another version
        self.backend = cuda.open_backend()
        self.domain = Domain(ALL_TYPES)
        self.entry_points = dict.fromkeys(DTYPES, "cublasGemmEx")
        self._handle = c_void_p()
        self._set_up("cublasCreate_v2", byref(self._handle))
        self._set_up("cublasSetStream_v2", self._handle, self.backend.gpu.stream)
        self._set_up("cublasSetWorkspace_v2", self._handle, self.backend.gpu.allocate(WORKSPACE), WORKSPACE)

    def versions(self) -> dict[str, str]:
        parts = [c_int() for _ in range(3)]
        for index, part in enumerate(parts):
            self._set_up("cublasGetProperty", index, byref(part))
        version = ".".join(str(part.value) for part in parts)
        return {"library": self._path, "version": f"cuBLAS {version}"} | settings("NVIDIA_TF32_", "CUBLAS_EMULAT")

    def gemm(self, call: Call) -> None:
        compute = COMPUTES[call.types.compute]
        dtype, out_dtype = DTYPES[call.types.dtype].code, DTYPES[call.types.out_dtype].code
        scalar = _SCALARS[compute.scalar]
        status = self._library.cublasGemmEx(
            self._handle, _OPERATIONS[call.transa], _OPERATIONS[call.transb], call.m, call.n, call.k,
            byref(scalar(call.alpha)), call.a, dtype, call.lda, call.b, dtype, call.ldb,
            byref(scalar(call.beta)), call.c, out_dtype, call.ldc, compute.code, _DEFAULT_ALGORITHM,
        )  # fmt: skip
        if status == 0:
            return
        message = self._returned("cublasGemmEx", status)
        if status in _REFUSALS:
            raise Refused(message)
        if status in _FAULTS:
            raise TargetFault(message, fatal=False)
        raise HarnessError(message)  # INVALID_VALUE is our own mistake until shown otherwise

    def _set_up(self, function: str, *arguments: object) -> None:
        if status := getattr(self._library, function)(*arguments):
            raise CannotTest(self._returned(function, status))

    def _returned(self, function: str, status: int) -> str:
        return f"{function} returned {self._library.cublasGetStatusName(status).decode()}"


def _load(path: str) -> ctypes.CDLL:
    """cuBLAS, with the cuBLASLt that lies beside it rather than whichever the loader would find."""
    real = Path(path).resolve()
    beside = real.with_name(real.name.replace("libcublas.", "libcublasLt."))
    if beside != real and beside.exists():
        load_library(str(beside), ctypes.RTLD_GLOBAL)
    library = load_library(path)
    for name, arguments in _SIGNATURES.items():
        if not hasattr(library, name):
            raise BadInput(f"{path!r} does not export {name}; it must be cuBLAS 12 or later")
        getattr(library, name).argtypes = arguments
    library.cublasGetStatusName.restype = c_char_p
    return library
