"""Choosing a case's placement, and deciding before any allocation whether it fits."""

from dataclasses import dataclass, replace

from gemmharness.case import Case
from gemmharness.data import MAX_TERMS
from gemmharness.domain import Device
from gemmharness.errors import BadInput, CannotTest, Skipped
from gemmharness.operand import Operand
from gemmharness.placement import Placement
from gemmharness.rings import RING_GRANULES, ring_for
from gemmharness.units import GIB, MIB, TIB, show_bytes

DEFAULT_GUARD = {"cpu": "fence", "cuda": "fold"}
DENSE_MARGIN = MIB
COLUMN_MARGIN = 256  # the least poison on either side of a fenced column
MAX_SPARSE_COLUMNS = 24_000  # each takes two of the 65,530 mappings that Linux allows a process
MAX_HOST_SPAN = 16 * TIB
MAX_SECONDS = 600
WORKER_MEMORY = {"cpu": 48 * MIB, "cuda": 768 * MIB}  # an idle worker's: the interpreter, or the CUDA context


def is_sparse(operand: Operand, page: int) -> bool:
    """Whether a fence on the host leaves whole pages between the operand's columns."""
    return operand.padding * operand.dtype.size > 2 * page + 2 * COLUMN_MARGIN


def estimate_seconds(case: Case, device: Device) -> float:
    """Roughly how long the case takes to run and check. It depends on no clock, so campaigns can be repeated."""
    elements = sum(operand.elements for operand in case.operands)
    products = case.m * case.n * case.k
    dense = case.placement is not None and case.placement.guard == "dense"
    swept = case.span if dense else 0
    if device == "cuda":
        terms = case.m * case.n * min(case.k, MAX_TERMS)
        return 4e-4 + 5e-11 * elements + 5e-12 * terms + 1e-13 * products + 1e-7 * case.k + 2e-12 * swept
    sparse = sum(operand.columns for operand in case.operands if is_sparse(operand, 4096))
    return 5e-4 + 1e-5 * sparse + 2.5e-8 * elements + 1e-9 * products + 1e-9 * swept


@dataclass(frozen=True)
class Admission:
    device: Device
    page: int
    guard: str  # one of GUARDS, or "auto"
    memory: int  # for all workers together

    def __post_init__(self) -> None:
        if self.guard == "fold" and self.device == "cpu":
            raise BadInput("the fold guard needs a GPU target; use --guard fence or dense")
        least = WORKER_MEMORY[self.device] + (16 * MIB if self.device == "cpu" else 3 * RING_GRANULES[0] * self.page)
        if self.memory < least:
            raise CannotTest(
                f"{show_bytes(self.memory)} of memory is too little: one worker needs {show_bytes(least)}; "
                "raise --memory"
            )

    @property
    def spares(self) -> int:
        """How many workers wait warm. A GPU worker takes seconds to start, and shrinking loses several in a row."""
        most = 3 if self.device == "cuda" else 1
        return min(most, self.memory // (4 * WORKER_MEMORY[self.device]))

    @property
    def allowance(self) -> int:
        """The memory for one case's operands. On the host, as much again is left for copies of them."""
        left = self.memory - (1 + self.spares) * WORKER_MEMORY[self.device]
        return left if self.device == "cuda" else left // 2

    @property
    def plainest(self) -> Placement:
        """The placement with no edge against a hole."""
        return Placement(DEFAULT_GUARD[self.device] if self.guard == "auto" else self.guard)

    def admit(self, case: Case) -> Case:
        """The case with the placement it will run under. Raises Skipped if there is none."""
        placement = self._placement(case)
        placed = case if placement == case.placement else replace(case, placement=placement)
        try:
            return self.check(placed)
        except Skipped:
            if self.guard != "auto" or placement.guard == "dense":
                raise
            dense = replace(case, placement=Placement("dense"))
            if self.memory_needed(dense) > self.allowance:
                raise
            return self.check(dense)

    def check(self, case: Case) -> Case:
        """The case itself, if it fits under its own placement."""
        needed = self.memory_needed(case)
        if needed > self.allowance:
            raise Skipped(
                f"needs {show_bytes(needed)}, and --memory {show_bytes(self.memory)} "
                f"leaves {show_bytes(self.allowance)} for a case"
            )
        if (seconds := estimate_seconds(case, self.device)) > MAX_SECONDS:
            raise Skipped(f"would take about {seconds:,.0f} s to check, and the limit is {MAX_SECONDS} s")
        return case

    def memory_needed(self, case: Case) -> int:
        if case.placement and case.placement.guard == "dense":
            return sum(operand.span + 2 * DENSE_MARGIN for operand in case.operands)
        if self.device == "cuda":
            return sum(self._ring(operand) for operand in case.operands)
        if sum(operand.columns for operand in case.operands if is_sparse(operand, self.page)) > MAX_SPARSE_COLUMNS:
            raise Skipped(f"has over {MAX_SPARSE_COLUMNS:,} far-apart columns, more than Linux will map")
        return sum(self._fenced(operand) for operand in case.operands)

    def _placement(self, case: Case) -> Placement:
        stored = case.placement
        if stored and self.guard in ("auto", stored.guard) and (stored.guard, self.device) != ("fold", "cpu"):
            return stored
        guard = self.plainest.guard
        if self.guard == "auto" and case.seed >> 7 & 7 == 7:
            guard = "fence"  # a share of GPU cases, to see reads whose value is not used
        if guard != "fence":
            return Placement(guard)
        sides = (("end", "start", "end", "")[case.seed >> 1 + 2 * index & 3] for index in range(len(case.operands)))
        return Placement(guard, tuple((op.name, side) for op, side in zip(case.operands, sides, strict=True) if side))

    def _ring(self, operand: Operand) -> int:
        ring = ring_for(operand, self.page)
        if ring is None:
            raise Skipped(f"no ring holds {operand.name.upper()}, which spans {show_bytes(operand.span)}")
        return ring

    def _fenced(self, operand: Operand) -> int:
        if operand.span > MAX_HOST_SPAN:
            raise Skipped(f"{operand.name.upper()} spans {show_bytes(operand.span)}, more address space than there is")
        if not is_sparse(operand, self.page):
            return operand.span + 4 * self.page
        # Each column may straddle two more pages and need two page tables of its own.
        return operand.columns * (operand.rows * operand.dtype.size + 4 * self.page)


def default_memory(device: Device, free: int) -> int:
    return free // 2 if device == "cuda" else GIB
