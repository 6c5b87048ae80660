"""Batches by pointers and in groups: they cover the product, reach each library rightly, and show its faults."""

import shutil
import subprocess
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conftest import ROOT
from gemmfuzz.generate.checklist import Solver
from gemmfuzz.repro import verify
from gemmfuzz.repro.programs import Program, forms
from gemmfuzz.repro.running import CLEAN
from gemmfuzz.space import only
from gemmfuzz.store import files
from gemmharness.harness import Harness, Options
from gemmharness.model import GIB, MAX_INT, Domain, Form, change, plain
from gemmharness.operators import batching
from gemmharness.operators.gemm import GEMM, Case
from gemmharness.targets import Spec, cublas, grouped
from repro.test_repro import TOOLKIT, on, said
from reproducers import ending

CASE = Case(m=21, n=10, k=4, transb="T", lda=24, ldb=12, ldc=28, batch=3, stride_a=200, alpha=2, beta=-1)
CASES = [
    change(CASE, {"batching": how} | fields)
    for how in batching.BY_POINTERS
    for fields in ({}, {"batch": 1}, {"m": 3}, {"order": "row", "transa": "T", "transb": "N"})
]
FAILING = {"": [], "two_pointers": [0, 2, 3], "last_m": [4, 7], "skips_empty": [8, 10, 11]}  # of those cases


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    @cache
    def built(fault="", integer="int", *more):
        path = tmp_path_factory.mktemp("batches") / "libbatches.so"
        unused = (name for name, _ in cublas._signatures() if not name.startswith("GemmBatched"))
        stubs = "".join(f'extern "C" int cublas{name}() {{ return 0; }}\n' for name in unused)
        flags = ["-w", "-O1", "-shared", "-fPIC", f'-DFAULT="{fault}"', f"-DINT={integer}", *more]
        flags += ["-I", ROOT / "harness/gemmharness/backends/sources"]
        subprocess.run(
            ["c++", *flags, TOOLKIT / "library.cpp", "-xc++", "-", "-o", path], input=stubs.encode(), check=True
        )
        return str(path)

    return built


@given(
    *[st.integers(0, 40)] * 2,
    st.integers(1, 4),
    st.sampled_from(batching.BY_POINTERS),
    st.sampled_from(["f16", "c128"]),
)
def test_the_groups_hold_each_output_once_and_keep_their_pointers_aligned(m, n, batch, how, dtype):
    case = Case(m=m, n=n, k=8, lda=40, ldc=48, batch=batch, batching=how, dtype=dtype)
    times = np.zeros((batch, m, n), int)
    for each in batching.groups(case):
        for entry in range(each.entries):
            times[(each.first + each.step * entry) % batch, each.i : each.i + each.m, each.j : each.j + each.n] += 1
        assert (each.i + each.m <= m, each.j + each.n <= n) == (True, True)
    assert (times == 1).all()
    if m and n and batch > 1:
        assert any(not each.m * each.n for each in batching.groups(case)) == (how == "empty_groups")
    assert not np.any(grouped.addresses(case, dict.fromkeys("abc", 0)) % 16)


@pytest.mark.parametrize(("fault", "integer"), [*((each, "int") for each in FAILING), ("", "long")])
def test_a_host_library_and_its_reproducer_get_every_argument(library, fault, integer):
    spec = Spec("blas", library(fault, integer))
    with Harness(spec) as harness:
        assert [at for at, case in enumerate(CASES) if not harness.run(case).passed] == FAILING[fault]
        description = harness.description
    controls = [(0, {"batch": 1}), (3, {"m": 3}), (4, {"m": 3}), (6, {"batch": 1}), (7, {"m": 2}), (8, {"batch": 1})]
    for case, other in ((CASES[at], other) for at, other in controls if not fault):
        name, control = description.entry_points[Form.of(case)], change(case, other)
        assert said(on(spec, case, name, control, **description.versions)) == CLEAN


def test_the_usual_names_keep_narrow_arrays_beside_functions_with_wide_ones(library):
    with Harness(Spec("blas", library("", "int", "-DBOTH_WIDTHS"))) as harness:
        assert [case for case in CASES if not harness.run(case).passed] == []
        assert harness.run(Case(m=1, n=1, k=2, lda=(1 << 32) + 1)).passed


