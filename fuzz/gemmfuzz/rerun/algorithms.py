"""Running one case under several of a target's algorithms."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from gemmfuzz.findings.evidence import Spread
from gemmfuzz.space.family import family
from gemmharness.harness import Harness
from gemmharness.model import NO_ALGO, Call, Verdict
from gemmharness.model.requests import Choice, Survey

_MOST_LOST_WORKERS = 2


class Configured(NamedTuple):
    case: Call
    kernels: tuple[str, ...]


def refit(harness: Harness, placed: Call) -> Configured | None:
    """The case with the workspace that its configuration needs, if the target accepts that for it."""
    return _first(placed, harness.survey(Survey([placed], exactly=True))[0])


def admit(harness: Harness, case: Call) -> Configured | None:
    """The case as it would run, with its kernels. None if it cannot."""
    return admit_all(harness, [case])[0]


def admit_all(harness: Harness, cases: Iterable[Call]) -> list[Configured | None]:
    """`admit` for each, in one request."""
    placed = [harness.place(case) for case in cases]
    choices = iter(harness.survey(Survey([each for each in placed if isinstance(each, Call)], exactly=True)))
    return [_first(each, next(choices)) if isinstance(each, Call) else None for each in placed]


def recommended(harness: Harness, placed: Call) -> list[Configured]:
    if not harness.domain(placed).algorithms:
        return []
    return _variants(harness, placed, placed.but(algo=NO_ALGO) if "id" in placed.algo else placed)


def is_recommended(harness: Harness, placed: Call) -> bool:
    """A case that names no algorithm gets the library's own choice."""
    names_one = harness.domain(placed).algorithms and "id" in placed.algo
    return not names_one or harness.recommends(placed) is not None


def spread(harness: Harness, failing: Call, run: Callable[[Call], Verdict]) -> Spread:
    """An algorithm that fails in another family of kernels has another bug."""
    families = {each.case: family(each.kernels) for each in recommended(harness, failing)}
    offered, own = list(families), family(harness.probe(failing))
    others = [case for case in offered if case.algo != failing.algo]
    affected, tried, lost = 1, 1, 0
    default = True if offered and offered[0] not in others else None
    for case in others:
        if lost >= _MOST_LOST_WORKERS or harness.out_of_faults:
            break
        verdict = run(case)
        if verdict.failed or verdict.passed:
            shows = verdict.failed and families[case] == own
            affected, tried, default = affected + shows, tried + 1, shows if case is offered[0] else default
        lost += verdict.fatal
    return Spread(affected, tried, len(others) + 1, is_recommended(harness, failing), default)


def _first(placed: Call, choices: list[Choice]) -> Configured | None:
    return next((Configured(placed.configured(algo), kernels) for algo, kernels in choices), None)


def _variants(harness: Harness, placed: Call, asked: Call) -> list[Configured]:
    return [Configured(placed.but(algo=algo), kernels) for algo, kernels in harness.algorithms(asked, exactly=True)]
