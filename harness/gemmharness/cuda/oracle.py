"""The host's half of the GPU oracle in `device/oracle.cu`."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from gemmharness import data, device
from gemmharness.case import Case
from gemmharness.cuda.gpu import Gpu, by_value
from gemmharness.cuda.guards import Guarded
from gemmharness.observation import BANDS, Mismatch, Observation, Stray, locate
from gemmharness.operand import Operand

_JOB = struct.Struct("9q2Q" + "8q" * 3)
_TALLY = np.dtype(
    [(name, np.uint64) for name in ("bad", "first_bad", "unwritten", "wild")]
    + [(name, (np.uint64, BANDS)) for name in ("row_bands", "column_bands")]
    + [(name, np.uint64) for name in ("strays", "first_stray")]
    + [(name, np.float64) for name in ("expected", "actual", "error_squared", "norm_squared")]
)


class Oracle:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        source = device.source("data.h", "elements.h", "oracle.cu")
        self.fill, self.check, self.wipe, self.scan = gpu.compile(source, "fill", "check", "wipe", "scan")
        self.tallies = cupy.empty(3 * _TALLY.itemsize, cupy.uint8)


class GpuTrial:
    def __init__(self, oracle: Oracle, case: Case, guarded: Sequence[Guarded]) -> None:
        self._oracle, self._case, self._guarded = oracle, case, guarded
        self.addresses = [each.base for each in guarded]
        self._elements = max(operand.elements for operand in case.operands)
        words = [*data.recipe(case), case.k, case.alpha, case.beta]
        words += (data.poison(case) * 0x0101010101010101, data.blank(case))
        for op, each in zip(case.operands, guarded, strict=True):
            words += (each.base, op.dtype.code, op.rows, op.columns, op.ld, op.outer, each.start, each.size)
        self._job = by_value(_JOB.pack(*words))
        self._launch(oracle.fill, self._elements)
        oracle.gpu.finish()  # so that a fault from here on is the target's

    def observe(self) -> Observation:
        self._launch(self._oracle.check, self._elements)
        self._launch(self._oracle.wipe, self._elements)
        self._launch(self._oracle.scan, max(each.size for each in self._guarded) // 16)
        tallies = self._oracle.tallies.get().view(_TALLY)
        wrong, changed, strays = None, [], []
        for operand, each, tally in zip(self._case.operands, self._guarded, tallies, strict=True):
            if tally["bad"] and operand.role == "output":
                wrong = _mismatch(operand, tally)
            elif tally["bad"]:
                changed.append(_mismatch(operand, tally))
            if tally["strays"]:
                strays.append(_stray(operand, each, tally))
            elif each.arena:
                each.arena.poison = data.poison(self._case)
        return Observation(wrong, tuple(changed), tuple(strays))

    def _launch(self, kernel: Any, items: int) -> None:
        self._oracle.gpu.launch(kernel, items, len(self._guarded), self._job, self._oracle.tallies)


def _mismatch(operand: Operand, tally: Any) -> Mismatch:
    column, row = divmod(int(tally["first_bad"]), operand.rows)
    return Mismatch(
        operand=operand.name,
        count=int(tally["bad"]),
        total=operand.elements,
        first=(row, column) if operand.outer else (column, row),
        expected=float(tally["expected"]),
        actual=float(tally["actual"]),
        unwritten=int(tally["unwritten"]),
        wild=int(tally["wild"]),
        norm_error=math.sqrt(float(tally["error_squared"]) / (float(tally["norm_squared"]) or 1)),
        row_bands=tuple(tally["row_bands"].tolist()),
        column_bands=tuple(tally["column_bands"].tolist()),
    )


def _stray(operand: Operand, guarded: Guarded, tally: Any) -> Stray:
    offset = guarded.start + int(tally["first_stray"]) - guarded.base
    ring = guarded.arena.ring if guarded.arena else None
    if ring:  # of all the addresses that alias this byte, take the one nearest the base
        offset = (offset + ring // 2) % ring - ring // 2
    return Stray(int(tally["strays"]), locate(operand, offset), ring)