@pytest.mark.parametrize("fault", FAILING)
def test_cublas_gets_every_argument(emulated_gpu, library, fault):
    with Harness(Spec("cublas", library(fault)), Options(memory=2 * GIB)) as harness:
        for wide in (0, 1):
            cases = [harness.place(change(case, {"algo": {"wide": wide}, "lda": 24, "ldb": 12})) for case in CASES]
            for verdicts in (map(harness.run, cases), harness.batch(cases)()):
                assert [at for at, each in enumerate(verdicts) if not each.passed] == FAILING[fault]
        assert "offset_b must be a multiple of 4" in harness.run(replace(CASES[0], offset_b=2)).reason
        odd = Case(m=9, n=8, k=8, batch=2, batching="pointers")  # only each entry's start must be aligned
        assert harness.run(odd).passed
        assert "stride_c must be a multiple of 4" in harness.run(replace(odd, n=7)).reason


def test_a_piece_is_never_allowed_to_read_past_its_operand():
    for stride in (4, 64, 600):
        case = Case(m=64, n=8, k=4, lda=128, batch=2, stride_a=stride, batching="grouped")
        starts = grouped.addresses(case, dict.fromkeys("abc", 0))[0]
        assert max(starts) + 4 * case.lda * case.k <= case.tensors[0].span


def test_the_checklist_crosses_a_stride_in_each_function():
    takes = {"batching": ("strided", *batching.BY_POINTERS, "nested"), "epilogue": ("none", "bias")}
    solver = Solver(Domain(operator=GEMM, types=plain("f32"), takes=takes, max_int=MAX_INT, max_batch=999), 2)
    for row in (each for each in solver.rows() if each.way == "stride"):
        others = list(solver.in_other_functions(row, next(solver.cases(row))))
        assert [(x.epilogue, x.batching) for x in others] == [
            ("bias", "strided"),
            *(("none", each) for each in ("pointers", "grouped", "nested")),
        ]
        assert all(x.batch > 1 and x.tensor(row.operand).last >= row.edge.count(x.axes[0]) for x in others)


def test_a_library_with_no_strided_batch_is_given_none(library):
    with Harness(Spec("blas", library())) as harness:
        assert "only with batching = pointers or grouped" in harness.run(CASE).reason
        most = [
            only.narrow(harness.description.domains, {"batching": [x]})[0].max_batch for x in ("strided", "grouped")
        ]
    assert most == [1, batching.MOST_ENTRIES]


each_fault = pytest.mark.parametrize(
    ("fault", "how", "batch", "need"),
    [
        ("two_pointers", "pointers", 3, "batch ≥ 3"),
        ("last_m", "grouped", 2, "a grouped batch"),
        ("skips_empty", "empty_groups", 2, "empty groups"),
    ],
)


@each_fault
def test_a_search_finds_a_fault_of_each(cli, library, fault, how, batch, need):
    narrowed = ("--only", f"batching={how}")  # to end before a contiguous boundary, which takes minutes here
    limits = ("--seed", 1, "--cases", 5000, "--max-findings", 1)
    result = cli.json("run", f"blas:{library(fault)}", *narrowed, *limits, status=1)
    finding = files.read(cli.folder / result["findings"][0]["path"])
    assert (finding.case.batching, finding.case.batch, need in finding.cause) == (how, batch, True)
    assert "an array of pointers" not in finding.cause or how == "pointers"
    assert (forms(finding), verify.is_verified(Program.of(finding, "c"))) == (["c"], True)
    mended = replace(finding, target=Spec("blas", library()), versions={"library": library()})
    assert ending(Program.of(mended, "c")) == CLEAN


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@each_fault
def test_a_search_finds_a_fault_of_each_on_a_gpu(cli, fault, how, batch, need):
    own, path = ("GemmBatched", "SetStream"), cli.folder / "libbatches.so"
    statuses = {name: 15 * ("gem" in name.lower()) for name, _ in cublas._signatures() if not name.startswith(own)}
    (stubs := cli.folder / "stubs.c").write_text(
        "".join(f"int cublas{x}() {{ return {y}; }}\n" for x, y in statuses.items())
    )
    flags = ["-arch=native", "-shared", "-Xcompiler=-fPIC", f'-DFAULT="{fault}"']
    subprocess.run(["nvcc", *flags, ROOT / "tests/data/batches.cu", stubs, "-o", path], check=True)
    del cli.env["CUDA_VISIBLE_DEVICES"]
    narrowed = (x for each in (f"batching={how}", "dtype=f32", "compute=f32") for x in ("--only", each))
    limits = ("--seed", 1, "--cases", 5000, "--max-findings", 1, "--max-faults", 5, "--memory", "4GiB")
    result = cli.json("run", f"cublas:{path}", *narrowed, *limits, status=1)
    finding = files.read(cli.folder / result["findings"][0]["path"])
    assert (finding.case.batching, finding.case.batch, need in finding.cause) == (how, batch, True)
    assert verify.is_verified(Program.of(finding, "c"))
