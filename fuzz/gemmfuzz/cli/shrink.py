import time
from pathlib import Path

import click

from gemmfuzz.campaign.tally import Tally
from gemmfuzz.cli.console import Console
from gemmfuzz.cli.devices import choose
from gemmfuzz.cli.options import PATH, corpus_option, harness_options, interruptible, junit_option, target_option
from gemmfuzz.cli.summary import Summary
from gemmfuzz.findings.failure import Failure
from gemmfuzz.rerun import algorithms, replay
from gemmfuzz.results import outcome
from gemmfuzz.results.junit import Suite
from gemmfuzz.store.corpus import Corpus
from gemmfuzz.triage.triage import Triage
from gemmharness import targets
from gemmharness.harness import Harness, Options
from gemmharness.model import BadInput, Budget, Call, Stopped, Verdict


@click.command()
@click.argument("path", type=PATH)
@target_option
@corpus_option
@harness_options
@junit_option
def shrink(
    path: Path, target: str | None, folder: Path, memory: int | None, timeout: float, max_faults: int, guard: str,
    as_json: bool, devices: str | None, suite: Suite,
) -> None:  # fmt: skip
    """Shrink one failing case or finding, and save the result in the corpus."""
    console, started, tally = Console(as_json), time.monotonic(), Tally()
    budget = interruptible(Budget(max_faults=max_faults))
    entry, *others = replay.collect([path], None if target is None else targets.parse(target), "shrink")
    if others:
        raise BadInput(f"{path} holds {len(others) + 1} files, and shrink takes one")
    spec, why = (entry.target, "") if entry.target else targets.default()
    choose(devices, spec)
    corpus = Corpus(folder)
    with Harness(spec, Options(guard, memory, timeout), budget) as harness:
        console.target(harness, why)
        triage = Triage(harness, corpus, console.bug)
        try:
            if _examine(harness, triage, tally, entry).passed:
                console.say("The case passes, so there is nothing to shrink.")
            tally.stop_reason = "done"
        except Stopped as stop:
            tally.stop_reason = str(stop)
        finally:
            summary = Summary(harness, tally, triage, outcome.of_shrink(harness, tally, triage))
            summary.tell(console, suite, time.monotonic() - started)


def _examine(harness: Harness, triage: Triage, tally: Tally, entry: replay.Entry) -> Verdict:
    placed = harness.place(entry.case)
    if isinstance(placed, Verdict):
        tally.count(entry.case, placed)
        return placed
    cases = algorithms.to_replay(harness, placed, entry.kernels)
    return algorithms.worst((case, _examine_one(harness, triage, tally, case)) for case in cases)[1]


def _examine_one(harness: Harness, triage: Triage, tally: Tally, placed: Call) -> Verdict:
    kernels = harness.probe(placed)  # first, so that no stop can fall between a failure and its triage
    verdict = harness.run(placed)
    tally.count(placed, verdict)
    if verdict.failed:
        triage.examine(Failure(placed, verdict, kernels), in_full=True)
    return verdict
