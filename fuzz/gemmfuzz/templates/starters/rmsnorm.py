"""A Triton RMSNorm for gemmfuzz. Put your own kernel in its place, and run: gemmfuzz run rmsnorm.py"""

import numpy
import triton
import triton.language as tl

import gemmfuzz


@triton.jit
def rmsnorm_kernel(x, weight, y, cols, stride_x, stride_y, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)  # to see a finding, take .to(tl.int64) off
    x, y = x + row * stride_x, y + row * stride_y
    squares = tl.zeros((BLOCK,), tl.float32)
    for first in range(0, cols, BLOCK):
        at = first + tl.arange(0, BLOCK)
        values = tl.load(x + at, mask=at < cols, other=0.0).to(tl.float32)
        squares += values * values
    scale = tl.rsqrt(tl.sum(squares) / cols + 1e-6)
    for first in range(0, cols, BLOCK):
        at = first + tl.arange(0, BLOCK)
        scaled = tl.load(x + at, mask=at < cols).to(tl.float32) * scale * tl.load(weight + at, mask=at < cols)
        tl.store(y + at, scaled.to(y.dtype.element_ty), mask=at < cols)


def plain_rmsnorm(x, weight):
    return x / numpy.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-6) * weight


# Rows may lie any distance apart. The reference is optional: without it, a call is compared with a small, packed one.
@gemmfuzz.target(
    arrays="torch",
    inputs={"x": "f16[rows, cols]", "weight": "f16[cols]"},
    outputs={"y": "f16[rows, cols]"},
    limits={"rows": 2**31 - 1, "cols": 2**20},
    reference=plain_rmsnorm,
)
def rmsnorm(x, weight, y, rows, cols):
    rmsnorm_kernel[(rows,)](x, weight, y, cols, x.stride(0), y.stride(0), BLOCK=1024)
