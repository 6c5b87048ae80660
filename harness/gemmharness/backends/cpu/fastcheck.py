"""The Python half of `fastcheck.c`, which fills and checks a case quickly and leaves describing to NumPy."""

import ctypes
import struct
from collections.abc import Sequence
from functools import cache
from itertools import chain

import numpy as np

from gemmharness.backends import sources
from gemmharness.backends.cpu import build
from gemmharness.backends.cpu.guards import Guarded
from gemmharness.backends.cpu.oracle import HostTrial, strays
from gemmharness.guard import data
from gemmharness.model.call import Case
from gemmharness.model.observation import Observation, gather
from gemmharness.model.tensor import OPERANDS

NOTHING, BAD_ELEMENT, BAD_POISON = range(3)

_JOB, _OPERAND = struct.Struct("8q"), struct.Struct("12q5Q")
_NOTHING_SEEN = Observation()


@cache
def compiled() -> ctypes.CDLL | None:
    return build.library(sources.ON_HOST + sources.source("data.h", "elements.h", "fastcheck.c"))


class FastTrial:
    def __init__(self, library: ctypes.CDLL, case: Case, guarded: Sequence[Guarded]) -> None:
        self._library, self._case, self._guarded = library, case, guarded
        self.bases = [each.base for each in guarded]
        recipe = data.recipe(case)
        blanks = [data.starts_blank(case, x) for x in case.operands]
        sizes = [0 if blank else x.elements * x.dtype.parts for x, blank in zip(case.operands, blanks, strict=True)]
        self._shadows = np.empty(sum(sizes) + 1, np.int8)
        shadow = ctypes.addressof(ctypes.c_char.from_buffer(self._shadows.data))
        extents = [extent for each in guarded for extent in each.extents]
        numbers = (case.alpha * recipe.scale, case.beta, recipe.output_scale, recipe.doubled, "relu" in case.epilogue)
        words = [_JOB.pack(len(guarded), len(extents), *numbers, data.poison(case))]
        for each, blank, size in zip(guarded, blanks, sizes, strict=True):
            words.append(_packed(case, each, blank, shadow))
            shadow += size
        self._job = b"".join(words)
        self._extents = struct.pack(f"{2 * len(extents)}q", *chain.from_iterable(extents))
        library.fill(self._job, self._extents, struct.pack(f"{len(recipe)}q", *recipe))

    def settle(self) -> None:
        """Nothing is queued on the host."""

    def start_checks(self) -> None:
        """Nothing is queued on the host."""

    def check(self) -> int:
        finding: int = self._library.check(self._job, self._extents)
        return finding

    def observe(self) -> Observation:
        finding = self.check()
        if finding == BAD_ELEMENT:
            return HostTrial(self._case, self._guarded, filled=True).observe()
        if finding == BAD_POISON or any(each.padding and each.padding.written() for each in self._guarded):
            return gather((), strays(self._case, self._guarded))
        return _NOTHING_SEEN


def _packed(case: Case, guarded: Guarded, blank: bool, shadow: int) -> bytes:
    x = guarded.operand
    return _OPERAND.pack(
        guarded.base + x.origin, OPERANDS.index(x.name), x.role == "output", blank, x.conjugate, x.dtype.code,
        x.batch, *x.shape, *x.strides, data.blank(case, x.dtype) if blank else 0, *data.weights(x), shadow,
    )  # fmt: skip
