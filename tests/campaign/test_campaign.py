"""Whole campaigns from an empty corpus, on host libraries."""

import platform
import re
from pathlib import Path

import pytest

import kernels
from gemmfuzz import selftest
from gemmfuzz.repro import verify
from gemmfuzz.selftest.kernels import KERNELS
from gemmfuzz.store import files
from gemmfuzz.store.corpus import Corpus
from gemmharness.model import Budget
from gemmharness.operators.gemm import Case
from gemmharness.targets import Spec
from generate.test_engines import ENGINES

BLIS = next(Path("/usr/lib").glob("*/blis-serial/libblis.so.4"), None)
QUICK = ("narrow-stride", "tail-read", "empty-k", "epilogue-pointer", "misaligned")  # the benchmark runs them all


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.slow
def test_each_engine_alone_finds_the_origin_fault(engine):
    outcome = selftest.hunt(KERNELS["origin-8"], "cpu", 1, Budget(), engine=engine, after=0)
    (finding,) = outcome.findings
    assert (finding.case.lda, finding.control.lda) == (67_108_864, 67_108_863)


@pytest.mark.slow
@pytest.mark.parametrize("name", QUICK)
def test_a_planted_fault_is_one_finding_that_shrinks_as_stated(name):
    assert selftest.hunt(KERNELS[name], "cpu", 0, Budget(), after=200).problem is None


@pytest.mark.slow
def test_selftest_prints_cases_steps_and_the_shrunk_case(cli):
    (line,) = cli("selftest", "old-c", "--device", "cpu", status=0).out.splitlines()
    assert re.match(r"ok +cpu +old-c +[\d,]+ cases? to find, \d+ steps to shrink: f32 NN m=9 n=1 k=1 ", line)


@pytest.mark.slow
def test_selftest_fails_on_a_miss_an_accusation_or_a_poor_shrink():
    def problem(name, shrinks_to, cases):
        return selftest.hunt(
            KERNELS[name]._replace(shrinks_to=shrinks_to), "cpu", 0, Budget(), cases=cases, after=0
        ).problem

    assert "missed" in problem("correct", Case(m=1, n=1, k=1), 50)
    assert "accused" in problem("empty-k", None, 2000)
    assert "k = 0, not 1" in problem("empty-k", Case(m=1, n=1, k=1), 2000)


@pytest.mark.slow
def test_openblas_is_not_accused(cli):
    result = cli.json(
        "run", "openblas", "--only", "dtype=f32,f64", "--only", "routine=gemm", "--cases", 1000, "--seed", 1, status=0
    )
    assert (result["cases"], result["findings"], result["errors"], result["pending"]) == (1000, [], 0, [])
    assert result["boundary_cases"] > 500
    assert result["skipped"] >= max(result["skipped_by_boundary"].values()) > 0


@pytest.mark.slow
def test_a_kernel_that_reads_its_padding_is_not_accused(cli, tmp_path):
    result = cli.json("run", kernels.build("reads_padding", tmp_path), "--cases", 800, "--seed", 1, status=0)
    assert (result["cases"], result["findings"]) == (800, [])


@pytest.mark.slow
def test_three_bugs_are_three_findings_however_often_they_are_hit(cli, tmp_path):
    body = """
        if (!g.transb) g.b += ((long long)(int)(j * g.ldb) - j * g.ldb) * size;
        if (g.k > 40 && g.beta == 2) g.k -= g.k % 4;
        right(g, i, j);
        if (last && g.m % 4 == 3) touch(g.c + g.ldc * g.n * size);"""
    result = cli.json("run", kernels.build("three", tmp_path, body=body), "--cases", 1000, "--seed", 1, status=1)
    assert sorted(finding["title"] for finding in result["findings"]) == [
        "Overflow: ld × columns ≥ 2^31 elements",
        "Read past the end of C",
        "Wrong result that depends on k, with beta ≠ 0 and beta ≠ 1",
    ]
    assert result["avoided"] > 0
    assert len(list(tmp_path.glob("gemmfuzz-corpus/findings/*/finding.json"))) == 3


@pytest.mark.slow
def test_a_failure_that_does_not_recur_is_no_finding(cli, tmp_path):
    body = 'int unlink(const char *); right(g, i, j); if (last && g.m > 8 && !unlink("once")) *c ^= 1;'
    (tmp_path / "once").touch()
    result = cli.json("run", kernels.build("flaky", tmp_path, body=body), "--cases", 60, "--seed", 1, status=3)
    assert result["findings"] == []
    assert [(tmp_path / path).exists() for path in result["pending"]] == [True]


@pytest.mark.slow
def test_two_plain_wrong_results_are_told_apart(cli, tmp_path):
    body = "if (g.m % 16 == 3 || (g.k > 100 && g.n > 8)) g.k--; right(g, i, j);"
    result = cli.json("run", kernels.build("two", tmp_path, body=body), "--cases", 600, "--seed", 1, status=1)
    shapes = sorted(tuple(finding["case"][key] for key in "mnk") for finding in result["findings"])
    assert shapes == [(1, 9, 101), (3, 1, 1)]


@pytest.mark.skipif(not BLIS or platform.machine() != "x86_64", reason="needs Debian's libblis4-serial on x86-64")
@pytest.mark.slow
def test_the_over_read_in_blis(cli):
    if " avx2" not in Path("/proc/cpuinfo").read_text() or b"0.9.0" not in BLIS.read_bytes():
        pytest.skip("the over-read is in the AVX2 kernels of BLIS 0.9.0")
    cli.env["BLIS_ARCH_TYPE"] = "3"  # Haswell: on a processor newer than itself, BLIS falls back to plain C
    arguments = ("--cases", 5000, "--seed", 1, "--max-findings", 1, "--only", "routine=gemm")
    (finding,) = cli.json("run", f"blas:{BLIS}", *arguments, status=1)["findings"]
    assert finding["title"].startswith("Read past the end of")
    assert finding["cause"].startswith("Not an overflow")
    assert verify.is_verified(verify.best(files.read(cli.folder / finding["path"])))


def test_a_pending_failure_that_does_not_fit_keeps_a_run_from_being_green(cli):
    Corpus(cli.folder / "gemmfuzz-corpus").add_pending(Spec("openblas"), Case(m=40_000, n=40_000, k=1))
    done = cli("run", "openblas", "--cases", 1, "--seed", 1, "--memory", "512MiB", status=3)
    assert "pending was not checked again: needs" in done.out + done.err
