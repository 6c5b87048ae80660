"""Choosing a case's placement, and deciding before any allocation whether it fits."""

from dataclasses import dataclass
from functools import lru_cache

from gemmharness.guard.data import MAX_TERMS, POSITION, recipe, shadow_fits
from gemmharness.guard.rings import RING_GRANULES, least_rings, ring_for
from gemmharness.model.call import Case
from gemmharness.model.domain import Device, Makes
from gemmharness.model.errors import BadInput, CannotTest, Skipped
from gemmharness.model.placement import KEPT_ALIGNMENT, Placement, back_from_end, past_a_line
from gemmharness.model.tensor import OPERANDS, Runs, Tensor
from gemmharness.model.units import GIB, KIB, MIB, TIB, show_bytes

DEFAULT_GUARD = {"cpu": "fence", "cuda": "fold"}
DENSE_MARGIN = MIB
COLUMN_MARGIN = 256  # the least poison on either side of a fenced column
MAX_SPARSE_COLUMNS = 24_000  # each takes two of the 65,530 mappings that Linux allows a process
MAX_HOST_SPAN = 16 * TIB
MAX_SECONDS = 600
SLOWEST_TARGET = {"cpu": 80, "cuda": 20}  # times the estimated work that a target is given on top of the timeout
WORKER_MEMORY = {"cpu": 48 * MIB, "cuda": 768 * MIB}  # an idle worker's: the interpreter, or the CUDA context

_MAX_STRIDE = 1 << 58  # elements; in bytes it must fit 63 bits, even where it is never taken
_REMAP_SECONDS = 0.1  # the largest ring or allocation pushes out other rings, which must then be mapped again
_NO_VIRTUAL_MEMORY = "this GPU has too little virtual memory for the fold and fence guards"
_SIDES = ("end", "start", "end", None)
_ACROSS_A_LINE = ("a", "b", "output", "a", "b", "c", "other", "other")
_OTHERS = ("workspace", "bias", "workspace", "aux", "workspace", "scales", "bias", "aux")


@lru_cache(64)  # admitting and estimating a case ask several times
def fenced_runs(operand: Tensor, page: int) -> Runs | None:
    """The runs that a fence on the host backs with memory, or None if it backs the whole span."""
    gap = 2 * page + 2 * COLUMN_MARGIN
    if (span := operand.span) <= gap:
        return None
    runs = operand.runs(gap)
    return runs if span - runs.width > gap else None


def estimate_seconds(case: Case, device: Device) -> float:
    """Roughly how long one run of the case takes to check. It depends on no clock, so campaigns can be repeated."""
    elements = sum(operand.elements * operand.dtype.parts for operand in case.operands if operand.role != "scratch")
    outputs = case.output.elements * case.output.dtype.parts**2 * (1 + ("aux" in case.epilogue))
    dense = case.placement is not None and case.placement.guard == "dense"
    # A library may still loop over the other sizes of an empty product.
    idle = 0 if outputs else 2e-9 * case.batch * max(case.m, 1) * max(case.n, 1) * max(case.k, 1)
    if device == "cuda":
        rings = (ring_for(operand, 2 * MIB) or 0 for operand in case.operands)
        swept = 3 * case.span if dense else sum(ring if ring > GIB else ring / 8 for ring in rings)  # shared by a batch
        remapped = _REMAP_SECONDS * (swept > 4 * GIB)
        hashed = 0 if shadow_fits(case) else min(case.k, MAX_TERMS)
        work = outputs * (1e-11 * hashed + 2e-12 * case.k) + 2e-8 * case.k
        return 2e-4 + idle + remapped + 5e-11 * elements + work + 6e-13 * swept
    sparse = [fenced_runs(operand, 4 * KIB) for operand in case.operands]
    swept = sum(operand.span for operand, runs in zip(case.operands, sparse, strict=True) if dense or not runs)
    mappings = sum(runs.number for runs in sparse if runs)
    # A product costs the oracle and a tuned BLAS 2e-10 s. The rest of its price is for slower targets.
    return 5e-4 + idle + 2e-5 * mappings + 7e-9 * elements + 5e-10 * outputs * case.k + 7e-10 * swept


