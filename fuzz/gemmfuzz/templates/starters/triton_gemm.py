"""A Triton matrix multiply for gemmfuzz. Put your own in its place, and run: gemmfuzz run triton_gemm.py"""

import torch
import triton
import triton.language as tl

import gemmfuzz


@triton.autotune(
    configs=[
        triton.Config({"BLOCK_M": m, "BLOCK_N": n, "BLOCK_K": k}, num_warps=warps, num_stages=stages)
        for m, n, k, warps, stages in [
            (128, 256, 64, 8, 3),
            (128, 128, 32, 4, 4),
            (128, 64, 32, 4, 4),
            (64, 128, 32, 4, 4),
            (64, 32, 32, 2, 5),
            (32, 64, 32, 2, 5),
        ]
    ],
    key=["m", "n", "k"],
)
@triton.jit
def matmul_kernel(
    a, b, c, m, n, k, stride_am, stride_ak, stride_bk, stride_bn, stride_cm, stride_cn,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    tile, across = tl.program_id(0), tl.cdiv(n, BLOCK_N)
    # To see a finding, take .to(tl.int64) off these three.
    rows = (tile // across * BLOCK_M + tl.arange(0, BLOCK_M)).to(tl.int64)[:, None]
    columns = (tile % across * BLOCK_N + tl.arange(0, BLOCK_N)).to(tl.int64)[None, :]
    terms = tl.arange(0, BLOCK_K).to(tl.int64)
    total = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    for first in range(0, k, BLOCK_K):
        down, along = (first + terms)[:, None], (first + terms)[None, :]
        x = tl.load(a + rows * stride_am + along * stride_ak, mask=(rows < m) & (along < k), other=0.0)
        y = tl.load(b + down * stride_bk + columns * stride_bn, mask=(down < k) & (columns < n), other=0.0)
        total = tl.dot(x, y, total)
    inside = (rows < m) & (columns < n)
    tl.store(c + rows * stride_cm + columns * stride_cn, total.to(c.dtype.element_ty), mask=inside)


# a is m x k and b is k x n, each row- or column-major, with any distance between its rows or columns.
# gemmfuzz finds the autotuner, and tests each of its configurations.
@gemmfuzz.target(arrays="torch", dtypes=["f16"])
def matmul(a, b):
    (m, k), n = a.shape, b.shape[1]
    c = torch.empty((m, n), dtype=a.dtype, device=a.device)

    def grid(config):
        return (triton.cdiv(m, config["BLOCK_M"]) * triton.cdiv(n, config["BLOCK_N"]),)

    matmul_kernel[grid](a, b, c, m, n, k, *a.stride(), *b.stride(), *c.stride())
    return c
