"""How `run` and `shrink` end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from gemmfuzz.campaign.checklist import Checklist
from gemmfuzz.campaign.tally import Tally
from gemmfuzz.cli import checklist
from gemmfuzz.cli.console import Console
from gemmfuzz.findings.failure import Failure
from gemmfuzz.findings.show import describe
from gemmfuzz.results import outcome
from gemmfuzz.results.junit import Suite
from gemmfuzz.results.outcome import Outcome, Problem
from gemmfuzz.triage.bugs import Bug
from gemmfuzz.triage.triage import Triage
from gemmharness.harness import Harness
from gemmharness.model import count
from gemmharness.operators import casefile

_URGENCY = attrgetter("finding.urgency")


@dataclass
class Summary:
    harness: Harness
    tally: Tally
    triage: Triage
    problems: Sequence[Problem]
    notes: Sequence[str] = ()
    checklist: Checklist | None = None

    def tell(self, console: Console, suite: Suite, seconds: float, **extra: Any) -> dict[str, Any]:
        """Gives the JSON object."""
        tally, triage, target = self.tally, self.triage, self.harness.spec
        untested = (each.why for each in self.problems if each.outcome == Outcome.COULD_NOT_TEST)
        rest = (*self._accounts(), *self._apart(), *self._unchecked(), *untested, *self.notes)
        lines = [self._headline(seconds), *(f"  {line}" for line in rest)]
        console.say(*(checklist.lines(self.checklist) if self.checklist else ()), *lines)
        items = self.checklist.items if self.checklist else []
        for item in items:
            suite.add_row(target, item)
        for bug in triage.bugs:
            suite.add_finding(target, bug.finding, bug.path, outcome.of_bug(bug), bug.note or bug.status)
        suite.add_whole(target, self.problems, "\n".join(lines), seconds)
        return {
            "target": str(self.harness.spec),
            "cases": tally.cases,
            "boundary_cases": tally.boundary_cases,
            "refused": tally.unchecked["refused"],
            "skipped": tally.unchecked["skipped"],
            "commonest_refusal": tally.reasons["refused"] if tally.unchecked["refused"] else None,
            "errors": tally.unchecked["error"],
            "avoided": tally.avoided,
            "pending": [str(path) for path in (*triage.flaky, *triage.unexamined)],
            "skipped_by_boundary": dict(sorted((str(band), number) for band, number in tally.skipped_bands.items())),
            "unchecked_boundaries": [str(x.row) for x in items if not x.is_crossed],
            "checklist": [checklist.as_json(x) for x in items],
            "gpu_faults": self.harness.budget.faults,
            "seconds": round(seconds, 3),
            "stages": self.harness.budget.stopwatch.read(),
            "stop_reason": tally.stop_reason,
            **extra,
            "failures": {bug.finding.id: bug.failures for bug in triage.failing},
            "regressions": [bug.finding.id for bug in triage.new if bug.finding.history],
            "unpromised": [_unpromised(*each) for each in triage.unpromised.groups.values()],
            "findings": [_finding(bug) for bug in sorted(triage.bugs, key=_URGENCY)],
        }

    def _headline(self, seconds: float) -> str:
        tally, triage = self.tally, self.triage
        faults = f", {count(self.harness.budget.faults, 'GPU fault')}" if self.harness.spec.device.costly_faults else ""
        known = len(triage.failing) - len(triage.new)
        source = f"{count(tally.cases, 'case')} ({tally.boundary_cases:,} at a boundary)"
        if self.checklist:
            source = f"the checklist and {source}" if tally.cases else "the checklist"
        return (
            f"{count(len(triage.new), 'finding')}{f' and {known:,} known' if known else ''} from "
            f"{source} in {seconds:.1f} s{faults}; "
            f"{ending(tally.stop_reason)}"
        )

    def _accounts(self) -> Iterator[str]:
        for bug in sorted(self.triage.failing, key=_URGENCY):
            known = ", known," if bug.status == "known" else ""
            yield f"{bug.finding.id}{known} accounts for {count(bug.failures, 'failure')}: {bug.finding.title}"

    def _apart(self) -> Iterator[str]:
        for path, why in self.triage.set_apart.items():
            yield f"{path.parent} does not count: {why}"
        if groups := self.triage.unpromised.groups.values():
            total = count(sum(number for _, number in groups), "failure")
            yield f"{total} in configurations that the library does not promise, which do not count:"
            for first, number in groups:
                yield f"  {number:,} like {describe(first.case)}, {first.case.algo}: {first.verdict.kind}"

    def _unchecked(self) -> Iterator[str]:
        tally = self.tally
        for kind, number in tally.unchecked.items():
            where = ", all at a boundary" if (kind, number) == ("refused", tally.refusals.at_a_boundary) else ""
            yield f"{number:,} {kind}{where}; the commonest reason: {tally.reasons[kind]}"
        if tally.avoided:
            yield f"{tally.avoided:,} not launched, as they would have risked a crash like one already met"


def _finding(bug: Bug) -> dict[str, Any]:
    finding = bug.finding
    return {
        "id": finding.id,
        "title": finding.title,
        "kind": finding.kind,
        "status": bug.status,
        "path": str(bug.path),
        "case": casefile.to_json(finding.case),
        "control": finding.control and casefile.to_json(finding.control),
        "cause": finding.cause,
        "contiguous": (ordinary := finding.evidence.contiguous.case) and casefile.to_json(ordinary),
    }


def _unpromised(first: Failure, number: int) -> dict[str, Any]:
    verdict = first.verdict
    return {"case": casefile.to_json(first.case), "kind": verdict.kind, "reason": verdict.reason, "failures": number}


def ending(stop_reason: str) -> str:
    words = {"done": "finished", "time": "time is up", "nothing-to-run": "no more cases could be run"}
    is_an_option = stop_reason in ("cases", "deadline", "max-findings", "max-faults")
    return f"reached --{stop_reason}" if is_an_option else words.get(stop_reason, f"stopped: {stop_reason}")