@dataclass(frozen=True)
class Admission:
    device: Device
    page: int
    guard: str  # one of GUARDS, or "auto"
    memory: int  # for all workers together
    makes: Makes = "nothing"
    alignment: int = 1  # the bytes that a user has declared, which no placement may undo
    max_span: int = MAX_HOST_SPAN  # of an operand under `fold` or `fence`; 0 where there is only `dense`

    def __post_init__(self) -> None:
        if self.guard == "fold" and self.device == "cpu":
            raise BadInput("the fold guard needs a GPU target; use --guard fence or dense")
        if self.guard in ("fold", "fence") and not self.max_span:
            raise CannotTest(f"{_NO_VIRTUAL_MEMORY}; use --guard dense")
        least = WORKER_MEMORY[self.device] + (16 * MIB if self.device == "cpu" else 3 * RING_GRANULES[0] * self.page)
        if self.memory < least:
            raise CannotTest(
                f"{show_bytes(self.memory)} of memory is too little: each worker needs {show_bytes(least)}; "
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
        """The placement with no edge against unmapped memory."""
        usual = DEFAULT_GUARD[self.device] if self.max_span else "dense"
        return Placement(usual if self.guard == "auto" else self.guard)

    def could_fold(self, case: Case) -> bool:
        """Whether a placed case is under a fence, where a fold, which has no unmapped pages, would do."""
        return self.plainest.guard == "fold" and case.placement is not None and case.placement.guard == "fence"

    def admit(self, case: Case) -> Case:
        """The case with the placement it will run under. Raises Skipped if there is none."""
        placement = self._placement(case)
        placed = case if placement == case.placement else case.placed(placement)
        try:
            return self.check(placed)
        except Skipped:
            if self.guard != "auto" or placement.guard == "dense":
                raise
            dense = case.placed(Placement("dense"))
            if self.memory_needed(dense) > self.allowance:
                raise
            return self.check(dense)

    def check(self, case: Case) -> Case:
        """The case itself, if it fits under its own placement."""
        if any(abs(stride) > _MAX_STRIDE for operand in case.operands for stride in operand.strides):
            raise Skipped("has a stride that is longer than any address space")
        if self.alignment > 1 and (placement := case.placement):
            for operand in (x for x in case.operands if not self._stays_aligned(x, placement.side(x))):
                raise Skipped(f"its placement would not keep {operand.name.upper()} aligned to {self.alignment} bytes")
        needed = self.memory_needed(case)
        if needed > self.allowance:
            raise Skipped(
                f"needs {show_bytes(needed)}, and this worker's {show_bytes(self.memory)} of --memory "
                f"leaves {show_bytes(self.allowance)} for a case"
            )
        if (seconds := case.repeats * estimate_seconds(case, self.device)) > MAX_SECONDS:
            raise Skipped(f"would take about {seconds:,.0f} s to check, and the limit is {MAX_SECONDS} s")
        return case

    def left_for(self, case: Case) -> int:
        """The memory for its guards."""
        return self.allowance - self.copies(case)

    def memory_needed(self, case: Case) -> int:
        return self._guarded(case) + self.copies(case)

    def copies(self, case: Case) -> int:
        """What a case takes outside its guards, where strides make that more than the host's half of the memory."""
        if self.device == "cpu":
            return sum(max(operand.elements * operand.dtype.size - operand.span, 0) for operand in case.operands)
        if self.makes != "copies":
            return case.output.span if self.makes == "output" else 0
        # A framework may pack each matrix, widen it to f32, and hold the result twice.
        return sum(2 * operand.elements * max(operand.dtype.size, 4) for operand in case.matrices)

    def _guarded(self, case: Case) -> int:
        if case.placement and case.placement.guard == "dense":
            return sum(operand.span + 2 * DENSE_MARGIN for operand in case.operands)
        if not self.max_span:
            raise Skipped(_NO_VIRTUAL_MEMORY)
        if self.device == "cuda":
            return self._folded(case)
        sparse = [fenced_runs(operand, self.page) for operand in case.operands]
        if sum(runs.number for runs in sparse if runs) > MAX_SPARSE_COLUMNS:
            raise Skipped(f"has over {MAX_SPARSE_COLUMNS:,} far-apart columns, more than Linux will map")
        return sum(map(self._fenced, case.operands, sparse))

    def _placement(self, case: Case) -> Placement:
        """The stored one, or else one picked by the seed's bits. An operand's side does not depend on the others."""
        stored, seed = case.placement, case.seed
        if not self.max_span:
            return self.plainest
        if stored and self.guard in ("auto", stored.guard):
            return Placement("fence", stored.flush) if (stored.guard, self.device) == ("fold", "cpu") else stored
        guard = self.plainest.guard
        if self.guard == "auto" and seed >> 7 & 7 == 7:
            guard = "fence"  # a share of GPU cases, to see reads whose value is not used
        # A, B and C have bits of their own. The later bits are taken, so the other operands get a hash of them all.
        stirred = seed * POSITION[1] >> 48 & 0xFFFF
        bits = seed >> 1 & 0x3F | stirred << 6
        sides = {name: _SIDES[bits >> 2 * index & 3] for index, name in enumerate(OPERANDS) if guard == "fence"}
        if guard != "dense" and seed >> 10 & 7 == 7:
            name = _ACROSS_A_LINE[seed >> 13 & 7]
            sides[{"output": case.output.name, "other": _OTHERS[stirred >> 13]}.get(name, name)] = "line"
        chosen = ((x, sides.get(x.name)) for x in case.operands)
        return Placement(guard, tuple((x.name, side) for x, side in chosen if side and self._stays_aligned(x, side)))

    def _stays_aligned(self, operand: Tensor, side: str | None) -> bool:
        if self.alignment == 1 or side not in ("end", "line"):
            return True
        kept = KEPT_ALIGNMENT if self.device == "cuda" else operand.dtype.size
        return not (past_a_line(operand) if side == "line" else back_from_end(operand, kept)) % self.alignment

    def _folded(self, case: Case) -> int:
        rings = least_rings(case.operands, self.page, self.left_for(case))
        for operand, ring in zip(case.operands, rings, strict=True):
            if ring is None or operand.span > self.max_span:
                raise Skipped(f"no ring holds {operand.name.upper()}, which spans {show_bytes(operand.span)}")
        if periodic := [x.name for x, ring in zip(case.operands, rings, strict=True) if ring and ring.periodic]:
            recipe(case, periodic)  # which may find no exact data
        return sum(ring.size for ring in rings if ring)

    def _fenced(self, operand: Tensor, runs: Runs | None) -> int:
        if operand.span > self.max_span:
            raise Skipped(f"{operand.name.upper()} spans {show_bytes(operand.span)}, more address space than there is")
        # Each run may straddle two more pages and need two page tables of its own.
        return runs.number * (runs.width + 4 * self.page) if runs else operand.span + 4 * self.page


def default_memory(device: Device, free: int) -> int:
    """`free` is what a worker sees, and so lacks that worker's own."""
    return (free + WORKER_MEMORY[device]) // 2 if device == "cuda" else GIB
