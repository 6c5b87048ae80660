"""What a reproducer does besides the call, and the order in which mechanisms are added until the bug shows."""

from collections.abc import Iterator
from typing import NamedTuple

from gemmfuzz.findings.finding import Finding, Part
from gemmfuzz.findings.keys import Behaviour
from gemmharness.model import Call, Form, change

_LINE = "an operand must lie across a 4 GiB address line"
_HARMLESS = "the stray access does no visible harm in a plain allocation"
_UNSEEN = "the bug did not show in plain allocations"
_LARGE = 1 << 12
TOO_LARGE = "plain allocations would not fit"


class ReproPlan(NamedTuple):
    parts: frozenset[Part] = frozenset()
    mapped: str = ""  # why plain allocations will not do, if they will not

    def adding(self, *parts: Part) -> "ReproPlan":
        return self._replace(parts=self.parts | {*parts})


def plainest(finding: Finding) -> ReproPlan:
    """With only what the evidence shows to be needed."""
    plan, spread = ReproPlan(mapped=_why_mapped(finding)), finding.evidence.algorithms
    # A wild address crashes on one machine and misreads on the next.
    is_wild = finding.kind == "fault" and not isinstance(
        finding.signatures[0] if finding.signatures else None, Behaviour
    )
    if finding.kind == "wrong-result" or is_wild:
        plan = plan.adding("result")
    if finding.needs_nan or finding.kind == "stray-write":
        plan = plan.adding("poison")
    return plan.adding("algorithm") if "id" in finding.case.algo and not (spread and spread.default) else plan


def ladder(finding: Finding) -> Iterator[ReproPlan]:
    """Plainest first."""
    yield (plan := plainest(finding))
    yield (plan := plan.adding("algorithm") if "id" in finding.case.algo else plan)
    fuller = plan.adding("result", "poison", "other data")
    mapped = (each._replace(mapped=each.mapped or _UNSEEN) for each in (plan, fuller))
    yield from (next(mapped), fuller, *mapped) if finding.kind == "fault" else (fuller, *mapped)


def remedy(finding: Finding, status: int | None, output: str) -> Part | None:
    """For a program that could not test.

    The campaign may have run the control through another entry point, and the program has only the failing case's.
    Or the heuristic may offer the control only algorithms that need a workspace, which the program lacks.
    Or a tile may wrap just short of the edge and go unused: the fold lets that pass, and a plain allocation does not.
    """
    if status != 2:
        return "soft f16" if status is None and "_Float16" in output else None
    forms = {Form.of(each)._replace(adds=False) for each in (finding.case, finding.control) if each}
    if len(forms) > 1 or (finding.recommended_within is not None and "could not test" in output):
        return "alone"
    return "far control" if control_of(finding, ReproPlan().adding("far control")) != finding.control else None


def control_of(finding: Finding, plan: ReproPlan) -> Call | None:
    """A far one goes on by the same step from the failing case, until its large numbers are about half as large."""
    if "alone" in plan.parts or not (near := finding.control):
        return None
    if "far control" not in plan.parts:
        return near
    numbers = ((name, value, getattr(near, name)) for name, value in finding.case.fields().items())
    steps = ((name, x, x - y) for name, x, y in numbers if type(x) is type(y) is int and 0 < y < x and x >= _LARGE)
    halved = {name: x - step * max(x // (2 * step), 1) for name, x, step in steps if name != "seed"}
    return change(near, halved) if halved else near


def _why_mapped(finding: Finding) -> str:
    dense, placement = finding.evidence.dense, finding.case.placement
    if dense == "fails":
        return ""
    if placement and any(side == "line" for _, side in placement.flush):
        return _LINE
    return _HARMLESS if dense == "passes" or (placement and placement.flush) else ""
