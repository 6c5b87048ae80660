"""Campaigns on a real GPU. The guards' own GPU tests are in test_guards.py."""

import os
import shutil

import pytest

import kernels
from gemmfuzz import selftest
from gemmfuzz.repro import running, verify
from gemmfuzz.rerun import algorithms
from gemmfuzz.rerun.stored import run_again
from gemmfuzz.selftest.kernels import KERNELS
from gemmfuzz.store import files
from gemmharness.harness import Harness, Options, find_target
from gemmharness.model import GIB, Budget, Form, Placement, change
from gemmharness.operators.blas import BETA
from gemmharness.operators.gemm import EPILOGUES, Case
from gemmharness.operators.scaling import MODES
from gemmharness.targets import Spec
from repro.test_repro import BLOCKS, ODD, on, said
from shrink.test_shrink import ALL_ENDS, bare, one, shrunk

ALIGNED = {"m": 8, "k": 8, "lda": 8, "ldb": 8, "ldc": 8, "offset_b": 0}
pytestmark = pytest.mark.gpu
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


@pytest.fixture
def cli(cli):
    cli.env = os.environ | {"PYTHONPATH": cli.env["PYTHONPATH"]}
    return cli


def test_a_campaign_finds_the_origin_fault():
    assert selftest.hunt(KERNELS["origin-8"], "cuda", 1, Budget(max_faults=10), after=0).problem is None


@pytest.mark.parametrize("name", ["cublas", "cublaslt", "cupy", "torch:cuda"])
def test_each_type_of_each_target_is_checked(name):
    with Harness(find_target(name), Options(memory=2 * GIB)) as harness:
        domain = harness.description.domains[0]
        base = Case(m=64, n=48, k=80, transa="T", lda=96, batch=2, stride_b=1 << 20, beta=int(1 in domain.values(BETA)))
        kinds = {
            (str(types), seed): harness.run(change(base, types._asdict() | {"seed": seed})).kind
            for types in domain.types
            for seed in (0, 2, 4)
        }
    assert set(kinds.values()) <= {"pass", "refused"}, kinds
    assert list(kinds.values()).count("pass") >= 0.8 * len(kinds), kinds


@pytest.mark.parametrize("batching", ["pointers", "grouped", "empty_groups"])
def test_a_batch_by_pointers_is_checked_and_its_kernels_are_named(batching):
    with Harness(Spec("cublas"), Options(memory=2 * GIB)) as harness:
        sizes = [{"m": 72, "n": 48, "k": 80}, {"m": 8, "n": 8, "k": 8}]  # the second is not cut
        fields = [x | {"batch": batch, "algo": {"wide": wide}} for x in sizes for batch in (1, 5) for wide in (0, 1)]
        cases = [harness.place(Case(**each, dtype="f16", beta=1, batching=batching)) for each in fields]
        assert all(map(harness.probe, cases))
        assert [each.kind for each in (*map(harness.run, cases), *harness.batch(cases)())] == ["pass"] * 2 * len(cases)


def test_a_batch_that_cublas_runs_as_plain_calls_has_their_kernels():
    with Harness(Spec("cublas"), Options(memory=2 * GIB)) as harness:
        plain = Case(m=1, n=32, k=1, lda=4, ldb=4, ldc=76_695_844, dtype="i8", out_dtype="i32")
        names = [harness.probe(harness.place(plain.but(batching=how))) for how in ("strided", "pointers")]
        assert names[0] == names[1] != ()
        assert harness.run(plain.but(batching="pointers")).passed


def test_a_capture_that_fails_leaves_no_error_for_a_later_call():
    with Harness(Spec("cublas"), Options(memory=2 * GIB)) as harness:
        read_back = Case(m=1, n=32, k=1, lda=4, ldb=4, ldc=76_695_844, dtype="i8", out_dtype="i32", batching="pointers")
        scaled = Case(
            m=256, n=24, k=8, ldc=44_739_216, alpha=0, beta=2, dtype="i8", out_dtype="i32", batching="pointers"
        )
        for case in (read_back, scaled):
            harness.probe(harness.place(case))
            assert harness.run(Case(m=128, n=9, k=13, compute="f32_pedantic", batching="grouped")).passed


@pytest.mark.parametrize(("name", "dtype"), [("torch:cuda", "f16"), ("torch:cuda", "c64"), ("cupy", "i32")])
def test_a_framework_s_kernels_are_named_and_its_calls_stay_right(name, dtype):
    with Harness(Spec(*name.split(":")), Options(memory=2 * GIB)) as harness:
        plain = Case(m=72, n=48, k=80, dtype=dtype)
        others = ({"step_a": 2, "lda": 1 << 22}, {"batch": 6, "batching": "nested"}, {"batch": 2, "ldc": 1 << 22})
        cases = [harness.place(change(plain, each)) for each in ({}, *others)]
        names = [harness.probe(each) for each in cases]
        assert all(each and "elementwise" not in each[0] and "copy" not in each[0] for each in names), names
        assert harness.probe(harness.place(Case(m=72, n=48, k=80))) or name == "cupy"
        assert [each.kind for each in (*map(harness.run, cases), *harness.batch(cases)())] == ["pass"] * 2 * len(cases)
        assert [harness.probe(each) for each in cases] == names


@pytest.mark.parametrize("scaling", MODES)
def test_cublaslt_takes_each_kind_of_scales_on_hopper(scaling):
    with Harness(Spec("cublaslt"), Options(memory=2 * GIB)) as harness:
        for out_dtype, epilogue in (("bf16", "none"), ("f32", "none"), ("bf16", "bias")):
            fields = {"transa": "T", "dtype": "e4m3", "out_dtype": out_dtype, "epilogue": epilogue, "beta": 1}
            case = harness.place(Case(m=264, n=132, k=400, scaling=scaling, **fields))
            kinds = {harness.run(each.case).kind for each in algorithms.recommended(harness, case)}
            kinds.add(harness.run(case).kind)
            assert kinds == {"pass"} or (kinds, epilogue) == ({"refused"}, "bias"), (out_dtype, epilogue, kinds)


