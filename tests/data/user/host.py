"""Authors' functions for the host, most of them wrong in one way."""

import ctypes
import os
import subprocess
import sys
import time

import numpy as np

import gemmfuzz


def product(a, b):
    return np.einsum("...il,...lj->...ij", a.astype(np.float64), b.astype(np.float64))


@gemmfuzz.target(
    dtypes=[("f16", "f32"), np.float64], layout={"a": "col"}, packed=["b"], multiples={"n": 3}, alignment=32,
    batches=True, limits={"m": (2, 500), "batch": 9}, config={"split": [1, 4], "fast": [False, True]},
    workspace=lambda case, config: 8 * (config["split"] - 1) * case.m,
)  # fmt: skip
def everything(a, b, c, alpha, beta, bias, workspace, config, case, unused="left alone"):
    """Wrong unless it is given just what it declares."""
    (batch, m, k), n = a.shape, b.shape[2]
    promised = [
        (b.shape, c.shape, bias.shape, (case.m, case.n, case.k)) == ((batch, k, n), (batch, m, n), (n,), (m, n, k)),
        (a.strides[1], c.strides[2]) == (a.itemsize, c.itemsize),
        b[0].flags.forc and (batch == 1 or b.strides[0] == b[0].nbytes),
        all(x.ctypes.data % 32 == max(x.strides[1:]) % 32 == 0 for x in (a, b, c)),
        (case.stride_b, case.step_a) == (k * n, 1),
        (n % 3, 2 <= m <= 500, batch <= 9, k > 0) == (0, True, True, True),
        (workspace.shape, type(config["fast"]), unused) == ((8 * (config["split"] - 1) * m,), bool, "left alone"),
    ]
    workspace[:] = 1
    c[...] = alpha * product(a, b) + (beta * c if beta else 0) + bias + (not all(promised))


@gemmfuzz.target(dtypes=["f16"], config=[{"block": 16}, {"block": 64, "wide": False}, {"block": 64, "wide": True}])
def narrow(a, b, config):
    """With block = 64 and not wide, the offset of a row of a is held in 32 bits."""
    step, anywhere = a.strides[0] // a.itemsize, ctypes.c_char * (1 << 44)
    offsets = np.arange(len(a)) * step
    offsets = offsets if config.get("wide", True) else offsets.astype(np.int32).astype(np.int64)
    rows = np.ndarray(
        (1 << 41, a.shape[1]), a.dtype, anywhere.from_address(a.ctypes.data - (1 << 32)), 0, (2, a.strides[1])
    )
    return product(rows[offsets + (1 << 31)], b).astype(a.dtype)


_free = {}


@gemmfuzz.target
def recycling(a, b):
    """Its allocator hands back the last result of that shape, and it then writes nothing."""
    shape = (len(a), b.shape[1])
    if shape not in _free:
        _free[shape] = product(a, b).astype(a.dtype)
    return _free[shape]


@gemmfuzz.target
def picky(a, b):
    if len(a) == 1:
        raise NotImplementedError("no vectors")
    assert a.shape[1] % 32 == 0, f"k = {a.shape[1]} is no multiple of 32"
    return product(a, b).astype(a.dtype)


@gemmfuzz.target
def by_size(a, b):
    """m picks what it does."""
    m = len(a)
    if m == 2:
        ctypes.string_at(8)
    if m == 3:
        ctypes.CDLL(None)["__assert_fail"](b"k % 8 == 0", b"gemm.c", 1, b"gemm")
    if m == 4:
        subprocess.run([sys.executable, "-c", "import time; time.sleep(1.2)"], check=True)
    if m == 5:
        time.sleep(1.2)
    if m == 6:
        return a[m]
    if m == 7:
        return product(a, b).astype(a.dtype)[1:]
    if m == 8:
        return product(a, b)
    if m == 9:
        return None
    if m == 10:
        os._exit(3)
    if m == 12:
        raise ValueError("invalid argument: could not broadcast so many")
    if m == 13:
        raise IndexError("too many rows")
    if m == 14:
        np.empty((m, 1))[8:16] = np.zeros((8, 1))
    if m == 15:
        ctypes.CDLL(None)["__assert_fail"](b"old_top", b"malloc.c", 1, b"sysmalloc")
    if m == 16:
        return a.transposed
    return product(a, b).astype(a.dtype)


@gemmfuzz.target(arrays="pointers", device="cpu", layout="row", packed=True, limits={"m": 99, "n": 99, "k": 99})
def whole_tiles(a, b, c, case):
    """It has no tail handling."""

    def tiled(address, rows, columns):
        shape = (-(-rows // 16) * 16, -(-columns // 16) * 16)
        return np.ndarray(shape, np.float32, (ctypes.c_char * (1 << 30)).from_address(address), 0, (4 * columns, 4))

    tiled(c, case.m, case.n)[...] = product(tiled(a, case.m, case.k), tiled(b, case.k, case.n))


@gemmfuzz.target(limits={"m": 300, "n": 300, "k": 300})
def slow(a, b):
    time.sleep(3e-6 * a.size * b.shape[1])
    return product(a, b).astype(a.dtype)


@gemmfuzz.target(batches=True)
def member_by_member(a, b):
    """It hangs with three rows."""
    for _ in a:
        time.sleep(9 if a.shape[1] == 3 else 5e-4)
    return product(a, b).astype(a.dtype)
