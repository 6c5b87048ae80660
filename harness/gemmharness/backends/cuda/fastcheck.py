"""The host's half of `batch.cu`: many cases queued on the GPU, and one wait and one scan for them all."""

import itertools
import struct
from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from gemmharness.backends.cuda.arena import Arena
from gemmharness.backends.cuda.guards import Guards
from gemmharness.backends.cuda.job import DeviceJob
from gemmharness.backends.cuda.oracle import Oracle
from gemmharness.guard import data
from gemmharness.model import Call
from gemmharness.process.status import MAX_BATCH

_RING = struct.Struct("2qQq")
_FLAG = np.dtype(np.int64)


class GpuFastCheck:
    def __init__(self, oracle: Oracle, guards: Guards, marker: int) -> None:
        self._oracle, self._gpu, self._guards, self._marker = oracle, oracle.gpu, guards, marker
        self._flags = self._gpu.allocate((MAX_BATCH + 1) * _FLAG.itemsize)  # one for each case, and one for the poison
        self._dirty = self._flags + MAX_BATCH * _FLAG.itemsize
        self._gpu.fill(self._flags, (MAX_BATCH + 1) * _FLAG.itemsize, 0)
        self._rounds = itertools.count(MAX_BATCH, MAX_BATCH)
        self._used: set[Arena] = set()
        self._unscanned: dict[Arena, int] = {}  # with an address at which each is mapped
        self._last: tuple[Call, int, DeviceJob, list[int]] | None = None  # with its poison and its bases
        self._packed = b""
        guards.before_loss = self._scan

    def enter(self, index: int, case: Call, allowance: int) -> Sequence[int]:
        poison, last = data.poison(case), self._last
        if not last or last[1] != poison or not case.same_call(last[0]):
            self._last = None
            guarded = self._guards.place(case, allowance, ExitStack())
            self._unscanned |= {each.arena: each.start for each in guarded if each.arena}
            last = self._last = (case, poison, self._oracle.job(case, guarded), [each.base for each in guarded])
        job, wrong = last[2], self._flags + index * _FLAG.itemsize
        self._packed = job.packed(case, (self._marker, next(self._rounds) + index, wrong, self._dirty))
        if job.shared:
            self._gpu.launch(self._oracle.before_shared, job.items, job.rows, self._packed)
        self._gpu.launch(self._oracle.enter, job.items, job.rows, self._packed)
        return last[3]

    def leave(self) -> None:
        assert self._last
        job = self._last[2]
        self._gpu.launch(self._oracle.leave, job.items, job.rows, self._packed)
        if job.shared:
            self._gpu.launch(self._oracle.after_shared, job.items, job.rows, self._packed)

    def settle(self) -> None:
        self._gpu.finish()

    def finish(self) -> tuple[set[int], bool]:
        for arena in list(self._unscanned):
            self._scan(arena)
        self._gpu.wait_for_target()
        flags = self._gpu.read(self._flags, MAX_BATCH + 1, _FLAG)
        if flags.any():
            self._gpu.fill(self._flags, flags.nbytes, 0)
        for arena in self._used if flags[-1] else ():
            arena.poison = None
        self._used.clear()
        self._last = None
        return set(np.flatnonzero(flags[:-1]).tolist()), bool(flags[-1])

    def _scan(self, arena: Arena) -> None:
        if arena in self._unscanned:
            assert arena.poison is not None
            ring = _RING.pack(self._unscanned.pop(arena), arena.ring, data.poison_word(arena.poison), self._dirty)
            self._gpu.launch(self._oracle.sweep, arena.ring // 16, 1, ring)
            self._used.add(arena)
