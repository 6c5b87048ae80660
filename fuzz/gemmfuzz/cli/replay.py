import time
from collections import Counter
from pathlib import Path

import click

from gemmfuzz.cli.console import Console
from gemmfuzz.cli.devices import choose
from gemmfuzz.cli.options import PATH, harness_options, interruptible, junit_option, target_option
from gemmfuzz.cli.status import LINE_SECONDS
from gemmfuzz.rerun import replay as stored
from gemmfuzz.rerun.recheck import Recheck
from gemmfuzz.results import outcome
from gemmfuzz.results.junit import Suite
from gemmharness import targets
from gemmharness.harness import Options, find_target
from gemmharness.model import Budget


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@target_option
@harness_options
@junit_option
def replay(
    paths: tuple[Path, ...], target: str | None, memory: int | None, timeout: float, max_faults: int | None, guard: str,
    as_json: bool, devices: str | None, suite: Suite,
) -> None:  # fmt: skip
    """Run cases and findings again. Each PATH is a file, a folder of them, or FILE.jsonl:LINE."""
    console, budget = Console(as_json), interruptible(Budget(max_faults=max_faults))
    entries = stored.Stored(paths, None if target is None else find_target(target), "replay")
    default, why = targets.default()
    choose(devices, *(each or default for each in entries.targets))
    if None in entries.targets:
        console.say(f"Cases run on {default} (the default, since {why})")
    results, counts, stopped = [], Counter[str](), False
    started = told = time.monotonic()
    for entry, result in stored.replay(entries, default, Options(guard, memory, timeout), budget):
        suite.add_replayed(entry.target or default, entry, result, time.monotonic() - started)
        results.append(_to_json(entry, result))
        word, detail = _in_words(entry, result)
        counts[word] += 1
        if not (stopped and result.stopped):  # one line stands for all the rest
            console.say(f"{word:13} {entry.path}{f': {detail}' if detail else ''}")
        stopped, started = result.stopped, time.monotonic()
        if started - told >= LINE_SECONDS:
            console.progress(f"{len(results):,} of {len(entries):,} replayed")
            told = started
    problems = outcome.of_replay(str(each["verdict"]) for each in results)
    for problem in problems:
        suite.add_problem(problem)
    tally = ", ".join(f"{number:,} {kind}" for kind, number in counts.most_common())
    console.say("; ".join([tally, *(each.why for each in problems)]))
    console.result({"results": results})


def _in_words(entry: stored.Entry, result: Recheck) -> tuple[str, str]:
    finding, verdict = entry.finding, result.verdict
    if finding and result.status in ("known", "fixed"):
        return result.status, finding.title + (f" ({finding.link})" if finding.link else "")
    if finding and verdict.kind == "refused":
        return verdict.kind, f"{verdict.reason}; if the target now means to decline it, delete the finding"
    word = result.status if result.status in ("undecided", "unpromised") else verdict.kind
    return word, "; ".join(filter(None, (verdict.reason, result.note)))


def _to_json(entry: stored.Entry, result: Recheck) -> dict[str, object]:
    verdict, status = result.verdict, None if result.status == "undecided" else result.status
    reason = "; ".join(filter(None, (verdict.reason, result.note)))
    return {"path": str(entry.path), "verdict": verdict.kind, "reason": reason, "status": status}
