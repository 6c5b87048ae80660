"""Times the origin case under each guard, against filling a dense buffer on the host.

python benchmarks/origin.py [TARGET]
"""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gemmharness import data, targets
from gemmharness.case import Case
from gemmharness.cpu.values import values
from gemmharness.harness import Harness, Options
from gemmharness.targets.base import Target
from gemmharness.units import show_bytes

ORIGIN = Case(m=2048, n=1, k=32, lda=1 << 26)
REPEATS = {"fold": 3000, "fence": 1000, "dense": 10}


def milliseconds(work: Callable[[int], None], repeats: int) -> list[float]:
    times = []
    for seed in range(repeats):
        start = time.perf_counter()
        work(seed)
        times.append((time.perf_counter() - start) * 1e3)
    return times


def host_filled(target: Target, on_gpu: bool, seed: int) -> None:
    """The usual test: poison and fill whole buffers on the host, upload them, run, and compare C."""
    case = replace(ORIGIN, seed=seed)
    a, b = (values(data.recipe(case), operand)[0, 0] for operand in case.operands[:2])
    buffers: list[Any] = [np.full((each.columns, each.ld), np.nan, np.float32) for each in case.operands]
    buffers[0][:, : case.m], buffers[1][:, : case.k] = a.T, b.T
    if on_gpu:
        import cupy

        buffers = [cupy.asarray(buffer) for buffer in buffers]
    addresses = (buffer.data.ptr if on_gpu else buffer.ctypes.data for buffer in buffers)
    target.gemm(case, dict(zip("abc", addresses, strict=True)))
    target.backend.wait()
    result = buffers[2].get() if on_gpu else buffers[2]
    if not np.array_equal(result.T, a.astype(np.int32) @ b.astype(np.int32)):
        sys.exit("the host-filled method got a wrong result")


def guarded(spec: targets.Spec, target: Target, guard: str) -> float:
    """Whole round trips to a worker: place, fill, call, check outputs and inputs, scan. Poisons alternate."""
    before = target.backend.free_memory()
    with Harness(spec, Options(guard=guard)) as harness:

        def run(seed: int) -> None:
            if not (verdict := harness.run(replace(ORIGIN, seed=seed))).passed:
                sys.exit(f"{guard}: {verdict.kind}: {verdict.reason}")

        milliseconds(run, REPEATS[guard] // 5)
        times = milliseconds(run, REPEATS[guard])
        held = before - target.backend.free_memory()
    memory = f"; the worker holds {show_bytes(held)} between cases, context included" if spec.device == "cuda" else ""
    print(f"{guard:12} {statistics.mean(times):10.3f} ms mean, {statistics.median(times):.3f} median{memory}")
    return statistics.mean(times)


def main() -> None:
    spec = targets.parse(sys.argv[1]) if len(sys.argv) > 1 else targets.default()[0]
    target, on_gpu = targets.load(spec), spec.device == "cuda"
    print(target.backend.versions() | target.versions())
    means = {guard: guarded(spec, target, guard) for guard in (REPEATS if on_gpu else ["fence"])}
    baseline = statistics.median(milliseconds(lambda seed: host_filled(target, on_gpu, seed), 3))
    print(f"{'host-filled':12} {baseline:10.3f} ms median")
    for guard, mean in means.items():
        print(f"{guard} is {baseline / mean:,.0f} times faster")


if __name__ == "__main__":
    main()
