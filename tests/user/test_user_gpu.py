"""Authors' kernels on a GPU, and operands that are longer than their rings."""

import os
import re
import shutil
import subprocess
import sys
from functools import partial

import pytest

import kernels
from conftest import ROOT
from gemmharness.harness import Harness, Options, find_target
from gemmharness.model import MIB, BadInput, Placement
from gemmharness.operators.gemm import Case
from gemmharness.user import nvcc

GPU = ROOT / "tests" / "data" / "user" / "gpu.py"
gpu = pytest.mark.gpu


@pytest.fixture
def run(cli):
    cli.env.pop("CUDA_VISIBLE_DEVICES")
    cli.env |= {name: os.environ[name] for name in ["CUDA_VISIBLE_DEVICES"] if name in os.environ}

    def campaign(target, *arguments, status):
        out = cli("run", target, "--seed", 1, "--max-faults", 15, *arguments, status=status).out
        print(out)
        return " ".join(out.split())

    return campaign


def row(m, n=3, k=4):
    return Case(m=m, n=n, k=k, order="row")


# alpha picks the fault: the last term read from 2^24 bytes lower, or a store into A.
LONG = """
    correct(g, o);
    if (!is_last(g, o)) return;
    char *last = address(g.a, 0, o.i, g.k - 1), *c = address(g.d, 0, o.i, 0);
    if (g.alpha == 2) store(F64, c, load(F64, c) + load(F64, last - (1 << 24)) - load(F64, last));
    if (g.alpha == 3) *last = 99;"""


@pytest.mark.parametrize("device", ["emulated", pytest.param("cuda", marks=gpu)], indirect=True)
def test_a_packed_input_longer_than_the_memory_goes_round_its_ring(device, tmp_path):
    fields = {"m": 3200, "n": 1, "k": 3200, "dtype": "f64", "transa": "T", "seed": 2}  # 78 MiB, in a ring of 74
    with Harness(kernels.build_wide(LONG, tmp_path, device), Options(memory=1024 * MIB)) as harness:
        kinds = [harness.run(Case(alpha=alpha, placement=Placement("fold"), **fields)).kind for alpha in (1, 2, 3)]
        assert kinds == ["pass", "wrong-result", "input-changed"]


@pytest.mark.skipif(not nvcc.find(), reason="needs nvcc")
def test_a_source_is_built_once_and_again_when_its_header_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (folder := tmp_path / "it's $mine").mkdir()
    (source := folder / "a b.cu").write_text('#include "n.h"\nextern "C" int f() { return N; }\n')
    (folder / "include").mkdir()
    (header := folder / "include" / "n.h").write_text("#define N 1\n")
    build = partial(nvcc.build, source, ["-Iinclude"], "90")  # which is relative to the source
    first = build()
    stamp = first.stat().st_mtime_ns
    assert (build(), first.stat().st_mtime_ns) == (first, stamp)
    header.write_text("#define N undeclared\n")
    with pytest.raises(BadInput, match=r"a b.cu does not compile: a b.cu\(2\): error.*undeclared"):
        build()


@gpu
def test_triton_with_32_bit_offsets_gives_an_explained_finding(cli, run):
    cli("init", "triton", status=0)
    path = cli.folder / "triton_gemm.py"
    path.write_text(path.read_text().replace(".to(tl.int64)", ""))
    out = run(path.name, "--max-findings", 1, "--max-faults", 25, status=1)  # a packed case takes most
    assert ("Overflow: " in out, ".stride(" in out, "repro.py is verified" in out) == (True, True, True)


@gpu
@pytest.mark.parametrize("kind", ["triton", "cuda", "cutlass", "torch"])
def test_a_starter_is_clean(cli, run, kind):
    pytest.importorskip({"cuda": "cupy", "cutlass": "cutlass_library"}.get(kind, kind))
    cli("init", kind, status=0)
    out = run(
        f"{kind}_gemm.py",
        "--checklist",
        "first",
        "--cases",
        30 if kind == "triton" else 400,
        "--memory",
        "14GiB",
        status=0,
    )
    assert re.search(r"rows checked, with all \d+ required", out)
    # PyTorch itself declines some strides past 2^32.
    assert "refused" not in (out.replace("refused, all at a boundary", "") if kind == "torch" else out)


