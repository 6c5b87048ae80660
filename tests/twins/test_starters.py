"""The starters with declared tensors. `benchmarks/starters.py` hunts a fault of each kind in them."""

import re
import subprocess
from importlib.util import find_spec

import pytest

import declared
from conftest import ROOT
from gemmfuzz.cli import starters
from gemmharness.model import Placement

# Some sizes with tails, a stride that the starter's comment lets wrap, and a size that takes a tensor past 2^31.
CALLS = {
    "rmsnorm": ({"rows": 3, "cols": 1030}, "x0", {"rows": 2**21}),
    "fp8": ({"m": 3, "n": 130, "k": 130}, "a0", {"m": 2**24}),
    "moe": ({"m": 2, "experts": 3, "n": 130, "k": 130}, "w0", {"experts": 2**17}),
    "paged": ({"pages": 3, "slots": 2, "dim": 260, "blocks": 2}, "cache0", {"pages": 2**22}),
    "conv1d": ({"batch": 3, "channels": 2, "length": 1030}, "x0", {"batch": 2**20}),
}


def verdicts(kind, folder, cases):
    """Of the starter, and then of it broken as its comment says."""
    paths = starters.write(kind, folder)
    for _ in range(2):
        with declared.running(paths[0].stem, paths[0]) as run:
            yield [run(**each) for each in cases]
        text = paths[-1].read_text()
        paths[-1].write_text(text.replace(".to(tl.int64)", "").replace("Index = long long", "Index = int"))


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
@pytest.mark.parametrize("kind", list(CALLS)[:4])
def test_a_triton_starter_runs_in_the_interpreter(tmp_path, monkeypatch, kind):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    sizes, stride, _ = CALLS[kind]
    right, broken = verdicts(kind, tmp_path, [sizes, sizes | {stride: 2**30}])
    assert [each.kind for each in (*right, *broken)] == ["pass", "pass", "pass", "fault"]


@pytest.mark.gpu
@pytest.mark.parametrize("kind", CALLS)
def test_a_starter_passes_on_the_gpu_and_fails_by_stride_and_by_size_once_broken(tmp_path, kind):
    sizes, stride, large = CALLS[kind]
    cases = [sizes, sizes | {stride: 2**30}, sizes | large]
    placements = [Placement("fold"), Placement("fold"), Placement("fold", windows=True)]
    right, broken = verdicts(kind, tmp_path, [x | {"placement": y} for x, y in zip(cases, placements, strict=True)])
    assert [each.passed for each in right] == [True, True, True]
    assert [each.failed for each in broken] == [False, True, True]


def test_the_cuda_starter_is_right_as_one_thread_on_the_host(tmp_path):
    python, cuda = starters.write("conv1d", tmp_path)
    cuda.write_text(cuda.read_text().replace("__global__", 'extern "C"').replace("__syncthreads()", ""))
    header = ROOT / "tests" / "support" / "emulated_gpu" / "emulation.h"
    subprocess.run(["c++", "-shared", "-fPIC", "-include", header, "-xc++", cuda, "-o", tmp_path / "k.so"], check=True)
    launch = f"lambda _, __, *x: __import__('ctypes').CDLL({str(tmp_path / 'k.so')!r}).conv1d(*map(c_longlong, x))"
    text = re.sub(r"gemmfuzz.cuda_kernel.*", launch, python.read_text())
    python.write_text(text.replace('arrays="pointers"', 'arrays="pointers", device="cpu"'))
    with declared.running("causal_conv1d", python) as run:
        cases = ({"length": length, "x1": 2**31, "state0": 2**32, "y1": 40} for length in (1, 2, 3, 4, 33))
        assert {run(batch=2, channels=3, **each).kind for each in cases} == {"pass"}
