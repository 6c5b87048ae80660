"""Running one case under several of a target's algorithms."""

from collections.abc import Iterable
from typing import NamedTuple, TypeVar

from gemmharness.harness import Harness
from gemmharness.model import NO_ALGO, Call, Verdict

T = TypeVar("T")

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


def to_replay(harness: Harness, placed: Call, kernels: tuple[str, ...]) -> list[Call]:
    """A stored configuration stands alone only while it gives the `kernels` stored with it, if any were."""
    own = refit(harness, placed) if "id" in placed.algo else None
    if own and (not kernels or own.kernels == kernels):
        return [own.case]
    cases = [each.case for each in (own, *recommended(harness, placed)) if each]
    return list(dict.fromkeys(cases)) or [placed]


def worst(results: Iterable[tuple[T, Verdict]]) -> tuple[T, Verdict]:
    """The first failure, which ends the runs. Without one, a case that went unchecked outranks a pass."""
    seen = []
    for case, verdict in results:
        if verdict.failed:
            return case, verdict
        seen.append((case, verdict))
    return min(seen, key=lambda result: ("error", "skipped", "pass", "refused").index(result[1].kind))


def spread(harness: Harness, failing: Call, patience: float) -> Spread:
    offered = [each.case for each in recommended(harness, failing)]
    others = [case for case in offered if case.algo != failing.algo]
    affected, tried, lost = 1, 1, 0
    for case in others:
        if lost >= _MOST_LOST_WORKERS or harness.out_of_faults:
            break
        verdict = harness.run(case, patience=patience)
        affected, tried, lost = (
            affected + verdict.failed,
            tried + (verdict.failed or verdict.passed),
            lost + verdict.fatal,
        )
    return Spread(affected, tried, len(others) + 1, is_recommended(harness, failing))


def _variants(harness: Harness, placed: Call, asked: Call) -> list[Variant]:
    return [Variant(placed.but(algo=algo), kernels) for algo, kernels in harness.algorithms(asked, exactly=True)]
