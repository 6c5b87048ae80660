"""A CUTLASS matrix multiply for gemmfuzz. Put your own in its place, and run: gemmfuzz run cutlass_gemm.py

It needs a Hopper GPU, nvcc, and CUTLASS's headers: pip install --no-deps nvidia-cutlass
"""

from ctypes import c_float, c_int64, c_void_p
from importlib.util import find_spec
from pathlib import Path

import gemmfuzz

if not (wheel := find_spec("cutlass_library")):
    raise ModuleNotFoundError("CUTLASS's headers are missing: pip install --no-deps nvidia-cutlass")

# The first call compiles it, which takes about a minute. Later runs find it in the cache.
library = gemmfuzz.cuda_library(
    "cutlass_gemm.cu",
    options=[
        f"-I{Path(wheel.origin).parent / 'source' / 'include'}",
        "-gencode=arch=compute_90a,code=sm_90a",
        "--expt-relaxed-constexpr",
        "-DNDEBUG",
    ],
)


# a, b, c and bias are addresses.
@gemmfuzz.target(
    arrays="pointers",
    dtypes=["f16"],
    layout={"a": "row", "b": "col", "c": "row"},
    alignment=16,
    multiples={"n": 8, "k": 8},
)
def gemm(a, b, c, bias, alpha, beta, case):
    status = library.gemm(
        *map(c_void_p, (a, b, c, bias)),
        *(case.m, case.n, case.k),
        *map(c_int64, (case.lda, case.ldb, case.ldc)),
        *map(c_float, (alpha, beta)),
    )
    # An assertion is a refusal. A launch that fails needs none: it leaves c unwritten, which is a finding.
    assert status >= 0, f"CUTLASS cannot implement the problem: status {-status}"
