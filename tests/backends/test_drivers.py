"""GPUs whose drivers offer less: few addresses, no virtual memory, or no kernel names."""

from pathlib import Path

import pytest

import kernels
from gemmfuzz.generate import draw_case
from gemmfuzz.generate.choices import RandomChoices
from gemmharness.harness import Harness, Options
from gemmharness.model import GIB, TIB, CannotTest, Placement
from gemmharness.operators.gemm import Case
from gemmharness.targets import planted_build

pytestmark = pytest.mark.usefixtures("emulated_gpu")
WRAPS = Case(m=1, n=1, k=2, lda=1 << 29)


def reserved(harness):
    status = Path(f"/proc/{harness.executor._workers[0].child.pid}/statm").read_text()
    return int(status.split()[0]) * 4096


@pytest.mark.parametrize(("addresses", "span"), [(512 * GIB, 20 * GIB), (TIB, 48 * GIB)])
@pytest.mark.slow
def test_few_addresses_give_a_smaller_window_that_still_shows_an_overflow(tmp_path, monkeypatch, addresses, span):
    monkeypatch.setenv("EMULATED_ADDRESSES", str(addresses))
    fields = {"dtype": "e4m3", "out_dtype": "bf16", "ldd": 16, "epilogue": "relu_aux_bias"}
    everything = Case(m=16, n=16, k=16, algo={"id": 4, "workspace": 1 << 14}, **fields)
    larger_rings = Case(m=2, n=40, k=40, lda=1 << 21, ldb=1 << 21, ldc=1 << 21)
    with Harness(planted_build.build("byte_offset", "cuda", tmp_path), Options(memory=8 * GIB)) as harness:
        assert harness.description.max_span == span
        assert [harness.run(x).kind for x in (everything, larger_rings, everything)] == ["pass"] * 3
        assert harness.run(WRAPS).kind == "wrong-result"
        assert "no ring holds A" in harness.run(Case(m=1, n=1, k=30, lda=1 << 29)).reason
        choose = RandomChoices(0)
        drawn = [draw_case(choose, harness.description.domains) for _ in range(100)]
    assert span / 2 < max(x.span for case in drawn for x in case.operands if x.columns > 1) <= span


@pytest.mark.slow
def test_idle_rings_give_their_addresses_back(tmp_path, monkeypatch):
    monkeypatch.setenv("EMULATED_ADDRESSES", str(500 * GIB))
    lds = (40, 1 << 21, 257 << 19)  # each needs a larger ring
    cases = [Case(m=2, n=39, k=39, lda=ld, ldb=ld, ldc=ld) for ld in lds]
    with Harness(planted_build.build("correct", "cuda", tmp_path), Options(memory=16 * GIB)) as harness:
        assert [harness.run(each).reason for each in cases] == [""] * 3


def test_without_virtual_memory_every_case_is_dense(tmp_path, monkeypatch):
    monkeypatch.setenv("EMULATED_ADDRESSES", "0")
    spec, small = kernels.build("writes_padding", tmp_path, "cuda"), Case(m=3, n=2, k=2, ldc=4, seed=7 << 7)
    for guard in ("auto", "dense"):
        with Harness(spec, Options(guard, 2 * GIB)) as harness:
            placed = harness.place(small.placed(Placement("fold")))
            assert (placed.placement, harness.run(placed).kind) == (Placement("dense"), "stray-write")
            assert harness.batch([harness.place(Case(m=3, n=2, k=2))] * 2)()[1].passed
    with pytest.raises(CannotTest, match="use --guard dense"):
        Harness(spec, Options("fold"))


def test_the_dense_guard_keeps_no_addresses(tmp_path):
    with Harness(kernels.build("correct", tmp_path, "cuda"), Options("dense", 2 * GIB)) as harness:
        assert harness.run(Case(m=3, n=2, k=2)).passed
        assert reserved(harness) < 64 * GIB


def test_a_driver_without_kernel_names_is_not_asked_for_them(tmp_path, monkeypatch):
    monkeypatch.setenv("EMULATED_DRIVER", "12020")
    with Harness(kernels.build("correct", tmp_path, "cuda"), Options(memory=2 * GIB)) as harness:
        case = harness.place(Case(m=3, n=2, k=2))
        assert (harness.probe(case), harness.algorithms(case)[0][1], harness.run(case).kind) == ((), (), "pass")
        assert (harness.description.names_kernels, harness.lost, harness.executor._dismissed) == (False, [], 0)
