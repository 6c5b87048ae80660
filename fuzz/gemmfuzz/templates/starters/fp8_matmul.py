"""A block-scaled fp8 matmul in Triton for gemmfuzz. Put your own in its place, and run: gemmfuzz run fp8_matmul.py"""

import triton
import triton.language as tl

import gemmfuzz


@triton.jit
def matmul_kernel(
    a, w, a_scales, w_scales, c, m, n, k, stride_a, stride_w, stride_as, stride_ws, stride_c, TILE: tl.constexpr
):
    tile, across = tl.program_id(0), tl.cdiv(n, TILE)
    # To see a finding, take .to(tl.int64) off these two.
    rows = (tile // across * TILE + tl.arange(0, TILE)).to(tl.int64)[:, None]
    columns = (tile % across * TILE + tl.arange(0, TILE)).to(tl.int64)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for block in range(tl.cdiv(k, 128)):
        terms = block * 128 + tl.arange(0, 128)
        x = tl.load(a + rows * stride_a + terms[None, :], mask=(rows < m) & (terms[None, :] < k), other=0.0)
        y = tl.load(w + columns * stride_w + terms[:, None], mask=(columns < n) & (terms[:, None] < k), other=0.0)
        x_scale = tl.load(a_scales + rows * stride_as + block, mask=rows < m, other=0.0)
        y_scale = tl.load(w_scales + columns // 128 * stride_ws + block, mask=columns < n, other=0.0)
        total += tl.dot(x, y) * x_scale * y_scale
    tl.store(c + rows * stride_c + columns, total.to(c.dtype.element_ty), mask=(rows < m) & (columns < n))


def plain_matmul(a, w, a_scales, w_scales, n, k):
    return (a * a_scales.repeat(128, 1)[:, :k]) @ (w * w_scales.repeat(128, 0).repeat(128, 1)[:n, :k]).T


# Each row of a has a scale for every 128 terms, and w has one for every block of 128 × 128.
@gemmfuzz.target(
    arrays="torch",
    inputs={
        "a": "e4m3[m, k]",
        "w": "e4m3[n, k]",
        "a_scales": "f32[m, (k + 127) // 128]",
        "w_scales": "f32[(n + 127) // 128, (k + 127) // 128]",
    },
    outputs={"c": "bf16[m, n]"},
    limits={"m": 2**30, "n": 2**30, "k": 2**20},
    reference=plain_matmul,
)
def fp8_matmul(a, w, a_scales, w_scales, c, m, n, k):
    tensors, grid = (a, w, a_scales, w_scales, c), (triton.cdiv(m, 64) * triton.cdiv(n, 64),)
    matmul_kernel[grid](*tensors, m, n, k, *(each.stride(0) for each in tensors), TILE=64)
