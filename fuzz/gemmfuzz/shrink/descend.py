"""Lowering one number to the first value that fails, at the cost of few failures."""

from collections.abc import Callable, Iterable

from gemmfuzz.shrink.control import STEPS
from gemmfuzz.shrink.shrinker import Shrinker
from gemmfuzz.space.boundaries import thresholds
from gemmfuzz.space.edit import ALIGNMENT, congruent, value_of
from gemmharness.model import Call

_FAN = 32  # passing probes for each failing one, when no solved threshold is the answer


def descend(shrinker: Shrinker, field: str, least: int, variants: Callable[[Call, int], Iterable[Call]]) -> None:
    """Lowers `field` towards `least`. `variants` gives the candidates with that field at some value."""

    def current() -> int:
        return value_of(shrinker.case, field)

    def try_values(values: Iterable[int]) -> bool:
        case, top = shrinker.case, current()
        return shrinker.adopt_first(each for value in values if least <= value < top for each in variants(case, value))

    # Failure is not monotonic and alignment selects the kernel, so each rung is tried in the case's own class too.
    rungs = thresholds(shrinker.case, field) | {(1 << bits) + extra for bits in range(35) for extra in (0, 1)}
    rungs |= {congruent(rung, current()) for rung in (least, *rungs)} | set(range(least, least + 17))
    try_values(sorted(rungs))

    passing = max((rung for rung in rungs if rung < current() and (current() - rung) % ALIGNMENT == 0), default=least)
    if try_values([current() - max(ALIGNMENT, shrinker.domain.step(field))]):
        while (gap := current() - passing) > ALIGNMENT:
            step = max(gap // _FAN // ALIGNMENT, 1) * ALIGNMENT
            try_values(range(congruent(passing + 1, current()), current(), step))
            below = range(congruent(passing + 1, current()), current(), step)
            if not below:
                break
            passing = below[-1]
    if not shrinker.is_heavy:
        try_values(range(current() - ALIGNMENT, current()))
        return
    for step in reversed(STEPS[:-1]):  # by halves, since even a pass takes long
        try_values([current() - step])
