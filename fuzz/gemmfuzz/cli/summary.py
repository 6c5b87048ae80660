"""How `run` and `shrink` end."""

from typing import Any

from gemmfuzz.bugs import Bug
from gemmfuzz.campaign import Tally
from gemmfuzz.cli import Exit
from gemmfuzz.cli.console import Console, count
from gemmfuzz.triage import Triage
from gemmharness import casefile
from gemmharness.harness import Harness

_BANDS_SHOWN = 4


def summarise(console: Console, harness: Harness, tally: Tally, triage: Triage, seconds: float, **extra: Any) -> None:
    faults = f", {count(harness.budget.faults, 'GPU fault')}" if harness.spec.device == "cuda" else ""
    known = len(triage.failing) - len(triage.new)
    console.say(
        f"{count(len(triage.new), 'finding')}{f' and {known:,} known' * bool(known)} from {count(tally.cases, 'case')} "
        f"({tally.boundary_cases:,} at a boundary) in {seconds:.1f} s{faults}; stopped on {tally.stop_reason}"
    )
    for kind, number in tally.unchecked.items():
        console.say(f"  {number:,} {kind}; the first: {tally.reasons[kind]}")
    if tally.avoided:
        console.say(f"  {tally.avoided:,} not launched, as they would repeat a crash that is already a finding")
    if untested := tally.untested_bands:
        more = f"; and {len(untested) - _BANDS_SHOWN} more (see --json)" if len(untested) > _BANDS_SHOWN else ""
        console.say(f"  never checked, for lack of memory or time: {'; '.join(untested[:_BANDS_SHOWN])}{more}")
    for paths, what in ((triage.flaky, "not confirmed in a fresh worker"), (triage.unexamined, "not yet examined")):
        if paths:
            console.say(
                f"  {count(len(paths), 'failure')} {what}, so not among the findings; kept in {paths[0].parent}"
            )
    for path, why in triage.not_rechecked.items():
        console.say(f"  {path.parent} was not checked again: {why}")
    if harness.lost:
        console.say(f"  {count(len(harness.lost), 'worker')} lost with no case to blame; the first: {harness.lost[0]}")
    console.result(
        {
            "target": str(harness.spec),
            "cases": tally.cases,
            "boundary_cases": tally.boundary_cases,
            "refused": tally.unchecked["refused"],
            "skipped": tally.unchecked["skipped"],
            "errors": tally.unchecked["error"],
            "avoided": tally.avoided,
            "pending": [str(path) for path in (*triage.flaky, *triage.unexamined)],
            "skipped_by_boundary": dict(sorted(tally.skipped_bands.items())),
            "unchecked_boundaries": untested,
            "gpu_faults": harness.budget.faults,
            "seconds": round(seconds, 3),
            "stop_reason": tally.stop_reason,
            **extra,
            "findings": [_finding(bug) for bug in triage.bugs],
        }
    )


def exit_status(harness: Harness, tally: Tally, triage: Triage, *, tested: bool) -> Exit:
    if triage.new:
        return Exit.FAILED
    if tally.unchecked["error"]:
        return Exit.OWN_ERROR
    doubtful = triage.unexamined or triage.flaky or triage.not_rechecked or harness.lost
    return Exit.OK if tested and not doubtful else Exit.COULD_NOT_TEST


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
