"""What `diff` prints."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from gemmfuzz.cli import diff_bits
from gemmfuzz.cli.console import Console
from gemmfuzz.diff.comparison import Comparison
from gemmfuzz.diff.ledger import CHANGES, FIXED, NEW, NEWLY_FAILING, OLD, UNDECIDED, Entry
from gemmfuzz.findings.show import describe
from gemmharness.harness import Harness
from gemmharness.model import count
from gemmharness.operators import casefile

_PROGRESS_SECONDS = 10
_OF_A_FINDING = ("id", "title", "kind", "case", "control", "cause")


def targets(console: Console, old: Harness, new: Harness) -> None:
    for side, harness in ((OLD, old), (NEW, new)):
        versions = harness.description.versions
        named = ": ".join(filter(None, (str(harness.spec), versions.get("version"))))
        console.say(f"{side} is {named}, on {versions['device']}")
    if dropped := [each for each in old.description.domain.types if each not in new.description.domain.types]:
        console.say(f"Only OLD takes {', '.join(map(str, dropped))}")


def entry(console: Console, entry: Entry) -> None:
    finding, heading = entry.bug.finding, entry.change.replace("-", " ").upper()
    if entry.change == NEWLY_FAILING:
        console.say("", f"{heading}: OLD passes the case of this finding")
        console.bug(entry.bug)
        return
    rows = {
        "case": describe(entry.bug.instance.case),
        entry.side: finding.kind,
        _other(entry): ": ".join(filter(None, (entry.other.kind, entry.other.reason))),
        "stored": entry.path and entry.path.parent,
    }
    console.say("", f"{heading} {finding.id}: {finding.title}", *(f"  {k:8} {v}" for k, v in rows.items() if v), "")


def ticker(console: Console, comparison: Comparison, started: float) -> Callable[[], None]:
    shown = 0

    def tick() -> None:
        nonlocal shown
        if (periods := math.floor((seconds := time.monotonic() - started) / _PROGRESS_SECONDS)) > shown:
            shown = periods
            found = f"{count(len(comparison.ledger.entries), 'bug')}, {len(comparison.bits.changes):,} with other bits"
            console.progress(f"{seconds:6.0f} s  {comparison.tally.cases:,} cases, {found}")

    return tick


def lines(comparison: Comparison, seconds: float) -> list[str]:
    tally, entries, faults = comparison.tally, comparison.ledger.entries, comparison.new.budget.faults
    lost = f", {count(faults, 'GPU fault')}" if faults else ""
    changes = Counter(each.change for each in entries)
    bugs = (f"{changes[x]:,} {x.replace('-', ' ')}" for x in CHANGES if changes[x] or x != UNDECIDED)
    return [
        f"Bugs: {', '.join(bugs)}, from {count(tally.cases, 'case')} ({tally.boundary_cases:,} at a boundary) "
        f"in {seconds:.1f} s{lost}; stopped on {tally.stop_reason}",
        *(f"  {note}" for note in _notes(comparison)),
        *diff_bits.lines(comparison.bits),
    ]


def summarise(console: Console, comparison: Comparison, seed: int, seconds: float) -> None:
    tally, entries = comparison.tally, comparison.ledger.entries
    console.say(*lines(comparison, seconds))
    console.result(
        {
            "old": str(comparison.old.spec),
            "new": str(comparison.new.spec),
            "cases": tally.cases,
            "boundary_cases": tally.boundary_cases,
            "refused": tally.uncompared["refused"],
            "skipped": tally.uncompared["skipped"],
            "errors": tally.uncompared["error"],
            "avoided": tally.avoided,
            "newly_refused": [{"case": casefile.to_json(case), "reason": why} for case, why in tally.newly_refused],
            "pending": sorted(map(str, set(tally.pending))),
            "seconds": round(seconds, 3),
            "stop_reason": tally.stop_reason,
            "seed": seed,
            "findings": [_finding(each) for each in entries],
            "bits": diff_bits.to_json(comparison.bits),
        }
    )


def _notes(comparison: Comparison) -> Iterator[str]:
    tally = comparison.tally
    if not tally.cases:
        yield "no case was judged on both targets, so this says nothing about them"
    for kind, number in tally.uncompared.items():
        yield f"{number:,} {kind}; the commonest reason, {tally.reasons[kind]}"
    if tally.newly_refused:
        case, why = tally.newly_refused[0]
        yield f"NEW refuses {count(len(tally.newly_refused), 'case')} that OLD computes; the first: {describe(case)}"
        yield f"  {why}"
    if tally.avoided:
        yield f"{tally.avoided:,} not run on both, to spare a target a crash that is already a finding"
    for path, why in tally.skipped_findings.items():
        yield f"{path.parent} was skipped {why}"
    if tally.unreached:
        yield f"{count(tally.unreached, 'case')} of the corpus not reached"
    if pending := set(tally.pending):
        yield f"{count(len(pending), 'failure')} on NEW not confirmed or not examined; kept in {pending.pop().parent}"
    for side, harness in ((OLD, comparison.old), (NEW, comparison.new)):
        if harness.lost:
            yield f"{side} lost {count(len(harness.lost), 'worker')} with no case to blame, first as {harness.lost[0]}"


def _other(entry: Entry) -> str:
    return OLD if entry.side == NEW else NEW


def _finding(entry: Entry) -> dict[str, Any]:
    written = entry.bug.finding.to_json()
    return {key: written[key] for key in _OF_A_FINDING} | {
        "status": "fixed" if entry.change == FIXED else entry.bug.status,
        "path": entry.path and str(entry.path),
        "change": entry.change,
        entry.side.lower(): entry.bug.finding.kind,
        _other(entry).lower(): entry.other.kind,
    }
