"""Where a stray write truly landed. A fold shows only its place in a ring, which many addresses share."""

from dataclasses import replace

from gemmfuzz.cause.lab import Lab
from gemmharness.guard.admission import DENSE_MARGIN
from gemmharness.model import LINE, MIB, Mismatch, Placement, Stray, Tensor, locate
from gemmharness.operators.declared import Array

# An offset that wraps is out by 2^32 of what it counts: bytes, elements or vectors of them.
_WRAPS = [sign * times * LINE for times in (1, 2, 3, 4, 6, 8, 12, 16) for sign in (-1, 1)]
_MOST_RUNS = 4096


def true_strays(lab: Lab) -> tuple[Stray, ...]:
    """Each keeps its ring if its place cannot be told."""
    seen, matrices = lab.failure.verdict.observation, {x.name: x for x in lab.case.tensors}
    return tuple(
        (unwrapped(each, matrices[each.first.operand], seen.wrong) or _without_a_ring(lab, each) or each)
        if each.ring
        else each
        for each in seen.strays
    )


def unwrapped(stray: Stray, x: Tensor, wrong: Mismatch | None) -> Stray | None:
    """If just one address is at that place in the ring and a wrap away from an element: the first wrong one, or any."""
    assert stray.ring
    size, runs = x.dtype.size, x.runs(0)
    place = stray.first.offset(x)
    elements = [[(start, runs.width) for start in runs.starts()]] if runs.number <= _MOST_RUNS else []
    if wrong and wrong.operand == x.name:
        at = (wrong.index, x.own_strides) if isinstance(x, Array) else ((wrong.member or 0, *wrong.first), x.strides)
        first = x.origin + size * sum(index * stride for index, stride in zip(*at, strict=True))
        elements.insert(0, [(first, size)])
    for each in elements:
        starts = ((start + wrap, width) for start, width in each if width < MIB for wrap in _WRAPS)
        found = {start + within for start, width in starts if (within := (place - start) % stray.ring) < width}
        if len(found) == 1:
            return replace(stray, first=locate(x, found.pop()), ring=None)
    return None


def _without_a_ring(lab: Lab, stray: Stray) -> Stray | None:
    """One that seems near is looked for in plain allocations."""
    if stray.first.region != "inside" and stray.first.distance > DENSE_MARGIN:
        return None
    verdict = lab.verdict(lab.case.but(placement=Placement("dense")))
    return next((each for each in verdict.observation.strays if each.first == stray.first), None) if verdict else None
