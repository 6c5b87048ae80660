"""The planted kernels of `device/faults.h`, and the case to which each fault must shrink."""

from typing import Any, NamedTuple

from gemmharness import casefile
from gemmharness.case import Case


class Kernel(NamedTuple):
    name: str
    shrinks_to: Case | None = None  # None for a correct kernel

    @property
    def function(self) -> str:
        return self.name.replace("-", "_")


def _fault(name: str, **fields: Any) -> Kernel:
    return Kernel(name, casefile.from_json({"m": 1, "n": 1, "k": 1, "algo": {"id": 0}} | fields))


_BYTES = {"dtype": "i8", "out_dtype": "i32"}  # an overflow in elements takes least memory with the narrowest type

KERNELS = {
    row.name: row
    for row in (
        Kernel("correct"),
        Kernel("reads-padding"),
        Kernel("other-order"),
        _fault("element-offset", n=3, ldb=1 << 30, **_BYTES),
        _fault("unsigned-offset", n=4, ldc=1_431_655_766, dtype="f16"),
        _fault("byte-offset", k=2, lda=1 << 29),
        _fault("origin-8", n=65, k=32, lda=67_108_864, algo={"id": 1}),
        _fault("origin-24", n=65, k=96, lda=22_369_622, algo={"id": 2}),
        _fault("origin-32", n=65, k=128, lda=16_777_216, algo={"id": 3}),
        _fault("narrow-stride", batch=2, stride_b=1 << 31, **_BYTES),
        _fault("lost-carry", n=2, ldb=4),
        _fault("grid-limit", batch=65_536),
        _fault("far-store", m=7, n=2),
        _fault("tail-read", m=33),
        _fault("tail-write", n=17),
        _fault("padding-read", k=5, ldb=6),
        _fault("padding-write", m=3, ldc=4),
        _fault("input-changed", k=17),
        _fault("old-c", m=9),
        _fault("empty-k", k=0),
        _fault("split-remainder", k=33, algo={"id": 4, "splitk": 2, "workspace": 32}),
        _fault("misaligned", m=16, offset_a=1),
        _fault("negative-stride", n=2, ldb=-1, step_b=1),
        _fault("zero-stride", batch=2, stride_b=0),
        _fault("epilogue-pointer", ldd=1, beta=1, epilogue="bias"),
        _fault("intermittent", m=33),
        _fault("hang", k=15, beta=1),
    )
}
