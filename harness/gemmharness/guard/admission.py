"""Choosing a case's placement, and deciding before any allocation whether it fits."""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

from gemmharness.guard.data import POSITION
from gemmharness.guard.windows import elements_held, is_long
from gemmharness.model import (
    GIB,
    GUARDS,
    INPUT_SCALES,
    KEPT_ALIGNMENT,
    MIB,
    TIB,
    BadInput,
    Call,
    CannotTest,
    Device,
    Makes,
    Placement,
    Skipped,
    Slot,
    Tensor,
    back_from_end,
    past_a_line,
    round_up,
    show_bytes,
)

DENSE_MARGIN = MIB
MAX_SECONDS = 600

_MAX_STRIDE = 1 << 58  # elements; in bytes it must fit 63 bits, even where it is never taken
_TWIN_SECONDS, _TWIN_NUMBER_SECONDS = 5e-4, 1.5e-8  # on the host, whatever the device
_SIDES = ("end", "start", "end", None)
_PLAIN = {guard: Placement(guard) for guard in GUARDS}

_ACROSS_A_LINE = (Slot.A, Slot.B, Slot.D, Slot.A, Slot.B, Slot.C)  # D is the output. The seed may also pick an extra:
_EXTRAS = (Slot.WORKSPACE, Slot.BIAS, Slot.WORKSPACE, Slot.AUX, Slot.WORKSPACE, Slot.SCALES, Slot.BIAS, Slot.AUX)
_SCALED_EXTRAS = (  # a call with scales for rows or blocks has no aux, so they take its turns
    Slot.WORKSPACE, Slot.BIAS, Slot.WORKSPACE, Slot.SCALE_A, Slot.WORKSPACE, Slot.SCALES, Slot.BIAS, Slot.SCALE_B,
)  # fmt: skip
_NO_VIRTUAL_MEMORY = "this GPU has too little virtual memory for the fold and fence guards"


class Work(NamedTuple):
    """What a run's time depends on, whatever the device."""

    numbers: int  # that are filled and checked
    sums: int  # that the target works out
    terms: int  # in each
    idle: float  # seconds for which a library may still loop over the other sizes of an empty output, or twins take

    @classmethod
    def of(cls, case: Call) -> "Work":
        numbers = outputs = 0
        for x in case.tensors:
            numbers += elements_held(case, x) * x.dtype.parts if x.role != "scratch" else 0
            outputs += x.role == "output"
        sums = case.output.elements * case.output.dtype.parts**2 * outputs
        idle = 0 if sums else 2e-9 * math.prod(max(size, 1) for size in case.sizes.values())
        twins = 0 if case.is_exact else _TWIN_SECONDS + _TWIN_NUMBER_SECONDS * min(numbers, 1 << 22)
        return cls(numbers, sums, case.terms, idle + twins)


