"""The arithmetic of the fold: which ring holds an operand without two of its elements meeting."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from gemmharness.operand import Operand, Runs
from gemmharness.units import GIB, TIB

# Primes, so that no wrap by a power of two lands on the byte it was meant for. A stride that is a multiple of the
# granule reaches only as many places as the ring has granules, hence the larger rings. The smallest is a balance:
# each is scanned whole, and a smaller one takes more calls to map across the moats.
RING_GRANULES = (37, 257, 1031, 4099)
MAX_SPAN = TIB
_LONG_SPAN = 32 * GIB
CLEARANCE = 256  # bytes of poison that must follow each column, where the operand itself has that much padding
_MAX_LISTED = 1 << 14  # runs whose places are compared one by one, where two far strides leave no shorter way


@lru_cache(4096)
def ring_for(operand: Operand, granule: int, least: int = 0) -> int | None:
    """The size of the smallest ring that holds the operand, among those of `least` granules or more."""
    span = operand.span
    if span > MAX_SPAN:
        return None
    rings = (granules * granule for granules in RING_GRANULES if granules >= least)
    return next(
        (ring for ring in rings if span + granule <= ring or _apart(operand.runs(CLEARANCE), ring, granule)), None
    )


def rings_for(operands: Sequence[Operand], granule: int, allowance: int) -> list[int]:
    """For an admitted case. If memory allows, a long span gets a larger ring than it needs, which takes fewer calls."""
    least, second = [ring_for(each, granule) or 0 for each in operands], RING_GRANULES[1]
    if sum(least) >= allowance:
        return least
    quicker = [
        second * granule if each.span > _LONG_SPAN and ring_for(each, granule, second) == second * granule else ring
        for each, ring in zip(operands, least, strict=True)
    ]
    return quicker if sum(quicker) <= allowance else least


def _apart(runs: Runs, ring: int, granule: int) -> bool:
    room = runs.width + CLEARANCE
    if room * runs.number + granule > ring:
        return False
    if not runs.lattice:
        return True
    *inner, (count, stride) = runs.lattice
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
