"""A long tensor on the GPU, with memory only under its windows."""

from contextlib import ExitStack
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import driver

from gemmharness.backends.cuda.arena import allow, create
from gemmharness.backends.cuda.gpu import Gpu, call
from gemmharness.guard.gpu import SINKS
from gemmharness.guard.windows import elements_within, windows
from gemmharness.model import (
    KEPT_ALIGNMENT,
    LINE,
    Tensor,
    between_unmapped_pages,
    round_up,
)


class Windows(NamedTuple):
    """They are mapped twice: where the target sees them, and side by side, where the oracle scans them."""

    base: int
    pages: list[range]  # the target's addresses
    scanned: range
    live: list[range]  # the elements in them
    table: int  # the address of those ranges on the GPU


def nth(ranges: list[range], index: int) -> int:
    return next(
        each[index - end] for each, end in zip(ranges, accumulate(map(len, ranges)), strict=True) if index < end
    )


def place(gpu: Gpu, x: Tensor, side: str | None, granule: int, guard_region: int, cleanup: ExitStack) -> Windows:
    """Between unmapped guard regions. The calls that undo it are unchecked: after a fault they cannot succeed."""
    lead, size, past_line = between_unmapped_pages(x, side, granule, KEPT_ALIGNMENT)
    offsets = windows(x, lead, size, granule)
    held = sum(map(len, offsets))
    ours = held + sum(SINKS) * granule
    reserved = ours + size + 2 * guard_region + 2 * LINE
    reservation = int(call(driver.cuMemAddressReserve, reserved, 0, 0, 0))
    cleanup.callback(driver.cuMemAddressFree, reservation, reserved)
    start = round_up(reservation + ours + guard_region, LINE) + past_line
    pages = [range(start + each.start, start + each.stop) for each in offsets]

    def map_at(address: int, length: int, memory: Any) -> None:
        call(driver.cuMemMap, address, length, 0, memory, 0)
        cleanup.callback(driver.cuMemUnmap, address, length)

    sizes = [*map(len, pages), *(granules * granule for granules in SINKS)]
    memories = []
    for offset, length in zip(accumulate(sizes, initial=0), sizes, strict=False):
        memories.append(create(length))
        cleanup.callback(driver.cuMemRelease, memories[-1])
        map_at(reservation + offset, length, memories[-1])
    allow(reservation, ours)
    gpu.fill(reservation + held, ours - held, 0)
    for each, memory in zip(pages, memories, strict=False):
        map_at(each.start, len(each), memory)
        allow(each.start, len(each))
    for low, high in pairwise(pages):
        at = low.stop
        for length, sink in list(zip(sizes, memories, strict=True))[len(pages) :]:
            while at + length <= high.start:
                map_at(at, length, sink)
                at += length
        allow(low.stop, high.start - low.stop, writing=x.role != "input")

    live = elements_within(x, lead, offsets)
    numbers = np.array([*(end for each in live for end in (each.start, each.stop)), -1], np.int64)
    table = gpu.allocate(numbers.nbytes)
    cleanup.callback(driver.cuMemFree, table)
    gpu.upload([(table, numbers.ctypes.data, numbers.nbytes)])
    cleanup.callback(driver.cuCtxSynchronize)  # nothing may be unmapped under work that is still queued
    return Windows(start + lead, pages, range(reservation, reservation + held), live, table)
