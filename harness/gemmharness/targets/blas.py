"""A host BLAS, through whichever `cblas_?gemm` or `?gemm_` symbols it exports."""

import ctypes
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p
from importlib.util import find_spec
from pathlib import Path

from gemmharness.cpu.backend import HostBackend
from gemmharness.domain import Domain
from gemmharness.dtypes import plain
from gemmharness.errors import BadInput, CannotTest
from gemmharness.targets.base import Call, load_library, settings

CBLAS_COLUMN_MAJOR = 102
CBLAS_TRANSPOSE = {"N": 111, "T": 112, "C": 113}

_LETTERS = {"f32": "s", "f64": "d"}
_SCALARS = {"f32": ctypes.c_float, "f64": ctypes.c_double}
_SYMBOLS = ("cblas_{}gemm", "{}gemm_", "scipy_cblas_{}gemm")
_VERSION_FUNCTIONS = ("openblas_get_config", "scipy_openblas_get_config", "bli_info_get_version_str")


class Blas:
    def __init__(self, path: str) -> None:
        self.backend = HostBackend()
        self._path, self._library = path, load_library(path)
        self.entry_points: dict[str, str] = {}
        for dtype, letter in _LETTERS.items():
            names = (pattern.format(letter) for pattern in _SYMBOLS)
            if name := next((name for name in names if hasattr(self._library, name)), None):
                self.entry_points[dtype] = name
        if not self.entry_points:
            raise BadInput(f"{path!r} exports none of cblas_sgemm, cblas_dgemm, sgemm_ and dgemm_")
        self.domain = Domain(tuple(map(plain, self.entry_points)))

    def versions(self) -> dict[str, str]:
        versions = {"library": self._path}
        for name in _VERSION_FUNCTIONS:
            if function := getattr(self._library, name, None):
                function.restype = c_char_p
                versions["version"] = " ".join(function().decode(errors="replace").split())
        if hasattr(self._library, "bli_arch_string"):  # BLIS runs plain C on a processor that it does not know
            self._library.bli_init()
            self._library.bli_arch_string.restype = c_char_p
            kernels = self._library.bli_arch_string(self._library.bli_arch_query_id()).decode()
            hint = " (BLIS_ARCH_TYPE selects tuned ones)" if kernels == "generic" else ""
            versions["version"] = f"BLIS {versions.get('version', '')} with its {kernels} kernels{hint}"
        return versions | settings("OPENBLAS_", "BLIS_", "MKL_", "OMP_NUM_THREADS")

    def gemm(self, call: Call) -> None:
        name = self.entry_points[call.types.dtype]
        function, scalar = getattr(self._library, name), _SCALARS[call.types.dtype]
        # On a little-endian machine a 64-bit integer reads the same to a library that expects 32 bits, so a build
        # with 64-bit integers is not fed garbage and then accused.
        m, n, k, lda, ldb, ldc = map(c_int64, (call.m, call.n, call.k, call.lda, call.ldb, call.ldc))
        a, b, c = map(c_void_p, (call.a, call.b, call.c))
        numbers = (m, n, k, scalar(call.alpha), a, lda, b, ldb, scalar(call.beta), c, ldc)
        if "cblas" in name:
            function(CBLAS_COLUMN_MAJOR, CBLAS_TRANSPOSE[call.transa], CBLAS_TRANSPOSE[call.transb], *numbers)
        else:
            references = (each if isinstance(each, c_void_p) else byref(each) for each in numbers)
            function(call.transa.encode(), call.transb.encode(), *references, c_size_t(1), c_size_t(1))


def openblas(_: str) -> Blas:
    """The build in the scipy-openblas32 wheel."""
    package = find_spec("scipy_openblas32")
    libraries = (
        sorted(Path(package.origin).parent.glob("lib/libscipy_openblas*.so")) if package and package.origin else []
    )
    if not libraries:
        raise CannotTest("the openblas target needs its library: pip install scipy-openblas32")
    return Blas(str(libraries[0]))
