"""Whether ordinary tensors meet the bug: the smallest call with no padding that shows it."""

import math
import time
from collections.abc import Iterator
from functools import reduce
from itertools import islice

from gemmfuzz.findings.evidence import Contiguous
from gemmfuzz.findings.failure import Failure
from gemmfuzz.rerun.algorithms import Configured, admit, recommended
from gemmfuzz.shrink.shrinker import Shrinker
from gemmfuzz.shrink.threshold import Threshold
from gemmfuzz.space.edit import reshape
from gemmfuzz.space.family import family
from gemmfuzz.space.fit import fit
from gemmharness.guard.admission import Work
from gemmharness.harness import Harness
from gemmharness.model import Axis, Call, ceil_div, change

_MOST_RUNS = 4
_OTHER_SIZES = (1, 2, 16, 64)  # at least: a kernel may be chosen only for some
_TIMINGS = 3  # one may start a worker, or meet a busy machine
_OVERHEAD = 0.005  # seconds of a run that do not grow with the case


def is_contiguous(case: Call) -> bool:
    """One bias for a whole batch is as ordinary as one for each entry."""
    axes = (axis for axis in case.axes if axis.stride or axis.tensor in case.operands)
    return not any(x.is_view for x in case.operands) and all(not x.padding and x.sign > 0 for x in axes)


def smallest(shrinker: Shrinker, threshold: Threshold | None, original: Failure) -> Contiguous:
    """`original` is the failure as it was met."""
    best = shrinker.best
    if is_contiguous(best.case):
        return Contiguous(best.case, best.verdict.kind)
    if not threshold:
        return _without_padding(shrinker)
    found = _past_the_edge(shrinker, threshold)
    is_the_same = (
        original.family == best.family and is_contiguous(original.case) and threshold.region.holds(original.case)
    )
    return Contiguous(original.case, original.verdict.kind) if is_the_same and not found.case else found


def _without_padding(shrinker: Shrinker) -> Contiguous:
    """The sizes stay, or grow to fill the padding."""
    case, passed = shrinker.case, 0
    grown = {axis.width_field: axis.stride for axis in case.axes if axis.width_field and axis.padding > 0}
    for each in dict.fromkeys(fit(_packed(x), shrinker.domain) for x in (case, reshape(case, grown))):
        if shrinker.harness.out_of_faults or not is_contiguous(each) or not (admitted := shrinker.admit(each)):
            continue
        if shrinker.is_on_offer(admitted.case) and (failure := shrinker.same_bug(admitted)):
            return Contiguous(failure.case, failure.verdict.kind)
        passed += shrinker.has_run(admitted.case) and shrinker.run(admitted.case).passed
    return Contiguous(passed=passed)


def _past_the_edge(shrinker: Shrinker, threshold: Threshold) -> Contiguous:
    """It is the same bug if it fails in the same family of kernels, and passes at half the size.

    A batch stride is not at fault if one entry fails alone: so large an entry may overflow its own ld.
    """
    harness, passed, why_not = shrinker.harness, 0, ""
    shapes = sorted(dict(_shapes(shrinker, threshold)).items(), key=lambda each: _rank(each[0]))
    admitted = ((_admit(shrinker, case), size) for case, size in shapes)
    alike = ((each.case, size) for each, size in admitted if each and family(each.kernels) == shrinker.best.family)
    end = harness.budget.clock() + harness.options.timeout
    for case, size in islice(alike, _MOST_RUNS):
        if harness.out_of_faults or harness.budget.clock() > end:
            break
        if _is_too_slow(shrinker, case):
            why_not = "those that reach as far would take over half of --timeout"
            break
        verdict = shrinker.run(case)
        if verdict.failed and verdict.kind != "hang" and not harness.out_of_faults:
            cures = [_divided(shrinker, case, size, 2), *([reshape(case, {"batch": 1})] * threshold.axis.is_batch)]
            if all((cure := _admit(shrinker, each)) and shrinker.run(cure.case).passed for each in cures):
                return Contiguous(case, verdict.kind)
        passed += verdict.passed
    limits = "runs in this kernel" if shrinker.best.family else "is within the target's limits"
    return Contiguous(
        passed=passed, why_not="" if passed else why_not or f"none that reaches as far {limits}, fits and is quick"
    )


def _shapes(shrinker: Shrinker, threshold: Threshold) -> Iterator[tuple[Call, str]]:
    """Contiguous calls that reach as far as the failing one, each with the size that takes it there."""
    axis, reach = threshold.axis, threshold.measure(threshold.axis)
    inner, is_extent = axis.inner_sizes, threshold.scope == "extent"
    widths = [axis.stride, *(1 << bits for bits in range(3, axis.stride.bit_length(), 4) if is_extent)]
    for width in widths if inner else [1] if is_extent else []:
        side = 1 << (width.bit_length() - 1) // max(len(inner), 1)
        sizes = dict.fromkeys(inner[:-1], side) | dict.fromkeys(inner[-1:], ceil_div(width, side ** len(inner[1:])))
        if is_extent and width != axis.stride:
            sizes[axis.count_field] = ceil_div(reach, width) + 1
        for least in _OTHER_SIZES:
            others = {size: max(shrinker.case.sizes[size], least) for size in shrinker.case.operator.sizes}
            others.pop(axis.count_field, None)
            case = fit(_packed(reshape(_packed(shrinker.case), others | sizes)), shrinker.domain)
            if is_contiguous(case) and _reaches(case.axis(axis.field), threshold):
                yield case, max(sizes, key=sizes.__getitem__)


def _reaches(axis: Axis | None, threshold: Threshold) -> bool:
    return axis is not None and threshold.measure(axis) >= threshold.measure(threshold.axis)


def _rank(case: Call) -> tuple[int, int]:
    """The least memory, and within that the squarest."""
    return round(2 * math.log2(case.span)), max(case.sizes.values())


def _packed(case: Call) -> Call:
    return reduce(lambda call, x: change(call, call.operator.layouts[x.name]), case.tensors, case)


def _divided(shrinker: Shrinker, case: Call, size: str, by: int) -> Call:
    return fit(_packed(reshape(case, {size: ceil_div(case.sizes[size], by)})), shrinker.domain)


def _admit(shrinker: Shrinker, case: Call) -> Configured | None:
    """If its algorithm is not on offer at that size, with one of the same family that is."""
    harness = shrinker.harness
    placed = harness.place(harness.admission.spared(case))
    if not isinstance(placed, Call):
        return None
    own = admit(harness, placed)
    if "id" not in case.algo or (own and shrinker.is_on_offer(own.case)):
        return own
    return next((each for each in recommended(harness, placed) if family(each.kernels) == shrinker.best.family), None)


def _is_too_slow(shrinker: Shrinker, case: Call) -> bool:
    """A host library may be any number of times slower than the estimate, so smaller calls are timed first."""
    harness, longest = shrinker.harness, max(case.sizes, key=case.sizes.__getitem__)
    limit = harness.options.timeout / 2
    if not harness.spec.device.is_host:
        return harness.estimate(case) > limit
    for by in (1024, 32):
        if smaller := _admit(shrinker, _divided(shrinker, case, longest, by)):
            timings = (_seconds(harness, harness.admission.windowed(smaller.case)) for _ in range(_TIMINGS))
            fixed = _OVERHEAD + 2 * Work.of(smaller.case).idle
            if all((seconds - fixed) * by > limit for seconds in timings):
                return True
    return harness.estimate(case) > limit


def _seconds(harness: Harness, case: Call) -> float:
    """0 unless it passes."""
    start = time.monotonic()
    return time.monotonic() - start if harness.run(case).passed else 0
