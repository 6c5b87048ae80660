"""The arithmetic of the fold: which ring holds an operand without two columns meeting."""

from gemmharness.operand import Operand
from gemmharness.units import TIB

# Primes, so that no wrap by a power of two lands on the byte it was meant for. A stride that is a multiple of the
# granule reaches only as many places as the ring has granules, hence the larger rings. The smallest is a balance:
# every ring is scanned after every case, and a smaller one takes more calls to map across the moats.
RING_GRANULES = (37, 257, 1031, 4099)
MAX_SPAN = TIB
CLEARANCE = 256  # bytes of poison that must follow each column, where the operand itself has that much padding


def ring_for(operand: Operand, granule: int) -> int | None:
    """The size of the smallest ring that holds the operand."""
    if operand.span > MAX_SPAN:
        return None
    stride = operand.ld * operand.dtype.size
    width = operand.rows * operand.dtype.size
    for granules in RING_GRANULES:
        ring = granules * granule
        if operand.span + granule <= ring:
            return ring
        room = min(width + CLEARANCE, stride)
        if room * operand.columns + granule <= ring and closest_approach(stride, operand.columns, ring) >= room:
            return ring
    return None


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
