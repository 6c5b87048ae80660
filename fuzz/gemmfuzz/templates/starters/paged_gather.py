"""A paged gather in Triton for gemmfuzz. Put your own kernel in its place, and run: gemmfuzz run paged_gather.py"""

import triton
import triton.language as tl

import gemmfuzz


@triton.jit
def gather_kernel(cache, table, out, slots, dim, stride_page, stride_slot, stride_out, BLOCK: tl.constexpr):
    token = tl.program_id(0).to(tl.int64)
    page = tl.load(table + token // slots).to(tl.int64)  # to see a finding, take .to(tl.int64) off
    source = cache + page * stride_page + token % slots * stride_slot
    for first in range(0, dim, BLOCK):
        at = first + tl.arange(0, BLOCK)
        tl.store(out + token * stride_out + at, tl.load(source + at, mask=at < dim), mask=at < dim)


# The values of table pick along pages, in a cache that may be far larger than what is gathered.
@gemmfuzz.target(
    arrays="torch",
    inputs={"cache": "f16[pages, slots, dim]", "table": "i32[blocks]"},
    outputs={"out": "f16[blocks * slots, dim]"},
    indexes={"table": "pages"},
    limits={"blocks": 2**20, "slots": 1024, "dim": 2**16},
    reference=lambda cache, table, dim: cache[table].reshape(-1, dim),
)
def paged_gather(cache, table, out, slots, dim):
    gather_kernel[(len(out),)](cache, table, out, slots, dim, *cache.stride()[:2], out.stride(0), BLOCK=256)
