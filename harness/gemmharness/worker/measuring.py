"""In the worker: a call's bits on real-valued data, for `diff`."""

import math

import numpy as np

from gemmharness.backends.cpu import real
from gemmharness.backends.cpu.oracle import parts
from gemmharness.model import Call, Measurement
from gemmharness.operators.declared import DeclaredCall
from gemmharness.twins.excerpt import Excerpt, packed_twin
from gemmharness.twins.judging import has_a_reference, interface_of
from gemmharness.twins.running import Runner
from gemmharness.twins.tolerance import wide
from gemmharness.twins.values import drawn


def measure(runner: Runner, case: Call) -> Measurement:
    return _of_tensors(runner, case) if isinstance(case, DeclaredCall) else _of_a_product(runner, case)


def _of_a_product(runner: Runner, case: Call) -> Measurement:
    first, steady, quickest = None, True, math.inf
    with runner.target.backend.buffers(case, runner.allowance) as buffers:
        placed = zip(case.product.matrices, buffers.bases, strict=True)
        held = {x: (parts(x, base), real.initial(case, x)) for x, base in placed if x.role != "scratch"}
        for _ in range(case.repeats):
            for x, (box, numbers) in held.items():
                if first is None or x.role == "output":
                    buffers.write(box, numbers)
            quickest = min(quickest, runner.timed(case, buffers.bases))
            output = buffers.read(held[case.product.output][0]).tobytes()
            first = output if first is None else first
            steady &= output == first
    return Measurement(first or b"", steady, quickest)


def _of_tensors(runner: Runner, case: DeclaredCall) -> Measurement:
    twin = packed_twin(case, interface_of(runner))
    values = drawn(case, twin, interface_of(runner), rounded=False)
    runs = [runner.run(case, Excerpt(twin), values) for _ in range(case.repeats)]
    first, *others = (b"".join(each.tobytes() for each in run.outputs.values()) for run in runs)
    error = math.nan
    if has_a_reference(runner, twin):
        right = runner.target.reference(twin, values)
        apart = sum(float(np.square(np.abs(wide(x) - right[name])).sum()) for name, x in runs[0].outputs.items())
        squares = apart / (sum(float(np.square(np.abs(wide(x))).sum()) for x in right.values()) or 1)
        error = math.sqrt(squares) if squares < math.inf else math.inf
    return Measurement(first, all(each == first for each in others), min(run.seconds for run in runs), error)
