"""The fence and dense guards on the host."""

from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gemmharness.backends.cpu import memory
from gemmharness.backends.cpu.dirty import DirtyPages
from gemmharness.backends.cpu.memory import PAGE, Extent
from gemmharness.backends.cpu.space import AddressSpace
from gemmharness.guard.admission import DENSE_MARGIN
from gemmharness.guard.host import COLUMN_MARGIN, SINK, fenced_runs
from gemmharness.guard.windows import elements_within, windows
from gemmharness.model import (
    Runs,
    Skipped,
    Stray,
    Tensor,
    between_unmapped_pages,
    locate,
    round_up,
    skew,
)

_WORTH_TRACKING = 4  # extents


class Guarded(NamedTuple):
    """An operand's base, and the writable pages around its elements."""

    operand: Tensor
    base: int
    extents: list[Extent]  # lowest first, and none twice
    padding: DirtyPages | None = None  # if the padding between them is writable too
    live: list[range] | None = None  # the elements within its windows, if it has any

    def poison(self, byte: int) -> None:
        memory.fill(self.extents, byte)

    def strays(self, byte: int) -> Stray | None:
        """Tracked padding held zeros, and a write of zero to it counts as one byte."""
        count, firsts = 0, []
        dirty = [(extent, byte) for extent in memory.not_filled(self.extents, byte)]
        dirty += [(extent, 0) for extent in (self.padding.written() if self.padding else ())]
        for (start, size), held in dirty:
            changed = memory.view(start, np.dtype(np.uint8), (size,), (1,)) != held
            count += max(int(np.count_nonzero(changed)), 1)
            firsts.append(start + int(changed.argmax()))
        return Stray(count, locate(self.operand, min(firsts) - self.base)) if firsts else None


def fence(
    operand: Tensor, side: str | None, space: AddressSpace, *, tracked: bool = False, windowed: bool = False
) -> Guarded:
    """Guard regions round the operand, with memory only under its columns.

    The padding between far-apart columns is read-only zeros, not unmapped, since a target may read it. So every
    fault is a broken contract, with no need to run the case again. If `tracked`, most of it is writable.
    """
    lead, size, past_line = between_unmapped_pages(operand, side, PAGE, operand.dtype.size)
    if windowed:
        return _windowed(operand, space.reserve(size, past_line), lead, size)
    runs = fenced_runs(operand, PAGE)
    if runs is None:
        start = space.writable(size, past_line)
        return Guarded(operand, start + lead, [(start, size)])
    start = space.reserve(size, past_line)
    memory.protect(start, size, memory.READ)
    extents = _under(runs, start + lead, start, start + size)
    if tracked and len(extents) >= _WORTH_TRACKING:
        # The first gap stays read-only, so that a target that writes all its padding faults before memory runs out.
        with suppress(Skipped):  # the system may refuse to promise that much
            memory.protect(extents[1][0], sum(extents[-1]) - extents[1][0], memory.READ_WRITE)
            memory.back(extents[:1])
            memory.populate(extents[1:])
            return Guarded(operand, start + lead, extents, DirtyPages(extents[1:]))
    memory.back(extents)
    return Guarded(operand, start + lead, extents)


def _windowed(operand: Tensor, start: int, lead: int, size: int) -> Guarded:
    pages = windows(operand, lead, size, PAGE)
    between = [(start + low.stop, high.start - low.stop) for low, high in pairwise(pages)]
    if operand.role == "input":
        memory.zeros(between)
    else:
        memory.sink(between, SINK)
    extents = [(start + each.start, len(each)) for each in pages]
    memory.back(extents)
    return Guarded(operand, start + lead, extents, live=elements_within(operand, lead, pages))


def _under(runs: Runs, base: int, low: int, high: int) -> list[Extent]:
    """The pages from `low` to `high` that hold a run or its margins."""
    extents: list[Extent] = []
    before, after = base - COLUMN_MARGIN, base + runs.width + COLUMN_MARGIN + PAGE - 1
    last_start = last_end = 0
    for offset in sorted(runs.starts()):
        start, end = (before + offset) & -PAGE, (after + offset) & -PAGE
        if start <= last_end:
            start = last_start
            extents.pop()
        elif start < low:
            start = low
        last_start, last_end = start, end if end < high else high
        extents.append((start, last_end - start))
    return extents


def dense(operand: Tensor, space: AddressSpace) -> Guarded:
    """A plain allocation with a margin on either side."""
    size = round_up(skew(operand) + operand.span + 2 * DENSE_MARGIN, PAGE)
    start = space.allocate(size)
    return Guarded(operand, start + DENSE_MARGIN + skew(operand), [(start, size)])
