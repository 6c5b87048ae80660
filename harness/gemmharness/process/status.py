"""A page that a worker shares with its parent, so that a death is blamed on the right case, and on the target only if
it was running."""

import ctypes
import mmap
import operator
import os
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import NamedTuple

from gemmharness.model import Site, Stage

MAX_BATCH = 1024

_WORD = struct.Struct("q")
_CALL = struct.Struct("dq")  # since when the target runs, and the case's place in its batch
_CRASH = struct.Struct("qQq")
_CRASH_AT = _CALL.size
MARKER_AT = 128  # a GPU runs behind the host, and writes here which case it is on: see `on_device`
_EXCUSE, _EXCUSE_AT = struct.Struct("d"), 192
_BASES_AT = 256
_MARKS_AT = 1024
_SITE_AT = _MARKS_AT + MAX_BATCH
_SITE = struct.Struct("Qq1000s1000s")
_SPENT, _SPENT_AT = struct.Struct("3d"), _SITE_AT + _SITE.size
_SPENT_ON: tuple[Stage, ...] = ("probe", "run", "check")
_ACCESSES = (None, "read", "write")


class Mark(IntEnum):
    """What is known of a case in a batch, should the worker not live to tell."""

    NONE = 0
    PASSED = 1
    FAILED = 2


class Crash(NamedTuple):
    signal: int
    address: int  # 0 if unknown
    access: str | None


class Status:
    def __init__(self, descriptor: int) -> None:
        os.ftruncate(descriptor, mmap.PAGESIZE)
        self._page = mmap.mmap(descriptor, mmap.PAGESIZE)
        self._index = 0
        self._entered = self._running = 0.0  # when the target was last called; its seconds in this request

    @property
    def address(self) -> int:
        return ctypes.addressof(ctypes.c_char.from_buffer(self._page))

    def clear(self) -> None:
        """Before each request."""
        self._page[:_SPENT_AT] = bytes(_SPENT_AT)

    def spent(self) -> dict[Stage, float]:
        """On all the requests that have been answered."""
        return dict(zip(_SPENT_ON, _SPENT.unpack_from(self._page, _SPENT_AT), strict=True))

    @contextmanager
    def answering(self, *, is_a_survey: bool) -> Iterator[None]:
        started, self._running = time.monotonic(), 0
        yield
        whole = time.monotonic() - started
        parts = (whole, 0, 0) if is_a_survey else (0, self._running, whole - self._running)
        _SPENT.pack_into(self._page, _SPENT_AT, *map(operator.add, self.spent().values(), parts))

    @contextmanager
    def awaiting_the_device(self) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._running += time.monotonic() - started

    def take_up(self, index: int) -> None:
        self._index += index - self._index % MAX_BATCH
        self.leave_target()

    def enter_target(self, addresses: Sequence[int] = ()) -> None:
        if addresses:
            struct.pack_into(f"{len(addresses)}Q", self._page, _BASES_AT, *addresses)
        self._entered = time.monotonic()
        _CALL.pack_into(self._page, 0, self._entered, self._index)

    def leave_target(self) -> None:
        if self._entered:
            self._entered, self._running = 0, self._running + time.monotonic() - self._entered
        self._index += MAX_BATCH  # so that the parent sees progress between repeats
        _CALL.pack_into(self._page, 0, 0, self._index)

    @contextmanager
    def target_running(self, addresses: Sequence[int] = ()) -> Iterator[None]:
        self.enter_target(addresses)
        try:
            yield
        finally:
            self.leave_target()

    def in_hand(self) -> tuple[float, int]:
        """Since when the target has been running, or 0 while the harness's own code is; and on which case."""
        since, index = _CALL.unpack_from(self._page)
        return since, index % MAX_BATCH

    def excuse(self, until: float) -> None:
        """The target's time counts from then, if it started earlier."""
        _EXCUSE.pack_into(self._page, _EXCUSE_AT, until)

    def excused_until(self) -> float:
        until: float = _EXCUSE.unpack_from(self._page, _EXCUSE_AT)[0]
        return until

    def progress(self) -> bytes:
        """Changes whenever the worker or its GPU moves on."""
        return self._page[:_BASES_AT]

    def on_device(self) -> int:
        """A number that is new for each launch, and modulo MAX_BATCH is its case. Negative once the call is over."""
        ticket: int = _WORD.unpack_from(self._page, MARKER_AT)[0]
        return ticket

    def addresses(self, count: int) -> tuple[int, ...]:
        return struct.unpack_from(f"{count}Q", self._page, _BASES_AT)

    def record(self, index: int, mark: Mark) -> None:
        self._page[_MARKS_AT + index] = mark

    def marks(self, count: int) -> bytes:
        return self._page[_MARKS_AT : _MARKS_AT + count]

    def record_crash(self, signal: int, address: int, access: str | None) -> None:
        _CRASH.pack_into(self._page, _CRASH_AT, signal, address, _ACCESSES.index(access))

    def record_site(self, site: Site) -> None:
        _SITE.pack_into(self._page, _SITE_AT, site.offset, site.line, *map(os.fsencode, (site.library, site.file)))

    def site(self) -> Site | None:
        offset, line, *paths = _SITE.unpack_from(self._page, _SITE_AT)
        library, file = (os.fsdecode(each.rstrip(b"\0")) for each in paths)
        return Site(library, "", offset, file, line) if library or file else None

    def crash(self) -> Crash | None:
        signal, address, access = _CRASH.unpack_from(self._page, _CRASH_AT)
        return Crash(signal, address, _ACCESSES[access % len(_ACCESSES)]) if signal else None
