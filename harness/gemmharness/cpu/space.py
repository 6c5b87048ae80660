"""The address space of the case in hand, and the little of it that is kept for the next."""

import numpy as np
from numpy.typing import NDArray

from gemmharness.cpu import memory
from gemmharness.cpu.memory import PAGE, Extent
from gemmharness.errors import Skipped
from gemmharness.placement import LINE, MOAT
from gemmharness.units import MIB, round_up

_WINDOWS = 4
_WINDOW_SIZE = 2 * MIB  # together they must fit in an idle worker's memory


def _moated(size: int) -> tuple[int, Extent]:
    """A line with a moat below it and another from `size` bytes above it, and the reservation that holds them."""
    reserved = size + 2 * MOAT + LINE
    reservation = memory.reserve(reserved)
    return round_up(reservation + MOAT, LINE), (reservation, reserved)


class _Window:
    """Pages between moats, of which only the first can be reached. The rest keep their memory, to save page faults."""

    def __init__(self) -> None:
        self.start, _ = _moated(_WINDOW_SIZE)
        self._size = 0

    def resize(self, size: int) -> None:
        if size > self._size:
            memory.protect(self.start + self._size, size - self._size, memory.READ_WRITE)
        elif size < self._size:
            memory.protect(self.start + size, self._size - size, memory.NO_ACCESS)
        self._size = size


class Space:
    def __init__(self) -> None:
        self._windows: list[_Window] = []
        self._used = 0  # windows
        self._reservations: list[Extent] = []
        self._blocks: list[NDArray[np.uint8]] = []

    def reserve(self, size: int, past_line: int) -> int:
        """The start of a hole between moats, that many bytes above a line."""
        line, reservation = _moated(past_line + size)
        self._reservations.append(reservation)
        return line + past_line

    def writable(self, size: int, past_line: int) -> int:
        """As `reserve`, but with memory, which may hold anything."""
        if past_line or size > _WINDOW_SIZE or self._used == _WINDOWS:
            start = self.reserve(size, past_line)
            memory.back([(start, size)])
            return start
        if self._used == len(self._windows):
            self._windows.append(_Window())
        window = self._windows[self._used]
        window.resize(size)
        self._used += 1
        return window.start

    def allocate(self, size: int) -> int:
        """The start of whole pages from the heap."""
        try:
            self._blocks.append(np.empty(size + PAGE, np.uint8))
        except MemoryError as error:
            raise Skipped(str(error)) from error
        return round_up(self._blocks[-1].ctypes.data, PAGE)

    def shut_unused(self) -> None:
        """Leaves nothing of an earlier case where a stray access would go unseen."""
        for window in self._windows[self._used :]:
            window.resize(0)

    def release(self) -> None:
        """Page tables go with their reservation, so they never pile up."""
        while self._reservations:
            memory.release(*self._reservations.pop())
        self._blocks.clear()
        self._used = 0
