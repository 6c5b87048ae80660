"""What a case costs on the host."""

from functools import lru_cache

from gemmharness.guard.admission import Admission, Work, is_dense
from gemmharness.model import GIB, HOST, KIB, MIB, TIB, Call, Runs, Skipped, Tensor, show_bytes

COLUMN_MARGIN = 256  # the least poison on either side of a fenced column
MAX_SPARSE_COLUMNS = 24_000  # each takes two of the 65,530 mappings that Linux allows a process
MAX_HOST_SPAN = 16 * TIB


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

    @classmethod
    def default_memory(cls, free: int) -> int:
        return GIB

    @staticmethod
    def estimate(case: Call) -> float:
        work, sparse = Work.of(case), [fenced_runs(x, 4 * KIB) for x in case.tensors]
        swept = sum(x.span for x, runs in zip(case.tensors, sparse, strict=True) if is_dense(case) or not runs)
        mappings = sum(runs.number for runs in sparse if runs)
        # A product costs the oracle and a tuned BLAS 2e-10 s. The rest of its price is for slower targets.
        return 5e-4 + work.idle + 2e-5 * mappings + 7e-9 * work.numbers + 5e-10 * work.sums * work.terms + 7e-10 * swept

    @property
    def allowance(self) -> int:
        """As much again is left for copies of the tensors."""
        return super().allowance // 2

    def copies(self, case: Call) -> int:
        """Where strides make that more than the half that is left."""
        return sum(max(x.elements * x.dtype.size - x.span, 0) for x in case.tensors)

    def _guarded(self, case: Call) -> int:
        sparse = [fenced_runs(x, self.page) for x in case.tensors]
        if sum(runs.number for runs in sparse if runs) > MAX_SPARSE_COLUMNS:
            raise Skipped(f"has over {MAX_SPARSE_COLUMNS:,} far-apart columns, more than Linux will map")
        return sum(map(self._fenced, case.tensors, sparse))

    def _fenced(self, x: Tensor, runs: Runs | None) -> int:
        if x.span > self.max_span:
            raise Skipped(f"{x.title} spans {show_bytes(x.span)}, more address space than there is")
        # Each run may straddle two more pages and need two page tables of its own.
        return runs.number * (runs.width + 4 * self.page) if runs else x.span + 4 * self.page
