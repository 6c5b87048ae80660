"""A page that a worker shares with its parent, so that a death is blamed on the target only if it was running."""

import mmap
import os
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

_SINCE = struct.Struct("d")
_CRASH = struct.Struct("qQq")
_CRASH_AT = _SINCE.size
_BASES_AT = _CRASH_AT + _CRASH.size
_ACCESSES = (None, "read", "write")


class Crash(NamedTuple):
    signal: int
    address: int  # 0 if unknown
    access: str | None


class Status:
    def __init__(self, descriptor: int) -> None:
        os.ftruncate(descriptor, mmap.PAGESIZE)
        self._page = mmap.mmap(descriptor, mmap.PAGESIZE)

    @contextmanager
    def target_running(self, addresses: Sequence[int] = ()) -> Iterator[None]:
        struct.pack_into(f"{len(addresses)}Q", self._page, _BASES_AT, *addresses)
        _SINCE.pack_into(self._page, 0, time.monotonic())
        try:
            yield
        finally:
            _SINCE.pack_into(self._page, 0, 0)

    def seconds_in_target(self) -> float | None:
        """None while the harness's own code runs."""
        since: float = _SINCE.unpack_from(self._page)[0]
        return time.monotonic() - since if since else None

    def addresses(self, count: int) -> tuple[int, ...]:
        return struct.unpack_from(f"{count}Q", self._page, _BASES_AT)

    def record_crash(self, signal: int, address: int, access: str | None) -> None:
        _CRASH.pack_into(self._page, _CRASH_AT, signal, address, _ACCESSES.index(access))

    def crash(self) -> Crash | None:
        signal, address, access = _CRASH.unpack_from(self._page, _CRASH_AT)
        return Crash(signal, address, _ACCESSES[access % len(_ACCESSES)]) if signal else None