@dataclass(frozen=True)
class Admission(ABC):
    """Each kind of device has its own."""

    device: ClassVar[Device]
    _slow_from: ClassVar[float] = math.inf  # bytes of one tensor
    guard: str  # one of GUARDS, or "auto"
    memory: int  # for all workers together
    page: int
    max_span: int  # of a tensor under `fold` or `fence`; 0 where there is only `dense`
    makes: Makes = "nothing"
    alignment: int = 1  # the bytes that a user has declared, which no placement may undo

    def __post_init__(self) -> None:
        if self.guard == "fold" and self.device.is_host:
            raise BadInput("the fold guard needs a GPU target; use --guard fence or dense")
        if self.guard in ("fold", "fence") and not self.max_span:
            raise CannotTest(f"{_NO_VIRTUAL_MEMORY}; use --guard dense")
        if self.memory < self.least:
            raise CannotTest(
                f"{show_bytes(self.memory)} of memory is too little: each worker needs {show_bytes(self.least)}; "
                "raise --memory"
            )

    @classmethod
    @abstractmethod
    def default_memory(cls, free: int) -> int:
        """`free` is what a worker sees, and so lacks that worker's own."""

    @staticmethod
    @abstractmethod
    def estimate(case: Call) -> float:
        """Roughly the seconds that one run takes to check. It depends on no clock, so campaigns can be repeated."""

    @property
    def least(self) -> int:
        """The memory without which a worker can check nothing."""
        return self.device.worker_memory + self._least_allowance

    @cached_property
    def spares(self) -> int:
        """How many workers wait warm."""
        return min(self.device.spares, self.memory // (4 * self.device.worker_memory))

    @cached_property
    def allowance(self) -> int:
        """The memory for one case's tensors."""
        return self.memory - (1 + self.spares) * self.device.worker_memory

    @cached_property
    def plainest(self) -> Placement:
        """The placement with no edge against unmapped memory."""
        usual = self.device.guard if self.max_span else "dense"
        return _PLAIN[usual if self.guard == "auto" else self.guard]

    def could_fold(self, case: Call) -> bool:
        """Whether a placed case is under a fence, where a fold, which has no unmapped pages, would do."""
        return self.plainest.guard == "fold" and case.placement is not None and case.placement.guard == "fence"

    def admit(self, case: Call) -> Call:
        """The case with the placement it will run under. Raises Skipped if there is none."""
        placement = self._placement(case)
        if placement.windows and not any(map(is_long, case.tensors)):
            placement = replace(placement, windows=False)
        placed = case if placement == case.placement else case.placed(placement)
        try:
            return self.check(placed)
        except Skipped:
            if self.guard != "auto" or placement.guard == "dense" or placement.windows:
                raise
            dense = case.placed(Placement("dense"))
            if self.memory_needed(dense) > self.allowance:
                raise
            return self.check(dense)

    def windowed(self, case: Call) -> Call:
        """With windows, if it has a long tensor and the guard allows them."""
        if self.plainest.guard == "dense" or not any(map(is_long, case.tensors)):
            return case
        placement = self._placement(case)
        return case.placed(replace(self.plainest if placement.guard == "dense" else placement, windows=True))

    def spared(self, case: Call) -> Call:
        """With windows, if it would not fit or would be slow to check in full.

        That is only for cases of our own making. A user's own case is checked in full, or not at all.
        """
        if not (long := [x.span for x in case.tensors if is_long(x)]):
            return case
        with suppress(Skipped):
            if self.admit(case) and max(long) < self._slow_from:
                return case
        return self.windowed(case)

    def least_memory(self, case: Call) -> int | None:
        """The whole gigabytes with which it is admitted, if any will do."""
        for memory in range(round_up(self.memory + 1, GIB), TIB, GIB):
            with suppress(Skipped):
                replace(self, memory=memory).admit(case)
                return memory
        return None

    def check(self, case: Call) -> Call:
        """The case itself, if it fits under its own placement."""
        if max([abs(dim.stride) for x in case.tensors for dim in x.dims]) > _MAX_STRIDE:
            raise Skipped("has a stride that is longer than any address space")
        if self.alignment > 1 and (placement := case.placement):
            for x in (x for x in case.tensors if not self._stays_aligned(x, placement.side(x))):
                raise Skipped(f"its placement would not keep {x.title} aligned to {self.alignment} bytes")
        if (needed := self.memory_needed(case)) > self.allowance:
            raise Skipped(
                f"needs {show_bytes(needed)}, and this worker's {show_bytes(self.memory)} of --memory "
                f"leaves {show_bytes(self.allowance)} for a case"
            )
        if (seconds := case.repeats * self.estimate(case)) > MAX_SECONDS:
            raise Skipped(f"would take about {seconds:,.0f} s to check, and the limit is {MAX_SECONDS} s")
        return case

    def left_for(self, case: Call) -> int:
        """The memory for its guards."""
        return self.allowance - self.copies(case)

    def memory_needed(self, case: Call) -> int:
        if is_dense(case):
            return case.span + 2 * DENSE_MARGIN * len(case.tensors) + self.copies(case)
        if not self.max_span:
            raise Skipped(_NO_VIRTUAL_MEMORY)
        return self._guarded(case) + self.copies(case)

    @abstractmethod
    def copies(self, case: Call) -> int:
        """The memory that a case takes outside its guards."""

    @property
    @abstractmethod
    def _least_allowance(self) -> int: ...

    @abstractmethod
    def _guarded(self, case: Call) -> int:
        """The memory that it takes under a fold or a fence. Raises Skipped."""

    def _placement(self, case: Call) -> Placement:
        """The stored one, or else one picked by the seed's bits. A tensor's side does not depend on the others."""
        stored, seed = case.placement, case.seed
        if not self.max_span:
            return self.plainest
        if stored and self.guard in ("auto", stored.guard):
            return replace(stored, guard="fence") if stored.guard == "fold" and self.device.is_host else stored
        guard = self.plainest.guard
        if self.guard == "auto" and seed >> 7 & 7 == 7:
            guard = "fence"  # a share of GPU cases, to see reads whose value is not used
        # A, B and C have bits of their own. The later bits are taken, so the other slots get a hash of them all.
        stirred = seed * POSITION[1] >> 48 & 0xFFFF
        bits = seed >> 1 & 0x3F | stirred << 6 | (seed * POSITION[2] >> 20 & 0xFFFFFFFF) << 22
        if guard != "fence" and seed >> 10 & 7 != 7:
            return _PLAIN[guard]
        sides = {x.slot: _SIDES[bits >> 2 * x.slot & 3] for x in case.tensors if guard == "fence"}
        if guard != "dense" and seed >> 10 & 7 == 7:
            extras = _SCALED_EXTRAS if any(x.slot in INPUT_SCALES for x in case.tensors) else _EXTRAS
            slot = (*_ACROSS_A_LINE, *[extras[stirred >> 13]] * 2)[seed >> 13 & 7]
            own = case.output.slot if slot == Slot.D else slot
            sides[own if case.is_exact else case.tensors[stirred % len(case.tensors)].slot] = "line"
        chosen = ((x, sides.get(x.slot)) for x in case.tensors)
        return Placement(guard, tuple((x.name, side) for x, side in chosen if side and self._stays_aligned(x, side)))

    def _stays_aligned(self, x: Tensor, side: str | None) -> bool:
        if self.alignment == 1 or side not in ("end", "line"):
            return True
        kept = x.dtype.size if self.device.is_host else KEPT_ALIGNMENT
        return not (past_a_line(x) if side == "line" else back_from_end(x, kept)) % self.alignment


def is_dense(case: Call) -> bool:
    return case.placement is not None and case.placement.guard == "dense"
