"""Running one case under several of a target's algorithms."""

from typing import NamedTuple

from gemmfuzz.findings.evidence import Spread
from gemmharness.harness import Harness
from gemmharness.model import NO_ALGO, Call

_MOST_LOST_WORKERS = 2


class Variant(NamedTuple):
    case: Call
    kernels: tuple[str, ...]


def refit(harness: Harness, placed: Call) -> Variant | None:
    """The case with the workspace that its configuration needs, if the target accepts that for it."""
    if "id" not in placed.algo:
        return Variant(placed, harness.probe(placed))
    return next(iter(_variants(harness, placed, placed)), None)


def admit(harness: Harness, case: Call) -> Variant | None:
    """The case as it would run, with its kernels. None if it cannot."""
    placed = harness.place(case)
    return refit(harness, placed) if isinstance(placed, Call) else None


def recommended(harness: Harness, placed: Call) -> list[Variant]:
    if not harness.domain(placed).algorithms:
        return []
    return _variants(harness, placed, placed.but(algo=NO_ALGO) if "id" in placed.algo else placed)


def is_recommended(harness: Harness, placed: Call) -> bool:
    """A case that names no algorithm gets the library's own choice."""
    names_one = harness.domain(placed).algorithms and "id" in placed.algo
    return not names_one or harness.recommends(placed) is not None


def spread(harness: Harness, failing: Call, patience: float) -> Spread:
    offered = [each.case for each in recommended(harness, failing)]
    others = [case for case in offered if case.algo != failing.algo]
    affected, tried, lost = 1, 1, 0
    default = True if offered and offered[0] not in others else None
    for case in others:
        if lost >= _MOST_LOST_WORKERS or harness.out_of_faults:
            break
        verdict = harness.run(case, patience=patience)
        if case is offered[0] and (verdict.failed or verdict.passed):
            default = verdict.failed
        affected, tried, lost = (
            affected + verdict.failed,
            tried + (verdict.failed or verdict.passed),
            lost + verdict.fatal,
        )
    return Spread(affected, tried, len(others) + 1, is_recommended(harness, failing), default)


def _variants(harness: Harness, placed: Call, asked: Call) -> list[Variant]:
    return [Variant(placed.but(algo=algo), kernels) for algo, kernels in harness.algorithms(asked, exactly=True)]
