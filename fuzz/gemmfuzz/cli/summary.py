"""How `run` and `shrink` end."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from gemmfuzz.bugs import Bug
from gemmfuzz.campaign.tally import Tally
from gemmfuzz.cli import Exit
from gemmfuzz.cli.console import Console
from gemmfuzz.junit import Suite
from gemmfuzz.show import count
from gemmfuzz.triage import Triage
from gemmharness import casefile
from gemmharness.harness import Harness

_BANDS_SHOWN = 4


@dataclass
class Summary:
    harness: Harness
    tally: Tally
    triage: Triage
    untested: str  # why the work says nothing about the target, if so
    notes: Sequence[str] = ()

    @property
    def status(self) -> Exit:
        if self.triage.new:
            return Exit.FAILED
        if self.tally.unchecked["error"]:
            return Exit.OWN_ERROR
        return Exit.COULD_NOT_TEST if self.untested or any(self._doubts()) else Exit.OK

    def tell(self, console: Console, suite: Suite, seconds: float, **extra: Any) -> None:
        tally, triage, doubts = self.tally, self.triage, list(self._doubts())
        lines = [self._headline(seconds), *(f"  {line}" for line in (*self._unchecked(), *doubts, *self.notes))]
        lines += [self.untested] if self.untested and not triage.failing else []
        console.say(*lines)
        suite.add_campaign(
            self.harness.spec, triage.bugs, seconds, "\n".join(lines),
            could_not_test=filter(None, (self.untested, *doubts)) if self.status == Exit.COULD_NOT_TEST else (),
            errors=[tally.reasons["error"]] if self.status == Exit.OWN_ERROR else (),
        )  # fmt: skip
        console.result(
            {
                "target": str(self.harness.spec),
                "cases": tally.cases,
                "boundary_cases": tally.boundary_cases,
                "refused": tally.unchecked["refused"],
                "skipped": tally.unchecked["skipped"],
                "commonest_refusal": tally.reasons["refused"] if tally.unchecked["refused"] else None,
                "errors": tally.unchecked["error"],
                "avoided": tally.avoided,
                "pending": [str(path) for path in (*triage.flaky, *triage.unexamined)],
                "skipped_by_boundary": dict(sorted(tally.skipped_bands.items())),
                "unchecked_boundaries": tally.untested_bands,
                "gpu_faults": self.harness.budget.faults,
                "seconds": round(seconds, 3),
                "stop_reason": tally.stop_reason,
                **extra,
                "findings": [_finding(bug) for bug in triage.bugs],
            }
        )

    def _headline(self, seconds: float) -> str:
        tally, triage = self.tally, self.triage
        faults = f", {count(self.harness.budget.faults, 'GPU fault')}" if self.harness.spec.device == "cuda" else ""
        known = len(triage.failing) - len(triage.new)
        return (
            f"{count(len(triage.new), 'finding')}{f' and {known:,} known' * bool(known)} from "
            f"{count(tally.cases, 'case')} ({tally.boundary_cases:,} at a boundary) in {seconds:.1f} s{faults}; "
            f"stopped on {tally.stop_reason}"
        )

    def _unchecked(self) -> Iterator[str]:
        tally = self.tally
        for kind, number in tally.unchecked.items():
            if kind == "refused" and number > tally.cases:
                yield self._mostly_refused(number)
            else:
                yield f"{number:,} {kind}; the commonest reason: {tally.reasons[kind]}"
        if tally.avoided:
            yield f"{tally.avoided:,} not launched, as they would repeat a crash that was already met"
        if untested := tally.untested_bands:
            more = f"; and {len(untested) - _BANDS_SHOWN} more (see --json)" if len(untested) > _BANDS_SHOWN else ""
            yield f"never checked, for lack of memory or time: {'; '.join(untested[:_BANDS_SHOWN])}{more}"

    def _mostly_refused(self, number: int) -> str:
        reason, times = self.tally.reasons.commonest("refused")
        advice = "; if that is a limit of the kernel, declare it in @gemmfuzz.target" * self.harness.spec.is_own
        return (
            f"most cases were refused, {number:,} of {number + self.tally.cases:,}; "
            f"{times:,} for the commonest reason: {reason}{advice}"
        )

    def _doubts(self) -> Iterator[str]:
        triage, lost = self.triage, self.harness.lost
        for paths, what in ((triage.flaky, "not confirmed in a fresh worker"), (triage.unexamined, "not yet examined")):
            if paths:
                yield f"{count(len(paths), 'failure')} {what}, so not among the findings; kept in {paths[0].parent}"
        for case in triage.unsaved:
            yield f"this case failed, and could not be saved: {casefile.to_line(case)}"
        for path, why in triage.not_rechecked.items():
            yield f"{path.parent} was not checked again: {why}"
        if lost:
            yield f"{count(len(lost), 'worker')} lost with no case to blame; the first: {lost[0]}"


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
    }
