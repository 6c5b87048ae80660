"""A batched Triton matmul on contiguous bf16: correct, with 32-bit batch offsets, and with a grid that is too tall."""

import torch
import triton
import triton.language as tl

import gemmfuzz

TILE = 64
DOMAIN = {"arrays": "torch", "dtypes": ["bf16"], "layout": "row", "batches": True}


@triton.jit
def bmm_kernel(
    a, b, c, m, n, k, stride_az, stride_am, stride_bz, stride_bk, stride_cz, stride_cm,
    TILE: tl.constexpr, WIDE: tl.constexpr, FLAT: tl.constexpr,
):  # fmt: skip
    across = tl.cdiv(n, TILE)
    tiles = tl.cdiv(m, TILE) * across
    z, tile = (tl.program_id(0) // tiles, tl.program_id(0) % tiles) if FLAT else (tl.program_id(0), tl.program_id(1))
    if WIDE:
        z = z.to(tl.int64)
    a, b, c = a + z * stride_az, b + z * stride_bz, c + z * stride_cz
    rows = ((tile // across).to(tl.int64) * TILE + tl.arange(0, TILE))[:, None]
    columns = ((tile % across).to(tl.int64) * TILE + tl.arange(0, TILE))[None, :]
    terms = tl.arange(0, TILE).to(tl.int64)
    total = tl.zeros((TILE, TILE), tl.float32)
    for first in range(0, k, TILE):
        down, along = (first + terms)[:, None], (first + terms)[None, :]
        x = tl.load(a + rows * stride_am + along, mask=(rows < m) & (along < k), other=0.0)
        y = tl.load(b + down * stride_bk + columns, mask=(down < k) & (columns < n), other=0.0)
        total = tl.dot(x, y, total)
    tl.store(c + rows * stride_cm + columns, total.to(tl.bfloat16), mask=(rows < m) & (columns < n))


def bmm(a, b, *, wide, flat):
    (batch, m, k), n = a.shape, b.shape[2]
    c = torch.empty((batch, m, n), dtype=a.dtype, device=a.device)
    tiles = triton.cdiv(m, TILE) * triton.cdiv(n, TILE)
    strides = (stride for x in (a, b, c) for stride in x.stride()[:2])
    bmm_kernel[(batch * tiles,) if flat else (batch, tiles)](a, b, c, m, n, k, *strides, TILE, wide, flat)
    return c


@gemmfuzz.target(**DOMAIN, packed=True)
def correct(a, b):
    return bmm(a, b, wide=True, flat=True)


@gemmfuzz.target(**DOMAIN, packed=True)
def narrow(a, b):
    return bmm(a, b, wide=False, flat=True)


@gemmfuzz.target(**DOMAIN)
def narrow_with_strides(a, b):
    return bmm(a, b, wide=False, flat=True)


@gemmfuzz.target(**DOMAIN, packed=True)
def tall_grid(a, b):
    return bmm(a, b, wide=True, flat=False)
