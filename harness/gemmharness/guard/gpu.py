"""What a case costs on a GPU."""

from collections.abc import Sequence
from functools import lru_cache

from gemmharness.guard.admission import Admission, Work, is_dense
from gemmharness.guard.data import MAX_TERMS, recipe, shadow_fits
from gemmharness.guard.rings import RING_GRANULES, least_rings, ring_for
from gemmharness.guard.windows import elements_held, in_windows, windows
from gemmharness.model import GIB, GPU, MIB, Call, Skipped, Tensor, show_bytes

SINKS = (32, 1)  # granules. An allocation is mapped whole, so the small one fills what the large one leaves
_REMAP_SECONDS = 0.1  # the largest ring or allocation pushes out other rings, which must then be mapped again


class GpuAdmission(Admission):
    device = GPU

    @classmethod
    def default_memory(cls, free: int) -> int:
        return (free + GPU.worker_memory) // 2

    @staticmethod
    @lru_cache(4096)  # a case is asked about as it is admitted, drawn and launched
    def estimate(case: Call) -> float:
        numbers, sums, terms, idle = Work.of(case)
        rings = (ring_for(x, 2 * MIB) or 0 for x in folded(case))  # a batch shares the scan of a small one
        swept = 3 * case.span if is_dense(case) else sum(ring if ring > GIB else ring / 8 for ring in rings)
        hashed = 0 if not case.is_exact or shadow_fits(case) else min(terms, MAX_TERMS)
        checked = sums * elements_held(case, case.output) / max(case.output.elements, 1)
        work = 1e-11 * checked * hashed + 2e-12 * sums * terms + 2e-8 * terms
        maps = swept > 4 * GIB or len(folded(case)) < len(case.tensors)
        return 2e-4 + idle + (_REMAP_SECONDS if maps else 0) + 5e-11 * numbers + work + 6e-13 * swept

    def copies(self, case: Call) -> int:
        if self.makes != "copies":
            return sum(x.span for x in case.results) if self.makes == "output" else 0
        # A framework may pack each matrix, widen it to f32, and hold the result twice.
        return sum(2 * x.elements * max(x.dtype.size, 4) for x in case.operands)

    @property
    def _least_allowance(self) -> int:
        return 3 * RING_GRANULES[0] * self.page

    def _guarded(self, case: Call) -> int:
        held, ringed = in_own_mappings(case, self.page), folded(case)
        rings = least_rings(ringed, self.page, self.left_for(case) - held)
        for x, ring in zip(ringed, rings, strict=True):
            if ring is None or x.span > self.max_span:
                raise Skipped(f"no ring holds {x.title}, which spans {show_bytes(x.span)}")
        if periodic := [x.name for x, ring in zip(ringed, rings, strict=True) if ring and ring.periodic]:
            recipe(case, periodic)  # which may find no exact data
        return held + sum(ring.size for ring in rings if ring)


def folded(case: Call) -> Sequence[Tensor]:
    """The tensors that lie in rings."""
    has_windows = case.placement and case.placement.windows
    return [x for x in case.tensors if not in_windows(case, x)] if has_windows else case.tensors


def in_own_mappings(case: Call, granule: int) -> int:
    """The most memory that the others take. Each window may straddle two more granules."""
    if folded(case) is case.tensors:
        return 0
    long = [x for x in case.tensors if in_windows(case, x)]
    windowed = sum(len(each) + 2 * granule for x in long for each in windows(x, 0, x.span, granule))
    return windowed + len(long) * (sum(SINKS) + 2) * granule
