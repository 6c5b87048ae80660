"""The five starters with declared tensors, over kernels.c."""

import ctypes
from pathlib import Path

import numpy

import gemmfuzz

library = ctypes.CDLL(Path(__file__).resolve().with_name("kernels.so"))
K_BLOCKS, N_BLOCKS = "(k + 127) // 128", "(n + 127) // 128"


def launch(name, tensors, *sizes):
    strides = (stride // x.itemsize for x in tensors for stride in x.strides[:-1])
    library[name](*(x.ctypes for x in tensors), *map(ctypes.c_longlong, (*sizes, *strides)))


def plain_rmsnorm(x, weight):
    return x / numpy.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-6) * weight


@gemmfuzz.target(
    inputs={"x": "f32[rows, cols]", "weight": "f32[cols]"}, outputs={"y": "f32[rows, cols]"}, reference=plain_rmsnorm
)
def rmsnorm(x, weight, y, rows, cols):
    launch("rmsnorm", (x, weight, y), rows, cols)


def dequantised(w, scales):
    n, k = w.shape[-2:]
    return w * scales[..., numpy.arange(n)[:, None] // 128, numpy.arange(k) // 128]


@gemmfuzz.target(
    inputs={
        "a": "e4m3[m, k]",
        "w": "e4m3[n, k]",
        "a_scales": f"f32[m, {K_BLOCKS}]",
        "w_scales": f"f32[{N_BLOCKS}, {K_BLOCKS}]",
    },
    outputs={"c": "f32[m, n]"},
    reference=lambda a, w, a_scales, w_scales, k: a * a_scales.repeat(128, 1)[:, :k] @ dequantised(w, w_scales).T,
)
def fp8_matmul(a, w, a_scales, w_scales, c, m, n, k):
    launch("fp8_matmul", (a, w, a_scales, w_scales, c), m, n, k)


def plain_moe(a, w, ids, scales):
    weights = dequantised(w, scales)
    return numpy.stack([weights[expert] @ token for token, expert in zip(a, ids, strict=True)])


@gemmfuzz.target(
    inputs={
        "a": "e4m3[m, k]",
        "w": "e4m3[experts, n, k]",
        "ids": "i32[m]",
        "scales": f"f32[experts, {N_BLOCKS}, {K_BLOCKS}]",
    },
    outputs={"c": "f32[m, n]"},
    indexes={"ids": "experts"},
    reference=plain_moe,
)
def moe_matmul(a, w, ids, scales, c, m, n, k):
    launch("moe_matmul", (a, w, ids, scales, c), m, n, k)


@gemmfuzz.target(
    inputs={"cache": "f16[pages, slots, dim]", "table": "i32[blocks]"},
    outputs={"out": "f16[blocks * slots, dim]"},
    indexes={"table": "pages"},
)
def paged_gather(cache, table, out, blocks, slots, dim):
    launch("paged_gather", (cache, table, out), blocks, slots, dim)


def plain_conv1d(x, weight, state, length):
    history = numpy.concatenate([state, x], axis=2)
    return sum(history[:, :, tap : tap + length] * weight[:, tap, None] for tap in range(4)), history[:, :, -3:]


@gemmfuzz.target(
    inputs={"x": "f32[batch, channels, length]", "weight": "f32[channels, 4]", "state": "f32[batch, channels, 3]"},
    outputs={"y": "f32[batch, channels, length]", "state": "f32[batch, channels, 3]"},
    reference=plain_conv1d,
)
def causal_conv1d(x, weight, state, y, batch, channels, length):
    launch("causal_conv1d", (x, weight, state, y), batch, channels, length)
