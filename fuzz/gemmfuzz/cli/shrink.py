import time
from pathlib import Path

import click

from gemmfuzz.campaign.tally import Tally
from gemmfuzz.cli.console import Console
from gemmfuzz.cli.devices import choose
from gemmfuzz.cli.options import PATH, corpus_option, harness_options, interruptible, junit_option, target_option
from gemmfuzz.cli.summary import Summary
from gemmfuzz.findings.failure import Failure
from gemmfuzz.rerun import replay
from gemmfuzz.rerun.stored import run_again, worst
from gemmfuzz.results import outcome
from gemmfuzz.results.junit import Suite
from gemmfuzz.store.corpus import Corpus
from gemmfuzz.triage.triage import Triage
from gemmharness import targets
from gemmharness.harness import Harness, Options, find_target
from gemmharness.model import BadInput, Budget, Stopped


@click.command()
@click.argument("path", type=PATH)
@target_option
@corpus_option
@harness_options
@junit_option
def shrink(
    path: Path, target: str | None, folder: Path, memory: int | None, timeout: float, max_faults: int | None,
    guard: str, as_json: bool, devices: str | None, suite: Suite,
) -> None:  # fmt: skip
    """Shrink one failing case or finding, and save the result in the corpus."""
    console, started, tally = Console(as_json), time.monotonic(), Tally()
    budget = interruptible(Budget(max_faults=max_faults))
    stored = replay.Stored([path], None if target is None else find_target(target), "shrink")
    if len(stored) > 1:
        raise BadInput(f"{path} holds {len(stored):,} cases or findings, and shrink takes one")
    (entry,) = stored
    spec, why = (entry.target, "") if entry.target else targets.default()
    choose(devices, spec)
    corpus = Corpus(folder)
    with Harness(spec, Options(guard, memory, timeout), budget) as harness:
        console.target(harness, why)
        triage = Triage(harness, corpus, console.bug)
        try:
            ran = worst(run_again(harness, entry.case, entry.kernels, exactly=False))
            tally.count(ran.case, ran.verdict)
            if ran.verdict.failed:
                triage.examine(Failure(*ran), in_full=True)
            elif ran.verdict.passed:
                console.say("The case passes, so there is nothing to shrink.")
            tally.stop_reason = "done"
        except Stopped as stop:
            tally.stop_reason = str(stop)
        finally:
            summary = Summary(harness, tally, triage, outcome.of_shrink(harness, tally, triage))
            console.result(summary.tell(console, suite, time.monotonic() - started))
