"""The ways to time the origin case, each in milliseconds. `speed.py` runs them all.

As a program it times the bare call, which is how `compute-sanitizer` is given it.
"""

import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gemmharness import targets
from gemmharness.backends.cpu.blocks import whole
from gemmharness.backends.cpu.values import values
from gemmharness.guard import data
from gemmharness.harness import Harness, find_target
from gemmharness.operators.gemm import Case
from gemmharness.targets.base import Target

ORIGIN = Case(m=2048, n=1, k=32, lda=1 << 26)
BATCH = 512  # as in a campaign on a GPU


def milliseconds(work: Callable[[int], None], repeats: int) -> list[float]:
    times = []
    for seed in range(repeats):
        start = time.perf_counter()
        work(seed)
        times.append((time.perf_counter() - start) * 1e3)
    return times


def host_filled(target: Target[Any], on_gpu: bool, seed: int) -> None:
    """The usual test: poison and fill whole buffers on the host, upload them, run, and compare C."""
    case = replace(ORIGIN, seed=seed)
    a, b = (
        values(data.recipe(case), operand, whole((operand.batch, *operand.shape)))[0, 0] for operand in case.tensors[:2]
    )
    buffers: list[Any] = [np.full((each.columns, each.ld), np.nan, np.float32) for each in case.tensors]
    buffers[0][:, : case.m], buffers[1][:, : case.k] = a.T, b.T
    if on_gpu:
        import cupy

        buffers = [cupy.asarray(buffer) for buffer in buffers]
        target.backend.wait()  # the uploads are on another stream than the call
    addresses = (buffer.data.ptr if on_gpu else buffer.ctypes.data for buffer in buffers)
    target.call(case, dict(zip("abc", addresses, strict=True)))
    target.backend.wait()
    result = buffers[2].get() if on_gpu else buffers[2]
    if not np.array_equal(result.T, a.astype(np.int32) @ b.astype(np.int32)):
        sys.exit("the host-filled method got a wrong result")


def bare(target: Target[Any], on_gpu: bool, repeats: int) -> float:
    """The call, with its arguments made ready beforehand, and a wait. Nothing is filled or checked."""
    arrays: Any = __import__("cupy") if on_gpu else np
    buffers = [arrays.zeros(each.span, np.uint8) for each in ORIGIN.tensors]
    addresses = (buffer.data.ptr if on_gpu else buffer.ctypes.data for buffer in buffers)
    call = target.bind(ORIGIN, dict(zip("abc", addresses, strict=True)))

    def run(_: int) -> None:
        call()
        target.backend.wait()

    milliseconds(run, repeats // 5)
    return statistics.median(milliseconds(run, repeats))


def sanitized(spec: targets.Spec) -> float | None:
    """The bare call under `compute-sanitizer`'s memcheck, if that is installed and works."""
    if not shutil.which("compute-sanitizer"):
        return None
    # Libraries probe the driver with calls that are meant to fail.
    command = ["compute-sanitizer", "--report-api-errors", "no", sys.executable, __file__, str(spec)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode or not (found := re.search(r"^([\d.e-]+)$", done.stdout, re.MULTILINE)):
        print(f"compute-sanitizer gave no time:\n{done.stdout[-1000:]}{done.stderr[-1000:]}")
        return None
    return float(found[1])


def alone(harness: Harness, repeats: int) -> float:
    """Whole round trips: admit, place, fill, call, check outputs and inputs, scan. Poisons alternate."""

    def run(seed: int) -> None:
        if not (verdict := harness.run(replace(ORIGIN, seed=seed))).passed:
            sys.exit(f"{verdict.kind}: {verdict.reason}")

    milliseconds(run, repeats // 5)
    return statistics.mean(milliseconds(run, repeats))


def batched(harness: Harness, batches: int, *, varied: bool = False) -> float:
    """Whole round trips of admitted cases, each with its own data. Each batch has every poison.

    With `varied` each has its own lda as well, so that the worker can reuse nothing of the case before.
    """
    cases = [replace(ORIGIN, seed=seed, lda=ORIGIN.lda + 64 * seed * varied) for seed in range(BATCH * batches)]
    placed = [harness.admission.admit(case.placed(harness.admission.plainest)) for case in cases]

    def run(number: int) -> None:
        verdicts = harness.batch(placed[number * BATCH : (number + 1) * BATCH])()
        if failed := [verdict for verdict in verdicts if not verdict or not verdict.passed]:
            sys.exit(f"in a batch: {failed[0]}")

    run(batches - 1)
    return statistics.mean(milliseconds(run, batches)) / BATCH


if __name__ == "__main__":
    print(bare(find_target(sys.argv[1]).load(), True, 200))
