"""How many kernel × boundary features atheris reaches with coverage feedback, and without it.

Without feedback it keeps no input, so it draws each case afresh. A second baseline keeps every input, and so mutates
as much as with feedback, but blindly. The kernel for each case is learnt as in a campaign, but no case is launched, so
the target's crashes play no part.
"""

import itertools
from collections.abc import Callable, Container, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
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
from gemmharness.model import PASS, Call, Verdict

MODES = ("on", "off", "blind")


def is_at_a_boundary(feature: int) -> bool:
    return bool(feature & 1)


class Unlaunched(Harness):
    def batch(
        self, cases: Sequence[Call], expected_to_fail: Container[int] = (), spares: int = 1,
        upcoming: object = None,
    ) -> Callable[[], list[Verdict | None]]:  # fmt: skip
        refused = Verdict("refused", "it has no kernel")
        return lambda: [refused if self.description.names_kernels and not self.probe(x) else PASS for x in cases]


def reach(target: str, cases: int, seed: int, mode: str) -> tuple[int, int]:
    credit, numbers = Engine.credit, itertools.count()
    with TemporaryDirectory() as folder, Unlaunched(find_target(target)) as harness:
        corpus = Corpus(Path(folder))
        plan = Plan(harness.description.domains, ("atheris",), seed, cases=cases)
        campaign = Campaign(harness, corpus, Triage(harness, corpus, print), plan)
        blind = mock.patch.object(
            Engine, "credit", lambda engine, _: credit(engine, [] if mode == "off" else [next(numbers)])
        )
        with nullcontext() if mode == "on" else blind:
            campaign.run()
    if campaign.tally.cases != cases:
        raise click.ClickException(f"the campaign stopped on {campaign.tally.stop_reason}")
    return sum(map(is_at_a_boundary, campaign.cover.features())), len(campaign.kernels)


@click.command()
@click.argument("target")
@click.option("--cases", default=20_000)
@click.option("--seeds", default=3)
@click.option("--jobs", default=2)
def main(target: str, cases: int, seeds: int, jobs: int) -> None:
    with ProcessPoolExecutor(jobs) as pool:
        for seed, runs in enumerate(
            [[pool.submit(reach, target, cases, seed, mode) for mode in MODES] for seed in range(seeds)]
        ):
            results = [each.result() for each in runs]
            counts = (
                f"{mode} {features:,} in {kernels:,} kernels"
                for mode, (features, kernels) in zip(MODES, results, strict=True)
            )
            on, off, blind = (features for features, _ in results)
            print(f"seed {seed}: {'; '.join(counts)}; on/off {on / off:.2f}, on/blind {on / blind:.2f}", flush=True)


if __name__ == "__main__":
    main()
