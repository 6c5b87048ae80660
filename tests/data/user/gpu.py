"""Authors' functions for the GPU."""

from ctypes import Structure, c_int, c_int64, c_void_p

import cupy

import gemmfuzz

POINTERS = {"arrays": "pointers", "layout": "row"}
GRID = {"m": 16 * 65_535}  # its rows are blockIdx.y

tiled = gemmfuzz.cuda_kernel("tiled.cu", "tiled", [c_void_p] * 3 + [c_int] * 3)


@gemmfuzz.target(**POINTERS, packed=True, limits=GRID)
def any_size(a, b, c, case):
    tiled((-(-case.n // 16), -(-case.m // 16)), (16, 16), a, b, c, case.m, case.n, case.k)


@gemmfuzz.target(**POINTERS, packed=True, limits=GRID, multiples=16)
def whole_tiles(a, b, c, case):
    any_size(a, b, c, case)


def structure(spare):
    fields = [(name, c_void_p) for name in "abc"] + [(name, c_int64) for name in ("m", "n", "k", "lda", "ldb", "ldc")]
    return type("Problem", (Structure,), {"_fields_": [*fields, ("spare", c_int64 * spare)]})


Problem, Short = structure(4), structure(3)
KERNELS = {
    1: gemmfuzz.cuda_kernel("plain.cu", "ours::gemm<0>", [c_int, Problem, c_int64]),
    2: gemmfuzz.cuda_kernel("plain.cu", "ours::gemm<20000000>", [c_int, Problem, c_int64]),
    3: gemmfuzz.cuda_kernel("plain.cu", "ours::gemm<0>", [c_int, Short, c_int64]),
    4: gemmfuzz.cuda_kernel("plain.cu", "ours::gemm<0>", [c_int, Problem, c_int]),
}


@gemmfuzz.target(**POINTERS)
def by_size(a, b, c, case):
    """m picks what it does: 2 is slow on another stream, 3 and 4 mismatch, 5 asserts, and 6 launches too many."""
    problem = (Short if case.m == 3 else Problem)(a, b, c, case.m, case.n, case.k, case.lda, case.ldb, case.ldc)
    by_size.stream = cupy.cuda.Stream(non_blocking=True)
    grid = (1, 65_536 if case.m == 6 else 1)
    KERNELS.get(case.m, KERNELS[1])(grid, 256, int(case.m == 5), problem, 0, stream=by_size.stream.ptr)


@gemmfuzz.target(arrays="cupy", layout="row")
def returned(a, b):
    """From another stream, and late. With m = 7 it writes nothing."""
    c, returned.stream = cupy.empty((len(a), b.shape[1]), a.dtype), cupy.cuda.Stream(non_blocking=True)
    problem = Problem(a.data.ptr, b.data.ptr, c.data.ptr, *c.shape, a.shape[1], *(x.strides[0] // 4 for x in (a, b, c)))
    if len(a) != 7:
        KERNELS[2](64, 256, 0, problem, 0, stream=returned.stream.ptr)
    return c


@gemmfuzz.target(arrays="cupy", layout="row")
def staged(a, b, c):
    """A slow kernel on the default stream, whose result CuPy then copies. It asks for shared memory it never uses."""
    made = cupy.zeros(c.shape, c.dtype)
    c[...] = made  # so that the copy below has nothing to compile
    strides = (x.strides[0] // 4 for x in (a, b, made))
    KERNELS[2](
        64, 256, 0, Problem(a.data.ptr, b.data.ptr, made.data.ptr, *c.shape, a.shape[1], *strides), 0, shared=64 << 10
    )
    c[...] = made
