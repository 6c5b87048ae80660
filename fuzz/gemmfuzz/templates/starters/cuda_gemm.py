"""A CUDA matrix multiply for gemmfuzz. Put your own in its place, and run: gemmfuzz run cuda_gemm.py"""

from ctypes import c_int, c_void_p

import gemmfuzz

TILE = 16

# The types are compared with the compiled kernel's parameters before its first launch.
kernel = gemmfuzz.cuda_kernel("cuda_gemm.cu", "gemm", [c_void_p, c_void_p, c_void_p, c_int, c_int, c_int])


# a, b and c are addresses. For a kernel with no tail handling, add multiples=16.
# For one that takes leading dimensions, drop `packed`, and pass case.lda, case.ldb and case.ldc.
@gemmfuzz.target(arrays="pointers", dtypes=["f32"], layout="row", packed=True)
def gemm(a, b, c, case):
    tiles = -(-case.m // TILE) * -(-case.n // TILE)
    kernel(tiles, (TILE, TILE), a, b, c, case.m, case.n, case.k)
