"""What `diff` says about bits."""

import math
from collections import defaultdict
from collections.abc import Iterator
from statistics import median
from typing import Any

from gemmfuzz.diff.bits import NEW, OLD, Change, Compared
from gemmfuzz.findings.show import describe
from gemmharness.model import count
from gemmharness.operators import casefile


def lines(bits: Compared) -> Iterator[str]:
    ratio = f"; NEW ÷ OLD time {bits.time_ratio:.2f}" if bits.time_ratio else ""
    yield f"Bits: {len(bits.changes):,} of {count(bits.cases, 'case')} changed on real-valued data{ratio}"
    if bits.changes and not bits.confirmed:
        yield "  work stopped before the changes were confirmed in fresh workers"
    by_types = defaultdict(list)
    for change in bits.changes:
        by_types[str(change.cases[NEW].types)].append(change)
    for types, changes in sorted(by_types.items()):
        yield from _of_one_type(types, changes)
    for side in (OLD, NEW):
        if cases := [case for name, case in bits.unsteady if name == side]:
            yield f"  {side} differs from itself in {count(len(cases), 'other case')}; the first: {describe(cases[0])}"
    for side, case, verdict in bits.failures:
        yield f"  {verdict.kind} on {side}, with real-valued data only: {describe(case)}: {verdict.reason}"
    for why, number in bits.left_out.items():
        yield f"  {number:,} left out {why}"


def _of_one_type(types: str, changes: list[Change]) -> Iterator[str]:
    old, new = median(x.distance.old_error for x in changes), median(x.distance.new_error for x in changes)
    yield f"  {types}: {len(changes):,} changed; median error OLD {old:.2g}, NEW {new:.2g}. The furthest apart:"
    worst = max(changes, key=lambda each: abs(each.distance.new_error - each.distance.old_error))
    case, (elements, ulps, old, new) = worst.cases[NEW], worst.distance
    yield f"    {describe(case)}"
    yield (
        f"    {elements:,} of {count(case.output.elements, 'element')}, by up to {count(ulps, 'ulp')}; "
        f"error OLD {old:.2g}, NEW {new:.2g}; NEW ÷ OLD time {worst.time_ratio:.2f}"
    )


def to_json(bits: Compared) -> dict[str, Any]:
    return {
        "compared": bits.cases,
        "unsteady": {side.lower(): sum(name == side for name, _ in bits.unsteady) for side in (OLD, NEW)},
        "time_ratio": bits.time_ratio,
        "changed": [
            {"case": casefile.to_json(change.cases[NEW])}
            | {key: value if math.isfinite(value) else None for key, value in change.distance._asdict().items()}
            | {"time_ratio": change.time_ratio}
            for change in bits.changes
        ],
    }
