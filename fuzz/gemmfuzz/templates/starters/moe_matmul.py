"""A routed MoE matmul in Triton for gemmfuzz. Put your own in its place, and run: gemmfuzz run moe_matmul.py"""

import numpy
import triton
import triton.language as tl

import gemmfuzz


@triton.jit
def moe_kernel(
    a, w, ids, scales, c, n, k, stride_a, stride_we, stride_wn, stride_se, stride_sn, stride_c, TILE: tl.constexpr
):
    """A program takes one token through a tile of its expert's weights."""
    tile, across = tl.program_id(0), tl.cdiv(n, TILE)
    token = (tile // across).to(tl.int64)
    expert = tl.load(ids + token).to(tl.int64)  # to see a finding, take .to(tl.int64) off
    columns = (tile % across * TILE + tl.arange(0, TILE)).to(tl.int64)
    weights = w + expert * stride_we + columns[:, None] * stride_wn
    own_scales = scales + expert * stride_se + columns // 128 * stride_sn
    total = tl.zeros((TILE,), tl.float32)
    for block in range(tl.cdiv(k, 128)):
        terms = block * 128 + tl.arange(0, 128)
        x = tl.load(a + token * stride_a + terms, mask=terms < k, other=0.0).to(tl.float32)
        y = tl.load(weights + terms[None, :], mask=(columns[:, None] < n) & (terms[None, :] < k), other=0.0)
        total += tl.sum(x[None, :] * y.to(tl.float32), 1) * tl.load(own_scales + block, mask=columns < n, other=0.0)
    tl.store(c + token * stride_c + columns, total.to(c.dtype.element_ty), mask=columns < n)


def plain_moe(a, w, ids, scales, n, k):
    weights = w * scales[:, numpy.arange(n)[:, None] // 128, numpy.arange(k) // 128]
    return numpy.stack([weights[expert] @ token for token, expert in zip(a, ids, strict=True)])


# The values of ids pick along experts. Some experts get many tokens, and some none.
@gemmfuzz.target(
    arrays="torch",
    inputs={
        "a": "e4m3[m, k]",
        "w": "e4m3[experts, n, k]",
        "ids": "i32[m]",
        "scales": "f32[experts, (n + 127) // 128, (k + 127) // 128]",
    },
    outputs={"c": "bf16[m, n]"},
    indexes={"ids": "experts"},
    limits={"m": 2**20, "n": 2**16, "k": 2**20},
    reference=plain_moe,
)
def moe_matmul(a, w, ids, scales, c, m, n, k):
    strides = (a.stride(0), *w.stride()[:2], *scales.stride()[:2], c.stride(0))
    moe_kernel[(m * triton.cdiv(n, 64),)](a, w, ids, scales, c, n, k, *strides, TILE=64)
