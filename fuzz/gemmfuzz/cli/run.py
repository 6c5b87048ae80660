import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from gemmfuzz.campaign import Campaign, width
from gemmfuzz.campaign.nodes import Rig
from gemmfuzz.campaign.plan import Plan
from gemmfuzz.cli.console import Console
from gemmfuzz.cli.devices import choose
from gemmfuzz.cli.options import (
    DEFAULT_SECONDS,
    DURATION,
    corpus_option,
    harness_options,
    interruptible,
    junit_option,
    only_option,
    seed_option,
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
from gemmharness.harness import Harness, Options, find_targets
from gemmharness.model import BadInput, Budget, CannotTest, Stopped, count, listed, show_bytes
from gemmharness.targets import Spec


@click.command()
@click.argument("target", required=False)
@click.option(
    "--time", "seconds", type=DURATION, help="How long to search. Default: 60s; none with --cases or --deadline."
)
@click.option("--deadline", type=DURATION, help="A limit on everything, start-up and shrinking included.")
@click.option("--cases", type=click.IntRange(1), help="Stop after checking this many cases.")
@seed_option
@click.option("--engine", type=click.Choice(("both", *engines.NAMES)), default="both", show_default=True)
@only_option
@click.option("--max-findings", type=click.IntRange(1), help="Stop at this many findings.")
@click.option(
    "--checklist", type=click.Choice(("first", "only", "skip")), default="first", show_default=True,
    help="The fixed cases that cross every boundary. `only` is for CI.",
)  # fmt: skip
@workers_option
@click.option("--ray", metavar="ADDRESS", help="Search on this Ray cluster: HOST:PORT, or auto.")
@corpus_option
@harness_options
@junit_option
def run(
    target: str | None, seconds: float | None, deadline: float | None, cases: int | None, seed: int, engine: str,
    clauses: tuple[str, ...], max_findings: int | None, folder: Path, memory: int | None, timeout: float,
    max_faults: int | None, guard: str, as_json: bool, workers: int | None, ray: str | None, devices: str | None,
    checklist: str, suite: Suite,
) -> None:  # fmt: skip
    """Search a target for bugs.

    TARGET is cublas[:PATH], cublaslt[:PATH], cupy, torch[:cuda|cpu], numpy, openblas, blas:PATH, demo, or
    FILE.py[:NAME] for your own functions (see `init`). The default is cublas if there is a GPU, else openblas.
    """
    console, budget = Console(as_json), interruptible(Budget(deadline, max_faults, lasts=True))
    default, why = targets.default()
    specs, why = ([default], why) if target is None else (find_targets(target), "")
    narrowing, names = only.parse(clauses), engines.select(engine)
    if ray is not None and (devices is not None or target is None):
        raise BadInput("with --ray, name the target, and leave out --devices: Ray gives each actor its GPU")
    plan = Plan(
        (),
        names,
        seed,
        checklist=checklist,
        seconds=seconds or (math.inf if cases or deadline else DEFAULT_SECONDS),
        cases=cases or math.inf,
        max_findings=max_findings or math.inf,
    )
    gpus, results = choose(devices, *specs), list[dict[str, Any]]()
    only_time_limits_it = budget.lasts and not (cases or max_findings) and checklist != "only"

    def search(spec: Spec) -> None:
        started, corpus, rig = time.monotonic(), Corpus(folder), Rig((spec,), Options(guard, memory, timeout))
        usual = partial(width.searches, corpus) if only_time_limits_it else None
        with open_nodes(rig, budget, workers, [] if spec.device.is_host else gpus, ray, usual) as (harness, nodes):
            own = replace(plan, domains=only.narrow(harness.description.domains, narrowing))
            console.target(harness, why)
            console.say(_intent(harness, own, corpus, folder, len(nodes)))
            if engine == "both" and "atheris" not in names and checklist != "only":
                console.say(f"{engines.NO_ATHERIS}, so only Hypothesis runs")
            triage = Triage(harness, corpus, console.bug)
            campaign = Campaign(harness, corpus, triage, own, nodes, aside=rig)
            if checklist != "only":
                _introduce(console, campaign.imported)
            try:
                with showing(console) as show:
                    campaign.run(show)
            finally:
                seconds = time.monotonic() - started
                results.append(
                    _summary(harness, triage, campaign, own).tell(
                        console, suite, seconds, seed=own.seed, engines=names, features=len(campaign.cover),
                        kernels=len(campaign.kernels), imported=campaign.imported.counts(), workers=len(nodes) or 1,
                        lost_searches=campaign.lost_nodes,
                    )
                )  # fmt: skip

    try:
        if specs[1:]:
            _each(specs, search, budget, console, suite)
        else:
            search(specs[0])
    finally:
        if results or specs[1:]:
            console.result({"targets": results} if specs[1:] else results[0])


def _each(specs: list[Spec], search: Callable[[Spec], None], budget: Budget, console: Console, suite: Suite) -> None:
    """A target that cannot be tested here keeps no other from its turn."""
    for done, spec in enumerate(specs):
        if done:
            console.say("")
        try:
            with budget.share(len(specs) - done, len(specs)):
                search(spec)
        except (CannotTest, Stopped) as error:
            console.say(f"{spec} was not tested: {(problem := outcome.of_error(error)).why}")
            suite.add_whole(spec, [problem])


def _intent(harness: Harness, plan: Plan, corpus: Corpus, folder: Path, nodes: int) -> str:
    memory = harness.admission.memory
    searching = show_bytes(min(memory, harness.search_memory * max(nodes, 1)))
    search = f"with {' and '.join(plan.engines)}, seed {plan.seed}, within {searching}"
    checklist = f"Running the checklist within {show_bytes(memory)}"
    work = {"skip": f"Searching {search}", "only": checklist, "first": f"{checklist}, then searching {search}"}[
        plan.checklist
    ]
    return f"{work}; {f'{nodes} workers; ' if nodes > 1 else ''}corpus {folder} ({count(len(corpus), 'case')})"


def _summary(harness: Harness, triage: Triage, campaign: Campaign, plan: Plan) -> Summary:
    tally, checklist = campaign.tally, campaign.checklist
    problems = outcome.of_run(harness, tally, triage, checklist.items if checklist else ())
    notes = [*_notes(campaign, plan), *_of_strangers(triage)] if plan.checklist != "only" else []
    return Summary(harness, tally, triage, problems, notes, checklist)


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
