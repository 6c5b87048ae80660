"""The fence and dense guards on the host."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmharness.admission import COLUMN_MARGIN, DENSE_MARGIN, fenced_runs
from gemmharness.cpu import memory
from gemmharness.cpu.memory import PAGE
from gemmharness.errors import Skipped
from gemmharness.observation import Stray, locate
from gemmharness.operand import Operand
from gemmharness.placement import LINE, MOAT, back_from_hole, past_a_line, skew
from gemmharness.units import round_up

_PAGES_AT_ONCE = 1024
_WORD = np.dtype(np.uint64)


@dataclass
class Guarded:
    """An operand's base, within a region of which some or all pages hold poison."""

    operand: Operand
    base: int
    start: int
    size: int
    pages: NDArray[np.int64] | None = None  # the pages that are backed, if not all

    def poison(self, byte: int) -> None:
        region = self._region()
        for pages in self._batches():
            region[pages] = _word(byte)

    def strays(self, byte: int) -> Stray | None:
        region, count, first = self._region(), 0, None
        for pages in self._batches():
            words = region[pages]
            if (words != _word(byte)).any():
                page, within = np.nonzero(words.view(np.uint8) != byte)
                count += len(page)
                if first is None:
                    number = pages.start + page[0] if isinstance(pages, slice) else pages[page[0]]
                    first = locate(self.operand, self.start + int(number) * PAGE + int(within[0]) - self.base)
        return Stray(count, first) if first else None

    def _region(self) -> NDArray[Any]:
        return memory.view(self.start, _WORD, (self.size // PAGE, PAGE // 8), (PAGE // 8, 1))

    def _batches(self) -> Iterator[slice | NDArray[np.int64]]:
        count = self.size // PAGE if self.pages is None else len(self.pages)
        for first in range(0, count, _PAGES_AT_ONCE):
            batch = slice(first, first + _PAGES_AT_ONCE)
            yield batch if self.pages is None else self.pages[batch]


def _word(byte: int) -> np.uint64:
    return np.uint64(byte * 0x0101010101010101)


def fence(operand: Operand, side: str | None, cleanup: ExitStack) -> Guarded:
    """Moats of no access round the operand, with memory only under its columns.

    The padding between far-apart columns is read-only zeros rather than a hole, since a target may read it. So every
    fault is a broken contract, with no need to run the case again.
    """
    low_bits = past_a_line(operand) if side == "line" else skew(operand)
    lead = low_bits % PAGE + (0 if side == "start" else PAGE)
    size = round_up(lead + operand.span + (1 if side == "end" else PAGE), PAGE)
    reserved = size + 2 * MOAT + 2 * LINE
    reservation = memory.reserve(reserved)
    cleanup.callback(memory.release, reservation, reserved)
    start = round_up(reservation + MOAT, LINE) + ((low_bits - lead) % LINE if side == "line" else 0)
    if side == "end":
        lead = size - back_from_hole(operand, operand.dtype.size)
    guarded = Guarded(operand, start + lead, start, size)
    runs = fenced_runs(operand, PAGE)
    if runs is None:
        memory.protect(start, size, memory.READ_WRITE)
        return guarded

    memory.protect(start, size, memory.READ)
    starts = lead + np.array(runs.starts(), np.int64)
    first = np.maximum(starts - COLUMN_MARGIN, 0) // PAGE
    counts = np.minimum(starts + runs.width + COLUMN_MARGIN - 1, size - 1) // PAGE + 1 - first
    for page, count in zip(first.tolist(), counts.tolist(), strict=True):
        memory.protect(start + page * PAGE, count * PAGE, memory.READ_WRITE)
    guarded.pages = np.unique(np.repeat(first - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum()))
    return guarded


def dense(operand: Operand, cleanup: ExitStack) -> Guarded:
    """A plain allocation with a margin on either side."""
    size = round_up(skew(operand) + operand.span + 2 * DENSE_MARGIN, PAGE)
    try:
        block = np.empty(size + PAGE, np.uint8)
    except MemoryError as error:
        raise Skipped(str(error)) from error
    cleanup.enter_context(memoryview(block.data))  # keeps the block alive
    start = round_up(block.ctypes.data, PAGE)
    return Guarded(operand, start + DENSE_MARGIN + skew(operand), start, size)
