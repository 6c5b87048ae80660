"""Naming the bug behind a failure, so that two failures can be told to be one bug."""

import math

from gemmfuzz import boundaries
from gemmfuzz.failure import BAD_VALUES, WRONG, Failure
from gemmfuzz.shrink.order import traits
from gemmfuzz.threshold import Threshold
from gemmharness.case import D_AS_C, SIZES


def signatures(failure: Failure, threshold: Threshold | None) -> tuple[str, ...]:
    """Names for the bug behind a shrunk failure. Failures that share any one are the same bug."""
    case = failure.case
    if threshold:
        axis = threshold.axis
        # One kernel family with one formula is one bug, whichever operand shows it. Without names, only the operand
        # can keep two bugs apart.
        where = f"{failure.family}{' batch' * axis.is_batch}" if failure.family else D_AS_C.get(axis.field, axis.field)
        bits = math.log2(threshold.measure(axis))
        bits = round(bits) if threshold.scope == "extent" else round(bits, 2)
        values = {"bytes": bits + math.log2(axis.size), "elements": bits}
        return tuple(f"{where}: {threshold.scope} of 2^{values[unit]:.2f} {unit}" for unit in threshold.units)
    needs = {f"large {field}" for field in boundaries.large_sizes(case)}
    if failure.stray:
        needs.add(failure.stray.region)
    else:  # the symptom alone says too little
        needs |= traits(case) | {f"{field} > 1" for field in SIZES if getattr(case, field) > 1}
    symptom = WRONG if failure.symptom in BAD_VALUES else failure.symptom
    return (", ".join([f"{failure.family or 'any kernel'}: {symptom}", *sorted(needs)]),)
