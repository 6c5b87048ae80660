"""What a case costs on a GPU."""

from gemmharness.guard.admission import Admission, Work, is_dense
from gemmharness.guard.data import MAX_TERMS, recipe, shadow_fits
from gemmharness.guard.rings import RING_GRANULES, least_rings, ring_for
from gemmharness.model import GIB, GPU, MIB, Call, Skipped, show_bytes

_REMAP_SECONDS = 0.1  # the largest ring or allocation pushes out other rings, which must then be mapped again


class GpuAdmission(Admission):
    device = GPU

    @classmethod
    def default_memory(cls, free: int) -> int:
        return (free + GPU.worker_memory) // 2

    @staticmethod
    def estimate(case: Call) -> float:
        numbers, sums, terms, idle = Work.of(case)
        rings = (ring_for(x, 2 * MIB) or 0 for x in case.tensors)  # a batch shares the scan of a small one
        swept = 3 * case.span if is_dense(case) else sum(ring if ring > GIB else ring / 8 for ring in rings)
        hashed = 0 if shadow_fits(case) else min(terms, MAX_TERMS)
        work = sums * (1e-11 * hashed + 2e-12 * terms) + 2e-8 * terms
        return 2e-4 + idle + (_REMAP_SECONDS if swept > 4 * GIB else 0) + 5e-11 * numbers + work + 6e-13 * swept

    def copies(self, case: Call) -> int:
        if self.makes != "copies":
            return case.output.span if self.makes == "output" else 0
        # A framework may pack each matrix, widen it to f32, and hold the result twice.
        return sum(2 * x.elements * max(x.dtype.size, 4) for x in case.operands)

    @property
    def _least_allowance(self) -> int:
        return 3 * RING_GRANULES[0] * self.page

    def _guarded(self, case: Call) -> int:
        rings = least_rings(case.tensors, self.page, self.left_for(case))
        for x, ring in zip(case.tensors, rings, strict=True):
            if ring is None or x.span > self.max_span:
                raise Skipped(f"no ring holds {x.title}, which spans {show_bytes(x.span)}")
        if periodic := [x.name for x, ring in zip(case.tensors, rings, strict=True) if ring and ring.periodic]:
            recipe(case, periodic)  # which may find no exact data
        return sum(ring.size for ring in rings if ring)