def test_every_recommended_algorithm_runs_each_epilogue():
    with Harness(Spec("cublaslt"), Options(memory=2 * GIB)) as harness:
        for epilogue in EPILOGUES:
            case = harness.place(Case(m=200, n=72, k=4096, dtype="f16", beta=1, ldd=208, epilogue=epilogue))
            variants = algorithms.recommended(harness, case)
            assert len({each.kernels for each in variants}) > 1
            assert {harness.run(each.case).kind for each in variants} == {"pass"}


def test_configurations_that_launched_are_tried_on_later_cases_but_never_replayed():
    with Harness(Spec("cublaslt"), Options(memory=2 * GIB)) as harness:
        large, small = (harness.place(Case(m=size, n=size, k=256, dtype="f16")) for size in (2048, 64))
        recommended = harness.algorithms(small, exactly=True)
        harness.algorithms(large)
        offered = harness.algorithms(small)
        assert offered[: len(recommended)] == recommended == harness.algorithms(small, exactly=True)
        assert len(offered) > len(recommended)
        verdicts = harness.batch([small.configured(algo) for algo, _ in offered])()
        assert {"pass"} <= {verdict.kind for verdict in verdicts} <= {"pass", "refused"}


def test_a_diff_of_one_library_with_itself_finds_no_change(cli):
    result = cli.json(
        "diff", "cublas", "cublas", "--exact", "--only", "dtype=f64", "--cases", 12, "--seed", 1, status=0
    )
    assert result["cases"] == 12


def test_a_configuration_that_the_library_lacks_is_refused_and_replayed_as_all():
    with Harness(Spec("cublaslt"), Options(memory=2 * GIB)) as harness:
        case = harness.place(Case(m=64, n=64, k=64, algo={"id": 999}))
        assert harness.run(case).kind == "refused"
        assert {each.verdict.kind for each in run_again(harness, case)} == {"pass"}


def test_an_over_read_keeps_its_placement(tmp_path):
    finding = shrunk(kernels.build("reads_past_b", tmp_path, "cuda"), tmp_path, placement=ALL_ENDS, ldb=32, dtype="f32")
    assert finding.case.placement == Placement("fence", (("b", "end"),))
    assert (bare(finding.case), finding.evidence.dense) == (one(k=2, ldb=4), "passes")


def test_the_starter_corpora_pass_on_cublas(cli):
    results = cli.json("replay", "corpora/everyday", "corpora/origin", status=0)["results"]
    assert {result["verdict"] for result in results} == {"pass"}


@needs_nvcc
@pytest.mark.parametrize("mapped", ["", "of a test"], ids=["plain", "mapped"])
@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("cublas", {"dtype": "bf16", "order": "row", "k": 900, "lda": 900, "ldb": 900, "ldc": 1 << 22}),
        ("cublas", ALIGNED | {"dtype": "c64", "alpha": 1 - 2j, "batching": "pointers", "batch": 3}),
        ("cublas", ALIGNED | {"dtype": "f16", "batching": "grouped", "batch": 3}),
        ("cupy", {"alpha": 1, "beta": 0, "batching": "nested", "batch": 6}),
        ("torch:cuda", {"alpha": 1, "beta": 0, "order": "row", "epilogue": "bias"}),
        ("cublaslt", BLOCKS | {"m": 136, "scaling": "tiles_a", "offset_b": 0}),
        ("cublaslt", ALIGNED | {"dtype": "f16", "epilogue": "relu_aux_bias"}),
        ("cupy", {"dtype": "c64", "transa": "C", "alpha": 1, "beta": 0, "batch": 2, "stride_c": 1 << 24}),
        ("torch:cuda", {"dtype": "f16", "ldd": 1 << 24}),
    ],
)  # fmt: skip
def test_a_reproducer_is_quiet_on_a_sound_case(name, fields, mapped):
    with Harness(find_target(name), Options(memory=2 * GIB)) as harness:
        case, description = harness.place(Case(**ODD | fields)), harness.description
        case = next((each.case for each in algorithms.recommended(harness, case)), case)
    finding = on(harness.spec, case, description.entry_points[Form.of(case)], **description.versions)
    assert said(finding, "c" if "cublas" in name else "python", mapped) == running.CLEAN


@needs_nvcc
def test_the_published_nvjet_overflow_is_shrunk_and_reproduced(cli, tmp_path):
    with Harness(Spec("cublas")) as harness:
        versions = harness.description.versions
    if (versions["version"], versions["architecture"]) != ("cuBLAS 13.1.0", "sm_90"):
        pytest.skip("CUB-9572 is in cuBLAS 13.1.0 on Hopper")
    case = cli.write("case.json", {"m": 32, "n": 320, "k": 12, "transb": "T", "lda": 1 << 30, "dtype": "bf16"})
    result = cli.json("shrink", case, "--target", f"cublas:{versions['library']}", "--max-faults", 40, status=1)
    (found,) = result["findings"]
    finding = files.read(tmp_path / found["path"])
    assert [max(case.lda, case.ldb, case.ldc) for case in (finding.control, finding.case)] == [(1 << 30) - 8, 1 << 30]
    assert (finding.title, finding.evidence.dense) == ("Overflow in nvjet: ld × element size ≥ 2^31", "not run")
    assert verify.is_verified(verify.best(finding)), finding.reproducers
