"""Naming the bug behind a failure, so that two failures can be told to be one bug."""

import math

from gemmfuzz import boundaries
from gemmfuzz.failure import Failure
from gemmfuzz.shrink.order import traits
from gemmfuzz.threshold import Threshold
from gemmharness.case import DIMENSIONS


def signatures(failure: Failure, threshold: Threshold | None) -> tuple[str, ...]:
    """Names for the bug behind a shrunk failure. Failures that share any one are the same bug."""
    case = failure.case
    if threshold:
        operand = threshold.operand
        # One kernel family with one formula is one bug, whichever operand shows it. Without names, only the operand
        # can keep two bugs apart.
        where = failure.family or operand.ld_field
        bits = math.log2(threshold.measure(operand))
        bits = round(bits) if threshold.scope == "extent" else round(bits, 2)
        values = {"bytes": bits + math.log2(operand.dtype.size), "elements": bits}
        return tuple(f"{where}: {threshold.scope} of 2^{values[unit]:.2f} {unit}" for unit in threshold.units)
    needs = {f"large {field}" for field in boundaries.large_dimensions(case)}
    if failure.stray:
        needs.add(failure.stray.region)
    else:  # the symptom alone says too little
        needs |= traits(case) | {f"{field} > 1" for field in DIMENSIONS if getattr(case, field) > 1}
    return (", ".join([f"{failure.family or 'any kernel'}: {failure.symptom}", *sorted(needs)]),)
