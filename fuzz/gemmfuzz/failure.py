"""A failing run, and confirming it."""

from dataclasses import replace
from typing import NamedTuple

from gemmfuzz.edit import reshape
from gemmfuzz.kernels import family
from gemmharness.case import DIMENSIONS, Case
from gemmharness.harness import Harness
from gemmharness.verdict import Verdict

_TRIES = 3
_HANG_PATIENCE = 3


class Failure(NamedTuple):
    case: Case  # with the placement that showed it
    verdict: Verdict
    kernels: tuple[str, ...]

    @property
    def family(self) -> str:
        return family(self.kernels)

    @property
    def symptom(self) -> str:
        """What went wrong, coarsely enough that it stays the same while one bug's case shrinks."""
        seen = self.verdict.observation
        if seen.fault and seen.fault.at:
            name, region = seen.fault.at.operand.upper(), seen.fault.at.region
            if seen.fault.access == "write" or region == "inside":
                return f"stray write {_written(name)}"
            where = "past the end" if region == "past" else "before the start"
            return f"{seen.fault.access or 'access'} {where} of {name}"
        if seen.fault:
            return seen.fault.what
        if seen.changed or seen.strays:
            name = seen.changed[0].operand if seen.changed else seen.strays[0].first.operand
            return f"stray write {_written(name.upper())}"
        if seen.wrong:
            return POISONED if seen.wrong.wild else WRONG
        return "hang"


WRONG = "wrong result"
POISONED = "poison in the result"


def _written(name: str) -> str:
    return "outside C" if name == "C" else f"at {name}"


def confirm(harness: Harness, failure: Failure) -> Failure | None:
    """The failure as it recurs alone in a fresh worker, under the same placement."""
    for attempt in range(_TRIES):
        verdict = harness.run(failure.case, fresh=attempt == 0, patience=_HANG_PATIENCE)
        if verdict.kind == "hang" and not _anything_finishes(harness, failure.case):
            return None
        if verdict.failed:
            return failure._replace(verdict=verdict)
    return None


def _anything_finishes(harness: Harness, case: Case) -> bool:
    """Tells a hang from a machine that has stalled."""
    for size in (1, 8, 64):
        small = reshape(case, dict.fromkeys(DIMENSIONS, size))
        control = replace(small, lda=size, ldb=size, ldc=size, placement=harness.admission.plainest)
        if harness.run(control).passed:
            return True
    return False
