"""How often each planted fault is found from an empty corpus, as one finding that shrinks to the stated case."""

import statistics
import sys
from concurrent.futures import ProcessPoolExecutor

import click

from gemmfuzz.cli.selftest import report
from gemmfuzz.selftest import Hunt, hunt
from gemmfuzz.selftest.kernels import KERNELS
from gemmharness.model import Budget


def attempt(name: str, device: str, seed: int, engine: str) -> tuple[Hunt, int]:
    budget = Budget(max_faults=25)
    return hunt(KERNELS[name], device, seed, budget, engine=engine), budget.faults


@click.command()
@click.argument("device", type=click.Choice(("cpu", "cuda")))
@click.argument("names", nargs=-1)
@click.option("--seeds", default=10)
@click.option("--first-seed", default=0)
@click.option("--engine", default="both")
@click.option("--jobs", default=1)
def main(device: str, names: tuple[str, ...], seeds: int, first_seed: int, engine: str, jobs: int) -> None:
    names = names or tuple(name for name, kernel in KERNELS.items() if kernel.shrinks_to)
    numbers, sound = range(first_seed, first_seed + seeds), True
    with ProcessPoolExecutor(jobs) as pool:
        runs = {name: [pool.submit(attempt, name, device, seed, engine) for seed in numbers] for name in names}
        for name, futures in runs.items():
            outcomes, faults = zip(*(each.result() for each in futures), strict=True)
            cases, good = [each.cases for each in outcomes], sum(each.problem is None for each in outcomes)
            print(
                f"{name:16} as stated on {good} of {seeds} seeds; cases to find: median "
                f"{statistics.median(cases):,.0f}, most {max(cases):,}; {sum(faults)} GPU faults",
                *(
                    f"  seed {seed}: {report(each)}"
                    for seed, each in zip(numbers, outcomes, strict=True)
                    if each.problem
                ),
                sep="\n",
                flush=True,
            )
            sound &= good >= 0.9 * seeds
    sys.exit(not sound)


if __name__ == "__main__":
    main()
