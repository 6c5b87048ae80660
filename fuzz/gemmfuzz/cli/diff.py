import math
import secrets
import time
from functools import partial
from pathlib import Path

import click

from gemmfuzz.cli.console import Console
from gemmfuzz.cli.devices import choose
from gemmfuzz.cli.options import (
    DEFAULT_SECONDS,
    DURATION,
    SEED,
    corpus_option,
    harness_options,
    interruptible,
    junit_option,
)
from gemmfuzz.diff import common
from gemmfuzz.results.junit import Suite
from gemmfuzz.results.outcome import Exit
from gemmfuzz.space import only
from gemmfuzz.store.corpus import Corpus
from gemmharness import targets
from gemmharness.harness import Options
from gemmharness.model import Budget, count, show_bytes


@click.command()
@click.argument("old_target")
@click.argument("new_target")
@click.option("--time", "seconds", type=DURATION, help="How long to compare. Default: 60s; none with --cases.")
@click.option("--cases", type=click.IntRange(1), help="Stop after comparing this many cases.")
@click.option("--exact", is_flag=True, help="A changed bit fails too.")
@click.option("--seed", type=SEED, metavar="N", help="Default: random, and printed.")
@click.option("--only", "clauses", multiple=True, metavar="KEY=VALUES", help="Narrow the cases, as in dtype=f16,bf16.")
@corpus_option
@harness_options
@junit_option
def diff(
    old_target: str, new_target: str, seconds: float | None, cases: int | None, exact: bool, seed: int | None,
    clauses: tuple[str, ...], folder: Path, memory: int | None, timeout: float, max_faults: int, guard: str,
    as_json: bool, devices: str | None, suite: Suite,
) -> None:  # fmt: skip
    """Show what a fix or an upgrade changed: bugs fixed, bugs new, and bits.

    The targets are named as for `run`. Exits 1 if a case passes on OLD_TARGET and fails on NEW_TARGET.
    """
    from gemmfuzz.cli import diff_junit  # these import NumPy, which no other verb waits for
    from gemmfuzz.cli import diff_summary as summary
    from gemmfuzz.diff.comparison import Comparison, Plan

    console, started = Console(as_json), time.monotonic()
    budget = interruptible(Budget(max_faults=max_faults))
    before, after = targets.parse(old_target), targets.parse(new_target)
    choose(devices, before, after)
    narrowing, corpus = only.parse(clauses), Corpus(folder)
    seed = secrets.randbelow(1 << 31) if seed is None else seed
    with common.harnesses(before, after, Options(guard, memory, timeout), budget) as (old, new):
        domain = only.narrow(common.domain(old.description.domain, new.description.domain), narrowing)
        plan = Plan(domain, seed, seconds or (math.inf if cases else DEFAULT_SECONDS), cases or math.inf, narrowing)
        summary.targets(console, old, new)
        console.say(
            f"Comparing with seed {seed}, within {show_bytes(new.admission.memory)} for each target; corpus {folder} "
            f"({count(len(corpus.findings), 'finding')}, {count(len(corpus), 'case')})"
        )
        comparison = Comparison(old, new, corpus, plan, partial(summary.entry, console))
        try:
            comparison.run(summary.ticker(console, comparison, started))
        finally:
            took = time.monotonic() - started
            summary.summarise(console, comparison, seed, took)
            diff_junit.fill(suite, comparison, took, exact=exact)
    if suite.status not in (Exit.OK, Exit.FAILED):
        console.say(f"It cannot vouch for NEW: {suite.checks[-1].message}")
