"""How soon atheris finds a bug behind nested conditions in a Python target, with and without the lines as feedback."""

from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import click

from gemmfuzz.campaign import Campaign
from gemmfuzz.campaign.plan import Plan
from gemmfuzz.generate.engines import Engine
from gemmfuzz.store.corpus import Corpus
from gemmfuzz.triage.triage import Triage
from gemmharness.harness import Harness, find_target

_NESTED = Path(__file__).parents[1] / "tests" / "data" / "user" / "nested.py"


def cases_to_find(harness: Harness, seed: int, most: int, *, feedback: bool) -> int | None:
    with TemporaryDirectory() as folder:
        corpus, domain = Corpus(Path(folder)), harness.description.domains
        triage = Triage(harness, corpus, lambda _: None, borrows=True)
        plan = Plan(domain, ("atheris",), seed, cases=most, max_findings=1)
        campaign = Campaign(harness, corpus, triage, plan)
        credit = Engine.credit
        with mock.patch.object(Engine, "credit", lambda engine, reached: credit(engine, reached if feedback else [])):
            campaign.run()
    return campaign.tally.cases if triage.bugs else None


@click.command()
@click.argument("target", default=str(_NESTED))
@click.option("--cases", default=10_000)
@click.option("--seeds", default=10)
def main(target: str, cases: int, seeds: int) -> None:
    with Harness(find_target(target)) as harness:
        for seed in range(seeds):
            on, off = (cases_to_find(harness, seed, cases, feedback=each) or "missed" for each in (True, False))
            print(f"seed {seed}: on {on}, off {off}", flush=True)


if __name__ == "__main__":
    main()
