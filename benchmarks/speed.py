"""Every speed figure of one machine, in one run.

python benchmarks/speed.py [--corpus DIR] [--workers N] [--no-campaigns]
"""

import statistics
from pathlib import Path

import campaigns
import click
import mixed
import origin

from gemmfuzz.cli.options import PATH, SIZE
from gemmharness import targets
from gemmharness.harness import Harness, Options, find_target
from gemmharness.model import Budget, show_bytes

_REPEATS = {"fold": 1000, "fence": 1000, "dense": 10}


def origin_case(spec: targets.Spec) -> float:
    """Prints the times, and gives that of the dense method in seconds."""
    target, on_gpu = spec.load(), not spec.device.is_host
    print(target.backend.versions() | target.versions())
    bare = origin.bare(target, on_gpu, 5000)
    dense = statistics.median(origin.milliseconds(lambda seed: origin.host_filled(target, on_gpu, seed), 3))

    def show(method: str, time: float) -> None:
        print(f"{method:38} {time:10.4f} ms {time / bare:12,.1f} × bare {dense / time:10,.0f} × as fast as filled")

    show("the bare call and wait", bare)
    show("filled on the host", dense)
    for guard in _REPEATS if on_gpu else ["fence"]:
        before = target.backend.free_memory()
        with Harness(spec, Options(guard=guard)) as harness:
            show(f"{guard}, alone", origin.alone(harness, _REPEATS[guard]))
            if guard != "dense":
                show(f"{guard}, in batches", origin.batched(harness, 20 if on_gpu else 2))
            if guard == "fold":
                show("fold, in batches, each lda new", origin.batched(harness, 20, varied=True))
                print(f"under fold the worker holds {show_bytes(before - target.backend.free_memory())}")
    if on_gpu and (time := origin.sanitized(spec)):
        show("the bare call under compute-sanitizer", time)
    return dense / 1e3


@click.command()
@click.option("--corpus", type=PATH, help="For the campaigns, so that bugs found before are known.")
@click.option("--workers", default=1)
@click.option("--memory", type=SIZE)
@click.option("--campaigns/--no-campaigns", "whole", default=True)
def main(corpus: Path | None, workers: int, memory: int | None, whole: bool) -> None:
    spec, _ = targets.default()
    dense = origin_case(spec)
    if spec.device.is_host:
        rate = mixed.cases_per_second()
        print(f"one worker checks {rate:,.0f} mixed cases a second: {rate * dense:,.0f} in the time of one filled")
    name, clauses = ("cublaslt", ()) if not spec.device.is_host else ("openblas", ("routine=gemm", "dtype=f32,f64"))
    if whole:
        options = Options(memory=memory, timeout=2)
        rate = campaigns.rate(find_target(name), corpus, workers, 35, options, Budget(), clauses)
        print(f"a campaign on {name} checks {rate:,.0f} distinct launches a second")


if __name__ == "__main__":
    main()
