"""The fold, fence and dense guards on the GPU."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from cuda.bindings import driver

from gemmharness.backends.cuda import windowed
from gemmharness.backends.cuda.addresses import WIDEST, widest_range
from gemmharness.backends.cuda.arena import Arena, granule
from gemmharness.backends.cuda.gpu import Gpu
from gemmharness.guard import data
from gemmharness.guard.admission import DENSE_MARGIN
from gemmharness.guard.gpu import folded, in_own_mappings
from gemmharness.guard.rings import Ring, rings_for
from gemmharness.model import (
    KEPT_ALIGNMENT,
    MIB,
    PAGE_ALIGNMENT,
    Call,
    Skipped,
    Stray,
    Tensor,
    back_from_end,
    locate,
    past_a_line,
    round_up,
    skew,
)


class Placed(NamedTuple):
    """An operand's base, and the bytes that must be all poison once its elements are wiped."""

    base: int
    start: int
    size: int
    arena: Arena | None
    periodic: bool = False
    windows: windowed.Windows | None = None

    def stray(self, operand: Tensor, count: int, first: int) -> Stray:
        """`first` counts from `start`."""
        offset = (windowed.nth(self.windows.pages, first) if self.windows else self.start + first) - self.base
        ring = self.arena.ring if self.arena else None
        if ring:  # of all the addresses that alias this byte, take the one nearest the operand's first ring of bytes
            middle = operand.span // 2 if operand.span < ring else 0
            offset = (offset - middle + ring // 2) % ring - ring // 2 + middle
        return Stray(count, locate(operand, offset), ring)


def misalignment(operand: Tensor, side: str | None) -> int:
    """The base's distance from a page boundary."""
    if side == "end":
        return -back_from_end(operand, KEPT_ALIGNMENT) % PAGE_ALIGNMENT
    return past_a_line(operand) % PAGE_ALIGNMENT if side == "line" else skew(operand)


def _turns(operands: Sequence[Tensor], rings: Sequence[Ring]) -> dict[int, tuple[int, Ring]]:
    """By slot, which of the rings of its size each takes, the longest first.

    The driver takes about 0.6 s to map a terabyte, and stalls every process meanwhile. This way few rings are large,
    and few are mapped far.
    """
    turns: dict[int, tuple[int, Ring]] = {}
    sizes: list[int] = []
    for x, ring in sorted(zip(operands, rings, strict=True), key=lambda each: -each[0].span):
        turns[x.slot] = sizes.count(ring.size), ring
        sizes.append(ring.size)
    return turns


class Guards:
    """A fence is a fold with one edge of the operand against unmapped memory.

    So it makes no mapping call per case, and leaves no unmapped page inside the operand, where a read would be legal.
    """

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self.range = widest_range()
        self.granule = granule() if self.range else 2 * MIB
        self._arenas: dict[tuple[int, int], Arena] = {}  # by turn and ring size
        self._held = 0  # bytes in all of them
        self._allowance = 0  # for rings, beside the last case's other memory
        self.before_loss: Callable[[Arena], None] = lambda _: None  # of what a ring holds: a batch must scan it first

    @property
    def spare(self) -> int:
        return max(self._allowance - self._held, 0)

    def place(self, case: Call, allowance: int, cleanup: ExitStack) -> list[Placed]:
        assert case.placement
        poison = data.poison(case)
        if case.placement.guard == "dense":
            sizes = [round_up(skew(operand) + operand.span + 2 * DENSE_MARGIN, 16) for operand in case.tensors]
            self._allowance = allowance - sum(sizes)
            self._make_room(self._allowance, keep=[])
            return [self._dense(op, size, poison, cleanup) for op, size in zip(case.tensors, sizes, strict=True)]
        self._allowance = allowance = allowance - in_own_mappings(case, self.granule)
        if allowance < 0:
            raise Skipped("its windows take more memory than --memory allows")
        ringed = folded(case)
        turns = _turns(ringed, rings_for(ringed, self.granule, allowance))
        keep = [(turn, ring.size) for turn, ring in turns.values()]
        self._make_room(allowance - sum(size for _, size in keep), keep)
        side = case.placement.side
        return [
            self._fold(x, *turns[x.slot], side(x), poison)
            if x.slot in turns
            else self._windowed(x, side(x), poison, cleanup)
            for x in case.tensors
        ]

    def _arena(self, turn: int, ring: int) -> Arena:
        assert self.range
        if (turn, ring) not in self._arenas:
            self._arenas[turn, ring] = Arena(ring, self.range)
            self._held += ring
        return self._arenas[turn, ring]

    def _make_room(self, spare: int, keep: list[tuple[int, int]]) -> None:
        """Closes idle rings, largest first, while they take too much memory or too many addresses."""
        if not self.range or (self._held <= spare and self.range == WIDEST):
            return
        idle = sorted((key for key in self._arenas if key not in keep), key=lambda key: key[1])
        while idle and (sum(x for _, x in idle) > spare or not self.range.has_room_for(x for _, x in (*keep, *idle))):
            arena = self._arenas.pop(idle.pop())
            self.before_loss(arena)
            self._gpu.finish()
            arena.close()
            self._held -= arena.ring

    def _fold(self, operand: Tensor, turn: int, ring: Ring, side: str | None, poison: int) -> Placed:
        arena = self._arena(turn, ring.size)
        if side == "end":
            base = arena.end - back_from_end(operand, KEPT_ALIGNMENT)
            arena.map_down_to(base - self.granule)
            start = arena.end - arena.ring
        else:
            low_bits = past_a_line(operand) if side == "line" else skew(operand)
            base = arena.start + (0 if side == "start" else arena.guard_region) + low_bits
            arena.map_up_to(base + operand.span + arena.guard_region)
            start = arena.start
        if arena.poison != poison:
            self.before_loss(arena)
            self._gpu.fill(start, arena.ring, poison)
            arena.poison = poison
        return Placed(base, start, arena.ring, arena, ring.periodic)

    def _windowed(self, operand: Tensor, side: str | None, poison: int, cleanup: ExitStack) -> Placed:
        assert self.range
        placed = windowed.place(self._gpu, operand, side, self.granule, self.range.guard_region, cleanup)
        self._gpu.fill(placed.scanned.start, len(placed.scanned), poison)
        return Placed(placed.base, placed.scanned.start, len(placed.scanned), None, windows=placed)

    def _dense(self, operand: Tensor, size: int, poison: int, cleanup: ExitStack) -> Placed:
        start = self._gpu.allocate(size)
        cleanup.callback(driver.cuMemFree, start)  # unchecked: after a fault it cannot succeed
        self._gpu.fill(start, size, poison)
        return Placed(start + DENSE_MARGIN + skew(operand), start, size, None)
