import time
from collections import Counter
from pathlib import Path

import click

from gemmfuzz import replay as stored
from gemmfuzz.cli import Exit
from gemmfuzz.cli.console import Console
from gemmfuzz.cli.options import PATH, harness_options, interruptible, junit_option, target_option
from gemmfuzz.devices import choose
from gemmfuzz.junit import Suite
from gemmharness import targets
from gemmharness.budget import Budget
from gemmharness.harness import Options
from gemmharness.verdict import FAILURES


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@target_option
@harness_options
@junit_option
def replay(
    paths: tuple[Path, ...], target: str | None, memory: int | None, timeout: float, max_faults: int, guard: str,
    as_json: bool, devices: str | None, suite: Suite,
) -> Exit:  # fmt: skip
    """Run cases and findings again. Each PATH is a file, or a folder of them."""
    console, budget = Console(as_json), interruptible(Budget(max_faults=max_faults))
    entries = stored.collect(paths, None if target is None else targets.parse(target), "replay")
    default, why = targets.default()
    choose(devices, *(entry.target or default for entry in entries))
    if any(entry.target is None for entry in entries):
        console.say(f"Cases run on {default} (the default, since {why})")
    results, counts, previous = [], Counter[str](), ""
    started = time.monotonic()
    for entry, verdict in stored.replay(entries, default, Options(guard, memory, timeout), budget):
        suite.add_replayed(entry.target or default, entry.path, verdict, entry.finding, time.monotonic() - started)
        status, started = entry.status(verdict), time.monotonic()
        results.append({"path": str(entry.path), "verdict": verdict.kind, "reason": verdict.reason, "status": status})
        word, detail = status if status in ("known", "fixed") else verdict.kind, verdict.reason
        if entry.finding and word == status:
            detail = entry.finding.title + f" ({entry.finding.link})" * bool(entry.finding.link)
        counts[word] += 1
        if verdict.reason != previous or not previous.startswith(stored.STOPPED):  # one line stands for all the rest
            console.say(f"{word:13} {entry.path}{f': {detail}' if detail else ''}")
        previous = verdict.reason
    console.say(", ".join(f"{number:,} {kind}" for kind, number in counts.most_common()))
    console.result({"results": results})
    if counts.keys() & set(FAILURES):
        return Exit.FAILED
    return Exit.OWN_ERROR if counts["error"] else Exit.COULD_NOT_TEST if counts["skipped"] else Exit.OK
