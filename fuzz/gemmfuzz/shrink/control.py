"""Finding the control: a passing case one legal step from the failing one, under the same placement."""

from collections.abc import Iterator
from dataclasses import replace

from gemmfuzz.edit import change, reshape
from gemmfuzz.kernels import family
from gemmfuzz.shrink.shrinker import Shrinker
from gemmharness.case import DIMENSIONS, Case

_STEPS = (1, 2, 4, 8, 16, 32, 64)


def controls(shrinker: Shrinker) -> Iterator[Case]:
    """Best first: a step that keeps the kernel, or else its family. Any other may pass for another reason."""
    best = shrinker.best
    neighbours = [case for case in _neighbours(shrinker) if shrinker.admit(case) == case]
    kernels = {case: shrinker.harness.probe(case) for case in neighbours}
    neighbours.sort(key=lambda case: (family(kernels[case]) != best.family, kernels[case] != best.kernels))
    return (case for case in neighbours if not shrinker.out_of_time and _passes_soundly(shrinker, case))


def steps_down(case: Case, name: str) -> list[Case]:
    """The case with one far ld a step lower, for each alignment that a kernel might need."""
    operand = case.operand(name)
    return [
        change(case, {operand.ld_field: operand.ld - step}) for step in _STEPS if operand.ld % step == 0 or step <= 8
    ]


def _passes_soundly(shrinker: Shrinker, case: Case) -> bool:
    """A tiny case can be right by luck, so it must be right under both poisons and with other data."""
    return all(shrinker.run(replace(case, seed=case.seed ^ flip)).passed for flip in range(4))


def _neighbours(shrinker: Shrinker) -> Iterator[Case]:
    case = shrinker.case
    if shrinker.far:
        yield from steps_down(case, shrinker.far[0])
        return
    largest_first = sorted(DIMENSIONS, key=lambda field: -getattr(case, field))
    for step in _STEPS[:4]:
        for operand in case.operands:
            if operand.padding >= step:
                yield change(case, {operand.ld_field: operand.ld - step})
            if operand.offset >= step:
                yield change(case, {operand.offset_field: operand.offset - step})
        for field in largest_first:
            if getattr(case, field) > step:
                yield reshape(case, {field: getattr(case, field) - step})
    yield replace(case, beta=int(not case.beta))
    yield replace(case, alpha=1 if case.alpha != 1 else 2)
    # A bug that shows at the very smallest size has its control above it: the first whole tile.
    for fields in (*([field] for field in largest_first), DIMENSIONS):
        for tile in (*_STEPS[1:], 128):
            yield reshape(case, {field: (getattr(case, field) // tile + 1) * tile for field in fields})
