"""A planted kernel on the GPU."""

import struct
from pathlib import Path

from gemmharness import cuda
from gemmharness.cuda.gpu import by_value
from gemmharness.domain import Domain
from gemmharness.dtypes import ALL_TYPES, DTYPES
from gemmharness.targets.base import Call


class PlantedKernel:
    def __init__(self, path: str) -> None:
        self.backend = cuda.open_backend()
        self.domain = Domain(ALL_TYPES)
        self.entry_points = dict.fromkeys(DTYPES, "planted_gemm")
        self._name = Path(path).stem
        (self._kernel,) = self.backend.gpu.compile(Path(path).read_text(encoding="utf-8"), "planted_gemm")

    def versions(self) -> dict[str, str]:
        return {"version": self._name}

    def gemm(self, call: Call) -> None:
        transposes = (call.transa != "N", call.transb != "N")
        sizes = (call.m, call.n, call.k, call.lda, call.ldb, call.ldc)
        dtypes = (DTYPES[call.types.dtype].code, DTYPES[call.types.out_dtype].code)
        arguments = struct.pack("15q", *transposes, *sizes, *dtypes, call.alpha, call.beta, call.a, call.b, call.c)
        self.backend.gpu.launch(self._kernel, call.m * call.n, 1, by_value(arguments))
