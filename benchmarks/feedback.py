"""How many kernel × boundary features atheris reaches with coverage feedback, and without it.

The kernel for each case is learnt as in a campaign, but no case is launched, so the target's crashes play no part.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from gemmfuzz.campaign import Campaign, Plan
from gemmfuzz.corpus import Corpus
from gemmfuzz.triage import Triage
from gemmharness import targets
from gemmharness.case import Case
from gemmharness.harness import Harness
from gemmharness.verdict import Verdict


class Unlaunched(Harness):
    def warm_spares(self) -> None:
        """No worker is ever lost."""

    def run(self, case: Case, *, fresh: bool = False, patience: float = 1) -> Verdict:
        if self.description.names_kernels and not self.probe(case):
            return Verdict("refused", "it has no kernel")
        return Verdict("pass")


def reach(target: str, cases: int, seed: int, feedback: bool) -> tuple[int, int]:
    with TemporaryDirectory() as folder, Unlaunched(targets.parse(target)) as harness:
        corpus = Corpus(Path(folder))
        plan = Plan(harness.description.domain, ("atheris",), seed, cases=cases, feedback=feedback)
        campaign = Campaign(harness, corpus, Triage(harness, corpus, print), plan)
        campaign.run()
    if campaign.tally.cases != cases:
        raise click.ClickException(f"the campaign stopped on {campaign.tally.stop_reason}")
    return campaign.coverage.at_boundaries(), len(campaign.coverage.kernels)


@click.command()
@click.argument("target")
@click.option("--cases", default=20_000)
@click.option("--seeds", default=3)
@click.option("--jobs", default=2)
def main(target: str, cases: int, seeds: int, jobs: int) -> None:
    with ProcessPoolExecutor(jobs) as pool:
        start = partial(pool.submit, reach, target, cases)
        for seed, pair in enumerate([(start(seed, True), start(seed, False)) for seed in range(seeds)]):
            (on, kernels_on), (off, kernels_off) = (each.result() for each in pair)
            print(
                f"seed {seed}: {on:,} features in {kernels_on:,} kernels with feedback, "
                f"{off:,} in {kernels_off:,} without: {on / off:.2f} times"
            )


if __name__ == "__main__":
    main()
