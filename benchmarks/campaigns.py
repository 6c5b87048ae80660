"""The rate of a whole campaign, which with one worker counts only launches that differ in their case or algorithm.

python benchmarks/campaigns.py cublaslt --corpus DIR --workers 8 --seconds 60

With a corpus that an earlier run has filled, that run's bugs are known from the start. No reproducer is run.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import click

from gemmfuzz.campaign import Campaign
from gemmfuzz.campaign.nodes import Rig
from gemmfuzz.campaign.plan import Plan
from gemmfuzz.campaign.state import Progress
from gemmfuzz.campaign.tally import Tally
from gemmfuzz.cli.options import DURATION, PATH, SIZE
from gemmfuzz.generate import engines
from gemmfuzz.remote import open_nodes
from gemmfuzz.space import only
from gemmfuzz.store.corpus import Corpus
from gemmfuzz.triage.triage import Triage
from gemmharness import targets
from gemmharness.harness import Options, find_target
from gemmharness.model import DEFAULT_MAX_FAULTS, Budget, Call, Verdict

_WINDOW = 10


def rate(
    spec: targets.Spec, folder: Path | None, workers: int, seconds: float, options: Options, budget: Budget,
    clauses: tuple[str, ...] = (), seed: int = 0,
) -> float:  # fmt: skip
    """Prints each window, and gives the rate from the end of the first to the end of the last."""
    marks: list[Progress] = []

    def tick(now: Progress) -> None:
        if now.cases and (not marks or now.seconds >= marks[-1].seconds + _WINDOW):
            if marks:
                print(
                    f"  {now.seconds:5.0f} s {_between(marks[-1], now):8,.0f}/s  {now.searches} searches, "
                    f"{now.kernels:,} kernels, {now.failing} bugs, {budget.faults} faults, {now.avoided:,} avoided "
                    f"{now.activity}",
                    flush=True,
                )
            marks.append(now)

    seen, count = set[int](), Tally.count

    def counting(tally: Tally, case: Call, verdict: Verdict) -> None:
        seen.update([hash(case)] if verdict.passed or verdict.failed else [])
        count(tally, case, verdict)

    with (
        TemporaryDirectory() as scratch,
        open_nodes(Rig((spec,), options), budget, workers, (), None) as (harness, nodes),
    ):
        corpus, domain = Corpus(folder or Path(scratch)), only.narrow(harness.description.domains, only.parse(clauses))
        triage = Triage(harness, corpus, lambda x: print(f"  {x.status}: {x.finding.title}", flush=True), borrows=True)
        plan = Plan(domain, engines.select("both"), seed, seconds=seconds)
        campaign = Campaign(harness, corpus, triage, plan, nodes, aside=Rig((spec,), options))
        with mock.patch.object(Tally, "count", counting):
            campaign.run(tick)
    tally = campaign.tally
    distinct = len(seen) / tally.cases if seen else 1  # other processes' cases are not seen here
    print(
        f"  {tally.cases:,} cases; not checked: {dict(tally.unchecked)}; "
        f"{len(triage.flaky)} not confirmed; stopped on {tally.stop_reason}"
    )
    if len(marks) < 3:
        raise click.ClickException(f"the campaign must search for over {2 * _WINDOW} s")
    return _between(marks[1], marks[-1]) * distinct


def _between(earlier: Progress, later: Progress) -> float:
    return (later.cases - earlier.cases) / (later.seconds - earlier.seconds)


@click.command()
@click.argument("target")
@click.option("--corpus", type=PATH)
@click.option("--workers", default=1)
@click.option("--seconds", default=35.0)
@click.option("--deadline", type=DURATION)
@click.option("--memory", type=SIZE)
@click.option("--timeout", type=DURATION, default="2s")
@click.option("--max-faults", default=DEFAULT_MAX_FAULTS)
@click.option("--only", "clauses", multiple=True)
@click.option("--seed", default=0)
def main(
    target: str, corpus: Path | None, workers: int, seconds: float, deadline: float | None, memory: int | None,
    timeout: float, max_faults: int, clauses: tuple[str, ...], seed: int,
) -> None:  # fmt: skip
    options, budget = Options(memory=memory, timeout=timeout), Budget(deadline, max_faults)
    measured = rate(find_target(target), corpus, workers, seconds, options, budget, clauses, seed)
    print(f"{measured:,.0f} {'distinct ' if workers == 1 else ''}checked launches a second")


if __name__ == "__main__":
    main()
