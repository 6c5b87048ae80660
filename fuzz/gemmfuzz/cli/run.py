import math
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

import click

from gemmfuzz.campaign import Campaign
from gemmfuzz.campaign.nodes import Rig
from gemmfuzz.campaign.plan import Plan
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
    workers_option,
)
from gemmfuzz.cli.status import showing
from gemmfuzz.cli.summary import Summary
from gemmfuzz.findings.show import describe
from gemmfuzz.generate import engines
from gemmfuzz.generate.imported import Imported
from gemmfuzz.remote import open_nodes
from gemmfuzz.results import outcome
from gemmfuzz.results.junit import Suite
from gemmfuzz.space import only
from gemmfuzz.store.corpus import Corpus
from gemmfuzz.triage.triage import Triage
from gemmharness import targets
from gemmharness.harness import Options, find_target
from gemmharness.model import BadInput, Budget, count, listed, show_bytes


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
@workers_option
@click.option("--ray", metavar="ADDRESS", help="Search on this Ray cluster: HOST:PORT, or auto.")
@corpus_option
@harness_options
@junit_option
def run(
    target: str | None, seconds: float | None, deadline: float | None, cases: int | None, seed: int | None, engine: str,
    clauses: tuple[str, ...], max_findings: int | None, folder: Path, memory: int | None, timeout: float,
    max_faults: int, guard: str, as_json: bool, workers: int | None, ray: str | None, devices: str | None,
    suite: Suite,
) -> None:  # fmt: skip
    """Search a target for bugs.

    TARGET is cublas[:PATH], cublaslt[:PATH], cupy, torch[:cuda|cpu], numpy, openblas, blas:PATH, demo, or
    FILE.py[:NAME] for a function of your own (see `init`). The default is cublas if there is a GPU, else openblas.
    """
    console, started = Console(as_json), time.monotonic()
    budget = interruptible(Budget(deadline, max_faults))
    spec, why = targets.default() if target is None else (find_target(target), "")
    narrowing, names, corpus = only.parse(clauses), engines.select(engine), Corpus(folder)
    seed = secrets.randbelow(1 << 31) if seed is None else seed
    if ray is not None and (devices is not None or target is None):
        raise BadInput("with --ray, name the target, and leave out --devices: Ray gives each actor its GPU")
    rig, gpus = Rig((spec,), Options(guard, memory, timeout)), choose(devices, spec)
    with open_nodes(rig, budget, workers, gpus, ray) as (harness, nodes):
        plan = Plan(
            only.narrow(harness.description.domains, narrowing),
            names,
            seed,
            seconds=seconds or (math.inf if cases or deadline else DEFAULT_SECONDS),
            cases=cases or math.inf,
            max_findings=max_findings or math.inf,
        )
        console.target(harness, why)
        console.say(
            f"Searching with {' and '.join(names)}, seed {seed}, within {show_bytes(harness.admission.memory)}; "
            + (f"{len(nodes)} workers; " if len(nodes) > 1 else "")
            + f"corpus {folder} ({count(len(corpus), 'case')})"
        )
        if engine == "both" and "atheris" not in names:
            console.say(f"{engines.NO_ATHERIS}, so only Hypothesis runs")
        triage = Triage(harness, corpus, console.bug)
        campaign = Campaign(harness, corpus, triage, plan, nodes, aside=rig)
        _introduce(console, campaign.imported)
        try:
            with showing(console) as show:
                campaign.run(show)
        finally:
            tally, reached = campaign.tally, {"features": len(campaign.cover), "kernels": len(campaign.kernels)}
            notes = [*_notes(campaign, plan), *_of_strangers(triage)]
            summary = Summary(harness, tally, triage, outcome.of_run(harness, tally, triage), notes)
            summary.tell(
                console, suite, time.monotonic() - started, seed=seed, engines=names, **reached,
                imported=campaign.imported.counts(), workers=len(nodes) or 1, lost_searches=campaign.lost_nodes,
            )  # fmt: skip


def _notes(campaign: Campaign, plan: Plan) -> Iterator[str]:
    if configs := [each for domain in plan.domains for each in domain.configs if each]:
        left = [each for each in configs if each not in campaign.tally.configs]
        checked = f"{len(configs) - len(left):,} of {count(len(configs), 'configuration')} checked"
        yield checked + (f"; the first that was not: {left[0]}" if left else "")
    if unheld := sorted(campaign.tally.unheld):
        yield f"only the first configuration of {', '.join(unheld)} ran; to test each, declare config={unheld[0]}"
    if lost := campaign.lost_nodes:
        yield f"a search was lost {count(len(lost), 'time')}, and its work went to the others; the first, {lost[0]}"
    if unchecked := campaign.imported.unchecked:
        yield (
            f"{count(len(unchecked), 'imported shape')} never checked, for lack of memory or time or as "
            f"the target refused; the first: {describe(unchecked[0])}"
        )


def _of_strangers(triage: Triage) -> Iterator[str]:
    if strangers := triage.strangers:
        names = listed(sorted({each.target.label for each in strangers}))
        yield (
            f"{count(len(strangers), 'finding')} in the corpus, of {names}, did not count as this target's; their "
            "cases were tried first, but their marks do not apply"
        )


def _introduce(console: Console, imported: Imported) -> None:
    if imported.cases:
        console.say(f"Replaying {count(len(imported.cases), 'imported case')}, and stretching each to the boundaries")
    for cases, what in ((imported.changed, "changed to suit the target"), (imported.left_out, "left out")):
        if cases:
            case, why = cases[0]
            console.say(f"  {count(len(cases), 'imported case')} {what}; the first, {describe(case)}: {why}")