@gpu
@pytest.mark.parametrize(
    ("name", "title"),
    [
        ("narrow", "Overflow: batch × rows × columns ≥ 2^31 elements"),
        ("tall_grid", "Grid limit: (m / tile) × (n / tile)"),
    ],
)
def test_a_contiguous_triton_bmm_gives_its_fault_as_one_finding(run, name, title):
    out = run(
        f"{GPU.with_name('bmm.py')}:{name}", "--checklist", "only", "--memory", "7GiB", "--max-faults", 30, status=1
    )
    assert (title in out, "1 finding from" in out) == (True, True)


@gpu
def test_a_tiled_kernel_gives_its_tail_bug_at_any_size(run):
    out = run(f"{GPU}:any_size", "--memory", "2GiB", "--max-findings", 1, status=1)
    assert ("with a partial tile" in out, "repro.py is verified" in out) == (True, True)


@gpu
def test_a_tiled_kernel_gives_its_overflow_in_whole_tiles_on_a_small_gpu(run):
    out = run(f"{GPU}:whole_tiles", "--checklist", "only", "--memory", "2GiB", "--max-findings", 1, status=1)
    assert "Overflow: k × m ≥ 2^31 elements" in out
    assert "also needs k" not in out  # which is lda


@gpu
@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc"])
def test_a_cuda_kernel_is_checked_launched_and_waited_for(compiler, monkeypatch):
    if compiler == "nvrtc":
        without = (each for each in os.environ["PATH"].split(":") if not shutil.which("nvcc", path=each))
        monkeypatch.setenv("PATH", ":".join(without))
        monkeypatch.setenv("CUDA_HOME", "/nowhere")
    with Harness(find_target(f"{GPU}:by_size"), Options(memory=2048 * MIB)) as harness:
        assert [harness.run(row(m)).kind for m in (1, 2, 6, 5)] == ["pass", "pass", "fault", "refused"]
        for m, why in ((3, "argument 2 .* is 104 bytes, but .* Problem of 96"), (4, "is 8 bytes, but .* c_int of 4")):
            with pytest.raises(BadInput, match=why):
                harness.run(row(m))
            harness.close()


@gpu
def test_a_result_is_waited_for_and_seen_to_be_unwritten():
    with Harness(find_target(f"{GPU}:returned"), Options(memory=2048 * MIB)) as harness:
        assert harness.run(row(8)).passed
        assert harness.run(row(7)).observation.wrong.unwritten == 21


@gpu
def test_cupy_calls_stay_in_order_with_a_kernels_launches():
    with Harness(find_target(f"{GPU}:staged"), Options(memory=2048 * MIB)) as harness:
        assert harness.run(row(8)).passed


CRASHING = """
import cupy
from hypothesis import given, settings
import gemmfuzz

wild = cupy.RawKernel('extern "C" __global__ void wild() { *(volatile int *)8 = 0; }', "wild")

@gemmfuzz.target(arrays="cupy", dtypes=["f32", "f64"], limits={"m": 64, "n": 64, "k": 64})
def matmul(a, b):
    if a.dtype == "f8":
        wild((1,), (1,), ())
    return (a.copy()[:, :, None] * b.copy()).sum(1)

@settings(deadline=None, max_examples=20)
@given(gemmfuzz.cases(matmul, dtype="f64"))
def test_crash(case):
    gemmfuzz.check(matmul, case)

def test_after_it():
    gemmfuzz.check(matmul, gemmfuzz.Case(m=3, n=4, k=5, order="row"))
"""


@gpu
def test_a_gpu_fault_fails_one_test(cli, run):
    (cli.folder / "test_mine.py").write_text(CRASHING)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "test_mine.py"]
    out = subprocess.run(command, cwd=cli.folder, env=cli.env, capture_output=True, text=True).stdout
    assert ("1 failed, 1 passed" in out, "fault: CUDA_ERROR_ILLEGAL_ADDRESS" in out) == (True, True), out
