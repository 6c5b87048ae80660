"""A reproducer is built by its own command, fails on the faulty library, and passes on the mended one."""

import json
import shutil
import subprocess
from dataclasses import replace
from functools import partial

import pytest

import kernels
from conftest import ROOT
from gemmfuzz import repro
from gemmfuzz.finding import Finding
from gemmharness.case import Case
from gemmharness.dtypes import Types
from gemmharness.errors import BadInput
from gemmharness.placement import Placement
from gemmharness.targets import Spec
from test_shrink import ALL_ENDS, shrunk

FINDING = Finding(
    id="demo-0", title="Title", kind="fault", cause="Cause.", target=Spec("demo"), entry_point="demo_gemm",
    case=Case(m=2, n=3, k=2, lda=1 << 29), control=Case(m=2, n=3, k=2), original=Case(m=1, n=1, k=1), shrunk=True,
    signatures=("name",), evidence={"reason": "SIGSEGV"}, versions={},
)  # fmt: skip


def reproduce(finding, folder):
    (folder / repro.file_name(finding)).write_text(repro.as_c(finding))
    done = subprocess.run(repro.build_command(finding), shell=True, cwd=folder, text=True, capture_output=True)
    assert done.stderr == ""
    return done.returncode, done.stdout.splitlines()[-1]


SHOWS, CLEAN = (1, "The bug shows."), (0, "The bug does not show.")


@pytest.mark.parametrize(
    ("name", "start", "mapped"),
    [
        ("b_elements_wrap", {"ldb": 1 << 28}, False),
        ("c_bytes_wrap_unsigned", {"ldc": 1 << 27}, False),
        ("padding_times_zero", {}, False),
        ("writes_padding", {}, False),
        ("changes_b", {}, False),
        ("loses_remainder", {"k": 999, "ldb": 999}, False),
        ("reads_past_b", {"placement": ALL_ENDS}, True),
        ("reads_before_a", {"placement": Placement("fence", (("a", "start"),)), "offset_a": 0}, True),
    ],
)
def test_on_a_faulty_library_and_a_mended_one(tmp_path, name, start, mapped):
    folder = tmp_path / "it's a $(folder), *"
    folder.mkdir()
    finding = shrunk(kernels.build("gemm", folder, body=kernels.FAULTS[name]), tmp_path, **start)
    assert ("mmap(" in repro.as_c(finding)) == mapped
    assert reproduce(finding, tmp_path) == SHOWS
    kernels.build("gemm", folder, body=kernels.FAULTS["correct"])
    assert reproduce(finding, tmp_path) == CLEAN


@pytest.mark.parametrize("order", ["col", "row"])
@pytest.mark.parametrize("fortran", [None, "int", "long long"])
def test_every_argument_reaches_the_library(tmp_path, order, fortran):
    case = Case(m=5, n=4, k=5000, order=order, transa="T", lda=5003, ldb=5001, ldc=9, alpha=-2, beta=3, offset_b=7)
    build, entry = (
        (partial(kernels.build_fortran, integer=fortran), "sgemm_") if fortran else (kernels.build, "cblas_sgemm")
    )
    for name, outcome in (("correct", CLEAN), ("wrong_value", SHOWS)):
        spec = build(name, tmp_path)
        finding = replace(FINDING, target=spec, entry_point=entry, case=case, versions={"library": spec.argument})
        assert reproduce(replace(finding, control=replace(case, m=1, n=1)), tmp_path) == outcome


def test_a_library_copied_away_from_its_soname(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "cc -Wl,-soname,libelsewhere.so.1")
    spec = kernels.build("b_elements_wrap", tmp_path)
    assert reproduce(shrunk(spec, tmp_path, ldb=1 << 28), tmp_path) == SHOWS


def test_a_failing_control_is_not_the_bug(tmp_path):
    assert reproduce(FINDING, tmp_path) == SHOWS
    assert reproduce(replace(FINDING, control=FINDING.case), tmp_path) == (0, "Inconclusive.")


def test_a_case_too_large_to_allocate_is_not_the_bug(tmp_path):
    (tmp_path / "repro.c").write_text(repro.as_c(FINDING))
    command = "cc repro.c -o repro && ulimit -v 1000000 && ./repro"
    done = subprocess.run(command, shell=True, cwd=tmp_path, text=True, capture_output=True)
    assert (done.returncode, "NOT TESTED" in done.stdout) == (0, True)


def test_text_stays_text(tmp_path):
    text = "*/ #error out\n#error line /* ??/\n *\\\n/ #error spliced {{ 7 * 7 }} *\\"
    finding = replace(FINDING, title=text, cause=text, evidence={"reason": text}, versions={text: text})
    assert reproduce(finding, tmp_path) == SHOWS
    assert "{{ 7 * 7 }}" in repro.as_c(finding)
    with pytest.raises(BadInput, match="entry_point"):
        repro.as_c(replace(FINDING, entry_point="f(); int x"))


@pytest.mark.parametrize("fields", [{"batch": 2}, {"dtype": "c64", "out_dtype": "c64"}, {"repeats": 50}])
def test_no_reproducer_is_written_that_would_make_another_call(fields):
    with pytest.raises(BadInput, match="no C reproducer for a finding that needs"):
        repro.as_c(replace(FINDING, case=replace(FINDING.case, **fields)))


def test_a_finding_reads_back_the_same():
    assert Finding.from_json(json.loads(json.dumps(FINDING.to_json(), allow_nan=False))) == FINDING
    with pytest.raises(BadInput, match="plain file name"):
        Finding.from_json(FINDING.to_json() | {"id": "../elsewhere"})


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(
    ("types", "dense"), [(Types("bf16", "f32", "f32"), "fails"), (Types("f64", "f64", "f64"), "passes")]
)
def test_the_cuda_reproducer_compiles(tmp_path, types, dense):
    case = replace(FINDING.case, **types._asdict(), placement=ALL_ENDS)
    source = repro.as_c(
        replace(FINDING, target=Spec("cublas"), entry_point="cublasGemmEx", case=case, evidence={"dense": dense})
    )
    assert ("cudaMalloc(&start" in source, "cuMemMap" in source) == (dense == "fails", dense == "passes")
    (tmp_path / "repro.cu").write_text(source)
    command = ["nvcc", "-Werror=all-warnings", "-I", ROOT / "tests/emulated_gpu", "-c", "repro.cu"]
    done = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)
    assert (done.returncode, done.stderr) == (0, "")
