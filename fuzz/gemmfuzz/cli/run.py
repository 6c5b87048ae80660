import math
import secrets
import time
from pathlib import Path

import click

from gemmfuzz import engines, only
from gemmfuzz.campaign import Campaign, Plan
from gemmfuzz.cli import Exit
from gemmfuzz.cli.console import Console, count
from gemmfuzz.cli.options import DEFAULT_SECONDS, DURATION, SEED, corpus_option, harness_options, interruptible
from gemmfuzz.cli.summary import exit_status, summarise
from gemmfuzz.corpus import Corpus
from gemmfuzz.imported import Imported
from gemmfuzz.show import describe
from gemmfuzz.triage import Triage
from gemmharness import targets
from gemmharness.budget import Budget
from gemmharness.harness import Harness, Options
from gemmharness.units import show_bytes

_PROGRESS_SECONDS = 10


@click.command()
@click.argument("target", required=False)
@click.option(
    "--time", "seconds", type=DURATION, help="How long to search. Default: 60s; none with --cases or --deadline."
)
@click.option("--deadline", type=DURATION, help="A limit on everything, start-up and shrinking included.")
@click.option("--cases", type=click.IntRange(1), help="Stop after checking this many cases.")
@click.option("--seed", type=SEED, metavar="N", help="Default: random, and printed.")
@click.option("--engine", type=click.Choice(("both", *engines.NAMES)), default="both", show_default=True)
@click.option("--only", "clauses", multiple=True, metavar="KEY=VALUES", help="Narrow the search, as in dtype=f16,bf16.")
@click.option("--max-findings", type=click.IntRange(1), help="Stop at this many findings.")
@corpus_option
@harness_options
def run(
    target: str | None, seconds: float | None, deadline: float | None, cases: int | None, seed: int | None, engine: str,
    clauses: tuple[str, ...], max_findings: int | None, folder: Path, memory: int | None, timeout: float,
    max_faults: int, guard: str, as_json: bool,
) -> Exit:  # fmt: skip
    """Search a target for bugs.

    TARGET is cublas[:PATH], cublaslt[:PATH], cupy, torch[:cuda|cpu], numpy, openblas, blas:PATH or demo. The default
    is cublas if there is a GPU, else openblas.
    """
    console, started = Console(as_json), time.monotonic()
    budget = interruptible(Budget(deadline, max_faults))
    spec, why = targets.default() if target is None else (targets.parse(target), "")
    narrowing, names, corpus = only.parse(clauses), engines.select(engine), Corpus(folder)
    seed = secrets.randbelow(1 << 31) if seed is None else seed
    with Harness(spec, Options(guard, memory, timeout), budget) as harness:
        plan = Plan(
            only.narrow(harness.description.domain, narrowing),
            names,
            seed,
            seconds=seconds or (math.inf if cases or deadline else DEFAULT_SECONDS),
            cases=cases or math.inf,
            max_findings=max_findings or math.inf,
        )
        console.target(harness, why)
        console.say(
            f"Searching with {' and '.join(names)}, seed {seed}, within {show_bytes(harness.admission.memory)}; "
            f"corpus {folder} ({count(len(corpus.cases), 'case')})"
        )
        if engine == "both" and "atheris" not in names:
            console.say(f"{engines.NO_ATHERIS}, so only Hypothesis runs")
        triage = Triage(harness, corpus, console.bug)
        campaign = Campaign(harness, corpus, triage, plan)
        _introduce(console, campaign.imported)
        tally, next_line = campaign.tally, started + _PROGRESS_SECONDS

        def tick() -> None:
            nonlocal next_line
            if (now := time.monotonic()) >= next_line:
                next_line = now + _PROGRESS_SECONDS
                found = count(len(triage.failing), "finding")
                if campaign.coverage.kernels:
                    found = f"{count(len(campaign.coverage.kernels), 'kernel')}, {found}"
                console.progress(
                    f"{now - started:6.0f} s  {tally.cases:,} cases, {len(campaign.coverage):,} features, {found}"
                )

        try:
            campaign.run(tick)
        finally:
            reached = {"features": len(campaign.coverage), "kernels": len(campaign.coverage.kernels)}
            extra = {"seed": seed, "engines": names, **reached, "imported": campaign.imported.counts()}
            summarise(console, harness, tally, triage, time.monotonic() - started, **extra)
            if unchecked := campaign.imported.unchecked:
                console.say(
                    f"  {count(len(unchecked), 'imported shape')} never checked, for lack of memory or time or as "
                    f"the target refused; the first: {describe(unchecked[0])}"
                )
    if not tally.boundary_cases and not triage.failing:
        console.say("No case at a boundary was checked, so this says nothing about the target.")
    return exit_status(harness, tally, triage, tested=tally.boundary_cases > 0)


def _introduce(console: Console, imported: Imported) -> None:
    if imported.cases:
        console.say(f"Replaying {count(len(imported.cases), 'imported case')}, and stretching each to the boundaries")
    for cases, what in ((imported.changed, "changed to suit the target"), (imported.left_out, "left out")):
        if cases:
            case, why = cases[0]
            console.say(f"  {count(len(cases), 'imported case')} {what}; the first, {describe(case)}: {why}")
