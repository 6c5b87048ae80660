"""What a case costs on the host."""

from functools import lru_cache

from gemmharness.guard.admission import Admission, Work, is_dense
from gemmharness.guard.windows import elements_held, in_windows
from gemmharness.model import GIB, HOST, KIB, MIB, TIB, Call, Runs, Skipped, Tensor, show_bytes

COLUMN_MARGIN = 256  # the least poison on either side of a fenced column
MAX_SPARSE_COLUMNS = 24_000  # each takes two of the 65,530 mappings that Linux allows a process
SINK = 4 * MIB  # small enough to stay in a cache
MAX_HOST_SPAN = 16 * TIB
_SINK_SPEEDUP = 5  # of mapping a byte between windows, over filling and scanning it
_PAGE_TABLES = 512  # bytes that one byte of them maps


@lru_cache(64)  # admitting and estimating a case ask several times
def fenced_runs(operand: Tensor, page: int) -> Runs | None:
    """The runs that a fence on the host backs with memory, or None if it backs the whole span."""
    gap = 2 * page + 2 * COLUMN_MARGIN
    if (span := operand.span) <= gap:
        return None
    runs = operand.runs(gap)
    return runs if span - runs.width > gap else None


class HostAdmission(Admission):
    device = HOST
    _least_allowance = 16 * MIB
    _slow_from = GIB

    @classmethod
    def default_memory(cls, free: int) -> int:
        return free // 2

    @staticmethod
    @lru_cache(4096)  # a case is asked about as it is admitted, drawn and launched
    def estimate(case: Call) -> float:
        work, sparse = Work.of(case), [fenced_runs(x, 4 * KIB) for x in case.tensors]
        solid = [x for x, runs in zip(case.tensors, sparse, strict=True) if is_dense(case) or not runs]
        swept = sum(x.span / (_SINK_SPEEDUP if in_windows(case, x) else 1) for x in solid)
        mappings = sum(runs.number for runs in sparse if runs)
        # A product costs the oracle and a tuned BLAS 2e-10 s. The rest of its price is for slower targets.
        return 5e-4 + work.idle + 2e-5 * mappings + 7e-9 * work.numbers + 5e-10 * work.sums * work.terms + 7e-10 * swept

    @property
    def allowance(self) -> int:
        """As much again is left for copies of the tensors."""
        return super().allowance // 2

    def copies(self, case: Call) -> int:
        """Where strides make that more than the half that is left. An output that is returned may take that half."""
        returned = sum(x.span // 2 for x in case.results if self.makes == "output" and in_windows(case, x))
        return returned + sum(max(x.elements * x.dtype.size - x.span, 0) for x in case.tensors)

    def _guarded(self, case: Call) -> int:
        long = [x for x in case.tensors if in_windows(case, x)]
        whole = [x for x in case.tensors if x not in long]
        sparse = [fenced_runs(x, self.page) for x in whole]
        if sum(runs.number for runs in sparse if runs) > MAX_SPARSE_COLUMNS:
            raise Skipped(f"has over {MAX_SPARSE_COLUMNS:,} far-apart columns, more than Linux will map")
        held = sum(elements_held(case, x) * x.dtype.size + x.span // _PAGE_TABLES + SINK for x in long)
        return held + sum(map(self._fenced, whole, sparse))

    def _fenced(self, x: Tensor, runs: Runs | None) -> int:
        if x.span > self.max_span:
            raise Skipped(f"{x.title} spans {show_bytes(x.span)}, more address space than there is")
        # Each run may straddle two more pages and need two page tables of its own.
        return runs.number * (runs.width + 4 * self.page) if runs else x.span + 4 * self.page
