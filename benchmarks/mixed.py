"""Times a host worker on the cases that a campaign launches, against the dense method on the origin case.

python benchmarks/mixed.py [--cases N] [--seed N] [--no-dense]
"""

import statistics
import sys
import time
from collections.abc import Iterator
from itertools import islice

import click
from origin import host_filled, milliseconds

from gemmfuzz.generate import draw_case
from gemmfuzz.generate.choices import RandomChoices
from gemmfuzz.generate.lottery import Lottery
from gemmfuzz.space import only
from gemmharness import targets
from gemmharness.harness import Harness
from gemmharness.operators.gemm import Case

OPENBLAS = targets.Spec("openblas")
BATCH = 64  # as in a campaign on the CPU


def mixed_cases(harness: Harness, seed: int) -> Iterator[Case]:
    """Drawn, placed and thinned out as in a campaign with `--only dtype=f32,f64`."""
    domain = only.narrow(harness.description.domains, {"routine": ["gemm"], "dtype": ["f32", "f64"]})
    choose, lottery = RandomChoices(seed), Lottery(seed)
    while True:
        case = harness.place(harness.admission.spared(draw_case(choose, domain)))
        if isinstance(case, Case) and lottery.admits(case, case.repeats * harness.estimate(case)):
            yield case


def cases_per_second(count: int = 5000, seed: int = 0, spec: targets.Spec = OPENBLAS) -> float:
    """Whole round trips to a worker, in batches of cases drawn beforehand. A case with repeats counts once."""
    with Harness(spec) as harness:
        cases = list(islice(mixed_cases(harness, seed), count))
        harness.run(cases[0])  # the first case on a machine builds the screen
        start = time.perf_counter()
        for first in range(0, count, BATCH):
            batch = cases[first : first + BATCH]
            for case, verdict in zip(batch, harness.batch(batch)(), strict=True):
                if not verdict or not verdict.passed:
                    sys.exit(f"{case}: {verdict}")
        return count / (time.perf_counter() - start)


@click.command()
@click.option("--cases", default=5000)
@click.option("--seed", default=0)
@click.option("--dense/--no-dense", default=True, help="Also time the dense method, which takes 8 GiB.")
def main(cases: int, seed: int, dense: bool) -> None:
    rate = cases_per_second(cases, seed)
    print(f"{rate:,.0f} mixed cases a second")
    if dense:
        target = OPENBLAS.load()
        baseline = statistics.median(milliseconds(lambda seed: host_filled(target, False, seed), 3)) / 1e3
        print(f"the dense method takes {baseline:.2f} s on the origin case: {rate * baseline:,.0f} times as long")


if __name__ == "__main__":
    main()
