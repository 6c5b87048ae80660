"""The arithmetic of the fold: which ring holds an operand without two of its elements meeting."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

from gemmharness.model import GIB, TIB, Runs, Slot, Tensor

# Primes, so that no wrap by a power of two lands on the byte it was meant for. A stride that is a multiple of the
# granule reaches only as many places as the ring has granules, hence the larger rings.
RING_GRANULES = (37, 257, 1031, 4099)
MAX_SPAN = TIB
_LONG_SPAN = 32 * GIB
_AMPLE = 4 * GIB  # for the second ring in each of a call's usual slots, beside one of the third
CLEARANCE = 256  # bytes of poison that must follow each column, where the operand itself has that much padding
_MAX_LISTED = 1 << 14  # runs whose places are compared one by one, where two large strides leave no shorter way


class Ring(NamedTuple):
    size: int
    periodic: bool = False  # the operand is longer, so its data repeats with the ring and leaves no room for poison


_ring = cache(Ring)


@lru_cache(4096)
def ring_for(operand: Tensor, granule: int, least: int = 0) -> int | None:
    """The size of the smallest ring that holds the operand, among those of `least` granules or more."""
    span = operand.span
    if span > MAX_SPAN:
        return None
    for ring in [granules * granule for granules in RING_GRANULES if granules >= least]:
        if span + granule <= ring or _apart(operand.runs(CLEARANCE), ring, granule):
            return ring
    return None


def least_rings(operands: Sequence[Tensor], granule: int, allowance: int) -> list[Ring | None]:
    """The smallest ring of each. Where those take too much memory, packed inputs go round theirs, largest first."""
    rings = [_ring(size) if (size := ring_for(each, granule)) else None for each in operands]
    if all(rings) and sum(ring.size for ring in rings if ring) <= allowance:
        return rings
    smallest = RING_GRANULES[0] * granule
    for index, operand in sorted(enumerate(operands), key=lambda each: -each[1].span):
        packed = operand.span == operand.elements * operand.dtype.size and operand.dims[0].stride == 1
        if operand.slot <= Slot.B and packed and not operand.overlaps and smallest < operand.span <= MAX_SPAN:
            rings[index] = Ring(smallest, periodic=True) if min(operand.strides) >= 0 else rings[index]
        if all(rings) and sum(ring.size for ring in rings if ring) <= allowance:
            break
    return rings


def rings_for(operands: Sequence[Tensor], granule: int, allowance: int) -> list[Ring]:
    """For an admitted case. The driver takes as long to map a small ring as a large one, so where memory is ample the
    smallest is not used. With less, that goes only for a long span."""
    second = RING_GRANULES[1]
    if allowance >= _AMPLE and all(ring_for(each, granule, second) == second * granule for each in operands):
        return [_ring(second * granule)] * len(operands)
    least = list(filter(None, least_rings(operands, granule, allowance)))
    shortest = 0 if allowance >= _AMPLE else _LONG_SPAN
    quicker = [
        _ring(second * granule)
        if each.span >= shortest and not ring.periodic and ring_for(each, granule, second) == second * granule
        else ring
        for each, ring in zip(operands, least, strict=True)
    ]
    return quicker if sum(ring.size for ring in quicker) <= allowance else least


def _apart(runs: Runs, ring: int, granule: int) -> bool:
    room = runs.width + CLEARANCE
    if room * runs.number + granule > ring:
        return False
    if not runs.lattice:
        return True
    *inner, (count, stride) = runs.lattice
    while inner and stride == math.prod(inner[-1]):  # a packed batch only adds columns
        count, stride = count * inner[-1][0], inner.pop()[1]
    whole = room + sum((each - 1) * distance for each, distance in inner)
    if whole < ring and closest_approach(stride, count, ring) >= whole:
        return True
    if not inner or runs.number > _MAX_LISTED:
        return False
    places = sorted(start % ring for start in set(runs.starts()))
    return all(after - before >= room for before, after in pairwise([*places, places[0] + ring]))


def closest_approach(stride: int, count: int, ring: int) -> int:
    """The least distance, round the ring, between any two of `count` points that lie `stride` apart.

    Euclid's algorithm yields the multiples of the stride that come closer to zero than any before them.
    """
    previous, steps = 0, 1
    distance, closer = ring, stride % ring
    while steps < count:
        if closer == 0:
            return 0
        quotient, remainder = divmod(distance, closer)
        previous, steps = steps, previous + quotient * steps
        distance, closer = closer, remainder
    return distance
