"""A reproducer is built by its own command, fails on the faulty library, and passes on the mended one."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

import kernels
from conftest import ROOT
from gemmfuzz.findings.evidence import Evidence, Experiment, Spread
from gemmfuzz.findings.finding import Finding, Instance, Reproducer
from gemmfuzz.findings.keys import Verbatim
from gemmfuzz.repro import markdown, plan, running, verify
from gemmfuzz.repro.plan import ReproPlan
from gemmfuzz.repro.programs import Program
from gemmfuzz.repro.running import CLEAN, SHOWS
from gemmfuzz.store import finding_file
from gemmharness.harness import Harness, find_target
from gemmharness.model import BadInput, Budget, Fault, Form, Location, Mismatch, Observation, Placement, Stray
from gemmharness.operators.batching import GROUPED
from gemmharness.operators.gemm import Case
from gemmharness.targets import Spec, planted_build
from reproducers import ending
from shrink.test_shrink import ALL_ENDS, one, shrunk

TOOLKIT = ROOT / "tests/support/emulated_toolkit"
FINDING = Finding(
    id="demo-0", title="Title", kind="fault", cause="Cause.", target=Spec("demo"), entry_point="demo_gemm",
    case=Case(m=2, n=3, k=2, lda=1 << 29), control=Case(m=2, n=3, k=2), original=Case(m=1, n=1, k=1), shrunk=True,
    signatures=(Verbatim("name"),), evidence=Evidence("SIGSEGV"), versions={},
)  # fmt: skip
ODD = {"m": 5, "n": 4, "k": 6, "transa": "T", "lda": 9, "ldb": 7, "ldc": 9, "alpha": -2, "beta": 3, "offset_b": 7}
FP8 = {"dtype": "e5m2", "dtype_b": "e4m3", "out_dtype": "e4m3", "alpha": 1, "beta": 1, "k": 40, "lda": 48, "ldb": 48}
VIEWS = {"batch": 2, "step_a": -2, "lda": -15, "step_b": 0, "ldb": 1, "stride_b": 0, "step_c": 3, "ldc": 1 << 20}
LINE = Placement("fence", (("b", "line"),))
both_forms = pytest.mark.parametrize("form", ["c", "python"])


def checking(finding, form="c", mapped="", *parts):
    """The program that checks the whole result."""
    return Program(
        finding,
        form,
        ReproPlan(frozenset({"result", "algorithm", *parts} - {"algorithm" * ("id" not in finding.case.algo)}), mapped),
    )


def said(finding, form="c", mapped="", *parts):
    return ending(checking(finding, form, mapped, *parts))


def is_short(program, *, is_placed=False):
    lines = program.source().splitlines()
    assert bool(program.plan.mapped) == is_placed
    in_c = 60 if getattr(program.finding.case, "batching", "") in GROUPED else 50
    assert len(lines) <= (90 if is_placed else in_c if program.form == "c" else 25), program.source()
    assert max(map(len, lines)) <= 120, program.source()


def on(target, case, entry_point="gemm", control=None, **versions):
    target = Spec(target) if isinstance(target, str) else target
    return replace(FINDING, target=target, entry_point=entry_point, case=case, control=control, versions=versions)


@pytest.fixture
def toolkit(monkeypatch):
    monkeypatch.setenv("PATH", f"{TOOLKIT}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize(
    ("name", "start", "mapped"),
    [
        ("c_bytes_wrap_unsigned", {"ldc": 1 << 27}, False),
        ("padding_times_zero", {}, False),
        ("writes_padding", {}, False),
        ("changes_b", {}, False),
        ("reads_before_a", {"placement": Placement("fence", (("a", "start"),)), "offset_a": 0}, True),
        ("reads_past_b", {"placement": ALL_ENDS}, True),
    ],
)
def test_on_a_faulty_library_and_a_mended_one(tmp_path, name, start, mapped):
    folder = tmp_path / "it's a $(folder), *"
    folder.mkdir()
    finding = shrunk(kernels.build("gemm", folder, body=kernels.FAULTS[name]), tmp_path, **start)
    c, python = (Program.of(finding, form) for form in ("c", "python"))
    assert (verify.is_verified(c), verify.is_verified(python), "place(" in c.source()) == (True, False, mapped)
    assert next(tmp_path.glob("findings/*/repro.c")).read_text() == c.source()
    assert ending(python) == SHOWS
    kernels.build("gemm", folder, body=kernels.FAULTS["correct"])
    assert [ending(each) for each in (c, python)] == [CLEAN, CLEAN]


@both_forms
@pytest.mark.parametrize(("order", "fortran"), [("col", None), ("row", None), ("col", "int"), ("row", "long long")])
def test_every_argument_reaches_the_library(tmp_path, form, order, fortran):
    case = Case(**ODD | {"k": 5000, "lda": 5003, "ldb": 5001, "order": order})
    build = partial(kernels.build_fortran, integer=fortran) if fortran else kernels.build
    for name, outcome in (("correct", CLEAN), ("wrong_value", SHOWS)):
        spec, entry = build(name, tmp_path), "sgemm_" if fortran else "cblas_sgemm"
        assert said(on(spec, case, entry, replace(case, m=1, n=1), library=spec.argument), form) == outcome


@both_forms
@pytest.mark.parametrize(
    "fields",
    [{"dtype": "c128", "transa": "C", "alpha": 1 - 2j, "beta": 1j}, {"dtype": "f64", "batch": 3, "stride_c": 1 << 22}],
)
def test_complex_types_and_batches_on_openblas(form, fields):
    case = Case(**ODD | fields)
    with Harness(Spec("openblas")) as harness:
        entry, versions = harness.description.entry_points[Form.of(case)], harness.description.versions
    assert said(on("openblas", case, entry, **versions), form, "of a test") == CLEAN


@pytest.mark.parametrize(
    "fields",
    [
        VIEWS | {"dtype": "c64", "transa": "C", "alpha": -1j, "beta": 2 + 1j},
        FP8 | {"epilogue": "relu_aux_bias", "batch": 2, "seed": 4, "beta": 0},
        {"dtype": "bf16", "k": 700, "lda": 700, "ldb": 700, "ldd": 6, "order": "row", "transb": "T", "seed": 1},
        {"dtype": "i8", "out_dtype": "i32", "k": 0, "algo": {"id": 4, "splitk": 2, "workspace": 640}},
    ],
    ids=["views", "fp8", "thinned", "workspace"],
)
def test_every_feature_of_a_case_is_checked(tmp_path, fields):
    case = Case(**ODD | fields, placement=ALL_ENDS)
    off_by_one = """
        char *at = address(g.d, o.member, o.i, o.j);
        correct(g, o);
        if (is_last(g, o)) store(g.d.dtype, at, load(g.d.dtype, at) + 1);"""
    assert said(on(planted_build.build("correct", "cpu", tmp_path), case), mapped="of a test") == CLEAN
    assert said(on(kernels.build_wide(off_by_one, tmp_path), case)) == SHOWS


@pytest.mark.parametrize("mapped", ["", "of a test"], ids=["plain", "mapped"])
@pytest.mark.parametrize("target", ["numpy", "cupy", "torch:cpu"])
def test_a_framework_s_reproducer(tmp_path, monkeypatch, target, mapped):
    module = "numpy" if target == "cupy" else target.partition(":")[0]
    if not importlib.util.find_spec(module):
        pytest.skip(f"needs {module}")
    if target == "cupy":
        monkeypatch.syspath_prepend(TOOLKIT)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
        subprocess.run(["c++", "-shared", "-fPIC", "-x", "c++", TOOLKIT / "cuda.h", "-o", tmp_path / "libcuda.so.1"])
    fields = {"step_a": 2, "lda": 15, "ldd": 6} if module == "torch" else {"alpha": 1, "beta": 0}
    case = Case(**ODD | VIEWS | fields | {"dtype": "c64", "transa": "C"}, placement=ALL_ENDS)
    program = checking(on(find_target(target), case), "python", mapped)
    assert ending(program) == CLEAN
    source = program.source()
    assert ("gemmfuzz" in source, "numpy" in source) == (False, target == "numpy")
    monkeypatch.setattr(
        Program, "source", lambda self: source.replace("(a.conj(), b", "(a, b").replace(", a.conj(), b", ", a, b")
    )
    assert ending(program) == SHOWS


@both_forms
@pytest.mark.parametrize("wrong", [None, (300, 17)], ids=["last", "as-seen"])
def test_of_a_large_output_the_last_element_and_the_one_that_was_wrong_are_checked(tmp_path, form, wrong):
    case, (i, j) = Case(m=1000, n=700, k=1), wrong or (999, 699)
    seen = wrong and Mismatch("c", 1, 700_000, wrong, None, False, 1, 0, 0, 0, 0, (), ())
    for body, outcome in ((f"if (i != {i} || j != {j}) right(g, i, j);", SHOWS), ("right(g, i, j);", CLEAN)):
        spec = kernels.build("lib", tmp_path, body=body)
        finding = on(spec, case, "cblas_sgemm", library=spec.argument)
        assert said(replace(finding, evidence=Evidence(observation=Observation(seen))), form) == outcome


BLOCKS = {"dtype": "e4m3", "out_dtype": "bf16", "m": 132, "n": 136, "k": 144, "lda": 144, "ldb": 160, "ldc": 136}
CUDA_CASES = {
    "complex": ("cublas", "cublasGemmStridedBatchedEx_64", {"dtype": "c64", "transa": "C", "batch": 2}),
    "workspace": ("cublas", "cublasGemmEx", {"dtype": "f16", "order": "row", "algo": {"workspace": 256}}),
    "pointers": ("cublas", "cublasGemmBatchedEx", {"batching": "pointers", "batch": 3, "stride_b": 100}),
    "grouped": ("cublas", "cublasGemmGroupedBatchedEx", {"batching": "grouped", "batch": 3, "m": 9, "order": "row"}),
    "empty groups": ("cublas", "cublasGemmGroupedBatchedEx", {"batching": "empty_groups", "batch": 3}),
    "one group": ("cublas", "cublasGemmGroupedBatchedEx_64", {"batching": "grouped", "dtype": "f16"}),
    "heuristic": ("cublaslt", "", {"dtype": "bf16", "order": "row", "batch": 3, "stride_a": 0}),
    "bias": ("cublaslt", "", {"epilogue": "bias"}),
    "epilogue": ("cublaslt", "", FP8 | {"epilogue": "relu_aux_bias", "batch": 2, "seed": 2, "beta": 0}
                 | {"algo": {"id": 4, "tile": 3, "cluster": 2, "splitk": 2, "workspace": 2048}}),
    **{each: ("cublaslt", "", BLOCKS | {"scaling": each}) for each in ("rows", "tiles_a", "tiles_b")},
    "recommended": ("cublaslt", "", {"algo": {"id": 4, "splitk": 2, "workspace": 2048}}),
}  # fmt: skip


def on_a_gpu(name):
    target, entry, fields = CUDA_CASES[name]
    case = Case(**ODD | fields, placement=ALL_ENDS)
    finding = on(target, case, entry, replace(case, epilogue="none", ldaux=None, n=case.n - 1))
    return recommended(finding, 1 << 20) if name == "recommended" else finding


def recommended(finding, limit):
    spread = {"affected": 1, "tried": 2, "offered": 2, "recommended": True}
    return replace(finding, evidence=replace(finding.evidence, algorithms=Spread(**spread), workspace_limit=limit))


@pytest.mark.parametrize(("limit", "outcome"), [(None, SHOWS), (1 << 20, SHOWS), (1 << 10, CLEAN), (0, CLEAN)])
def test_a_recommended_algorithm_comes_from_the_heuristic(toolkit, monkeypatch, limit, outcome):
    monkeypatch.setenv("FAULT", "split_remainder")
    case = one(k=33, algo={"id": 4, "splitk": 2, "workspace": 32})
    finding = recommended(on("cublaslt", case, "cublasLtMatmul", replace(case, k=32)), limit)
    assert said(finding) == outcome
    report = markdown.report(finding)
    assert ("cublasLtMatmulAlgoGetHeuristic" in report, "AlgoInit" in report) == (True, False)


@pytest.mark.parametrize("name", CUDA_CASES)
def test_every_argument_reaches_an_emulated_cublas(toolkit, name):
    assert said(on_a_gpu(name), mapped="of a test" * (name != "complex")) == CLEAN


@pytest.mark.parametrize(
    ("fault", "target", "case", "control"),
    [
        ("element_offset", "cublas", one(n=3, ldb=1 << 30), {"ldb": (1 << 30) - 1}),
        ("tail_read", "cublas", one(m=33, placement=ALL_ENDS), {"m": 32, "lda": 32}),
        ("lost_carry", "cublaslt", one(n=2, ldb=4, placement=LINE), {"n": 1}),
        ("split_remainder", "cublaslt", one(k=33, algo={"id": 4, "splitk": 2, "workspace": 32}), {"k": 32}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_shows_in_sparse_emulated_gpu_memory(toolkit, monkeypatch, fault, target, case, control):
    monkeypatch.setenv("FAULT", fault)
    finding = on(target, case, "cublasGemmEx", replace(case, **control))
    crash = Evidence(observation=Observation(fault=Fault("SIGSEGV")))  # which is how this GPU faults
    assert said(replace(finding, evidence=crash), mapped="of a test") == SHOWS


def test_a_large_output_is_blanked_in_one_call(toolkit):
    assert said(on("cublas", one(n=1_100_000, ldc=2, repeats=2), "cublasGemmEx")) == CLEAN


@pytest.mark.parametrize(("fault", "outcome"), [("padding_write", SHOWS), ("correct", CLEAN)])
@pytest.mark.parametrize("sizes", [{"n": 2, "ldc": 1 << 20}, {"n": 400_000, "ldc": 4}], ids=["far", "many"])
def test_megabytes_are_scanned_for_a_stray_write_in_one_call(toolkit, monkeypatch, fault, outcome, sizes):
    monkeypatch.setenv("FAULT", fault)
    seen = Evidence(observation=Observation(strays=(Stray(4, Location("c", "inside", 12)),)))
    finding = replace(on("cublas", one(m=3, **sizes), "cublasGemmEx"), kind="stray-write", evidence=seen)
    assert ending(Program(finding, "c", ReproPlan(frozenset({"poison"})))) == outcome


def test_a_planted_gpu_kernel_s_reproducer(toolkit, tmp_path):
    case = one(m=9, algo={"id": 0})
    assert [said(on(planted_build.build(x, "cuda", tmp_path), case)) for x in ("old_c", "correct")] == [SHOWS, CLEAN]


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("name", CUDA_CASES)
def test_the_real_compiler_and_headers_take_it(tmp_path, name):
    wheels = importlib.util.find_spec("nvidia")
    folders = [Path(shutil.which("nvcc")).resolve().parents[1], *(wheels.submodule_search_locations if wheels else ())]
    header = next((each for folder in folders for each in Path(folder).glob("**/cublasLt.h")), None)
    if not header:
        pytest.skip("needs cuBLAS's headers")
    (tmp_path / "repro.cu").write_text(checking(on_a_gpu(name), "c", "of a test" * (name != "complex")).source())
    command = ["nvcc", "-Werror=all-warnings", "-I", header.parent, "-c", "repro.cu"]
    done = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_library_copied_away_from_its_soname(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "cc -Wl,-soname,libelsewhere.so.1")
    assert verify.is_verified(verify.best(shrunk(kernels.build("b_elements_wrap", tmp_path), tmp_path, ldb=1 << 28)))


@both_forms
def test_a_failing_control_is_not_the_bug(form):
    assert said(FINDING, form) == SHOWS
    failing = replace(FINDING, control=replace(FINDING.case, lda=(1 << 29) + 1))
    assert running.run(checking(failing, form), "", 0, Budget()).status == 2


@pytest.mark.parametrize(("target", "framework"), [("demo", "numpy"), ("torch:cpu", "torch"), ("cupy", "cupy")])
@pytest.mark.parametrize("error", ["ImportError", "OSError"])
def test_a_framework_that_does_not_load_is_not_the_bug(tmp_path, target, framework, error):
    name, _, argument = target.partition(":")
    (tmp_path / "repro.py").write_text(checking(replace(FINDING, target=Spec(name, argument)), "python").source())
    (tmp_path / f"{framework}.py").write_text(f"raise {error}('broken')")
    done = subprocess.run([sys.executable, "repro.py"], cwd=tmp_path, text=True, capture_output=True)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (2, f"{error}: broken")


def test_a_case_too_large_to_allocate_is_not_the_bug(tmp_path):
    (tmp_path / "repro.c").write_text(checking(FINDING).source())
    command = "cc repro.c -o repro && ulimit -v 1000000 && ./repro"
    done = subprocess.run(command, shell=True, cwd=tmp_path, text=True, capture_output=True)
    assert (done.returncode, "could not test" in done.stderr) == (2, True)


def test_only_the_text_that_showed_the_bug_is_verified(monkeypatch):
    with Harness(Spec("demo")) as harness:
        shown, sound = (verify.verify(harness, replace(FINDING, case=x)) for x in (FINDING.case, FINDING.control))
        monkeypatch.setenv("PATH", "")
        without_cc = verify.verify(harness, FINDING)
    assert verify.status(verify.best(shown)) == "repro.c is verified: it was run, and showed the bug"
    assert verify.status(verify.best(sound)) == "repro.c is not verified: it ran, but the bug did not show"
    assert "has changed since" in verify.status(verify.best(replace(shown, case=replace(shown.case, m=1))))
    assert verify.is_verified(verify.best(replace(shown, cause="Other words.", versions={"version": "2"})))
    assert "no cc on PATH" in without_cc.reproducers["c"].outcome
    assert verify.status(verify.best(without_cc)).startswith("repro.py is verified")


HOSTILE = (
    "coding: rot13 */ #error out\n#error line /* ??/\n *\\\n/ {{ 7 * 7 }} ``` <img src=x> | [a](b) @all #1 \r1/0 *\\"
)
SPOILT = replace(FINDING, title=HOSTILE, cause=HOSTILE, evidence=Evidence(HOSTILE), versions={HOSTILE: HOSTILE})


@both_forms
def test_text_stays_text_in_a_program(form):
    assert said(SPOILT, form) == SHOWS
    assert "{{ 7 * 7 }}" in checking(SPOILT, form).source()
    assert said(FINDING, form, mapped=HOSTILE) == SHOWS
    for name in ("f(); int gemm", "system"):
        with pytest.raises(BadInput, match="entry_point"):
            checking(on("openblas", FINDING.case, name), form).source()


def test_text_stays_text_in_a_report():
    from markdown_it import MarkdownIt

    def structure(finding):
        tokens = MarkdownIt("commonmark").enable("table").parse(markdown.report(finding))
        inline = {child.type for token in tokens for child in token.children or () if child.content != "<!-- -->"}
        return [token.type for token in tokens], inline

    def with_text(text):
        return replace(
            FINDING, title=text, cause=text, evidence=Evidence(text, (text,)), versions={text: text},
            link=text, experiments=(Experiment(text, FINDING.case, text),),
            instances=(Instance(text, FINDING.case, ()),),
        )  # fmt: skip

    for text in (HOSTILE, "> a", "# a", "12. a", "- a", "    a", "<script>", "___"):
        assert structure(with_text(text)) == structure(with_text("plain"))


def test_a_finding_reads_back_the_same():
    finding = replace(
        FINDING, known=True, link="x", experiments=(Experiment("a", FINDING.case, "pass"),), others={"note": [1]},
        instances=(Instance("b", FINDING.case, ("k",)),), reproducers={"c": Reproducer("d", "e", "f")},
    )  # fmt: skip
    assert finding_file.from_json(json.loads(json.dumps(finding_file.to_json(finding), allow_nan=False))) == finding
    for key, value in {"id": "../elsewhere", "experiments": [1], "known": "yes", "reproducers": {"c": []}}.items():
        with pytest.raises(BadInput, match=key):
            finding_file.from_json(finding_file.to_json(FINDING) | {key: value})


@pytest.mark.parametrize(
    ("output", "remedy"), [("could not test: cublasLtMatmul(handle)", "alone"), ("C[0, 0] is 1, not 2", None)]
)
def test_a_control_that_the_heuristic_has_no_plain_algorithm_for_is_left_out(output, remedy):
    case, spread = FINDING.case.but(algo={"id": 13}), Spread(1, 5, 5, recommended=True)
    finding = replace(FINDING, case=case, control=case.but(lda=2), evidence=Evidence(algorithms=spread))
    assert plan.remedy(finding, 2, output) == remedy


def test_a_control_that_fails_in_the_program_gives_way_to_one_half_as_far(tmp_path):
    spec = kernels.build("early", tmp_path, body="if (g.lda >= (1 << 20) - 64) g.k--; right(g, i, j);")
    case, control = (Case(m=1, n=1, k=2, lda=lda) for lda in (1 << 20, (1 << 20) - 8))
    with Harness(spec) as harness:
        finding = on(spec, case, "cblas_sgemm", **harness.description.versions)
        finding = replace(finding, kind="wrong-result", control=control)
        program = verify.best(verify.verify(harness, finding))
    assert (verify.is_verified(program), "far control" in program.plan.parts) == (True, True)
    assert "!is_right(524288) ? 2 : !is_right(1048576)" in program.source()
