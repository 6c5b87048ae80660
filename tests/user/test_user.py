"""A user's own function as a target, on the host."""

import json
import shutil
import subprocess
import sys
from contextlib import suppress
from ctypes import Structure, c_double, c_float, c_int, c_int64, c_void_p
from dataclasses import replace
from itertools import pairwise

import pytest

import gemmfuzz
from conftest import ROOT
from gemmfuzz.campaign import Campaign
from gemmfuzz.campaign.plan import Plan
from gemmfuzz.cli import starters
from gemmfuzz.generate import draw_case, engines
from gemmfuzz.generate.choices import RandomChoices
from gemmfuzz.generate.engines import Engine
from gemmfuzz.generate.mutate import mutate
from gemmfuzz.space.bands import case_bands
from gemmfuzz.store.corpus import Corpus
from gemmfuzz.triage.triage import Triage
from gemmharness.guard import ADMISSIONS
from gemmharness.guard.gpu import GpuAdmission
from gemmharness.guard.host import MAX_HOST_SPAN
from gemmharness.harness import Harness, Options, find_target
from gemmharness.model import DEVICES, GIB, BadInput, Placement, Refused, Skipped
from gemmharness.operators.gemm import Case
from gemmharness.pool.pace import halvings
from gemmharness.user import arguments, cuda
from gemmharness.user.arguments import Argument
from gemmharness.user.declaration import ATTRIBUTE

USER = ROOT / "tests" / "data" / "user"
HOST = USER / "host.py"


def row(m=1, n=1, k=1, **fields):
    return Case(m=m, n=n, k=k, order="row", **fields)


def harness_of(name, **options):
    return Harness(find_target(f"{HOST}:{name}"), Options(**options))


def campaign(harness, folder, cases, seed=0, **plan):
    corpus = Corpus(folder)
    triage = Triage(harness, corpus, lambda _: None, borrows=True)
    plan = Plan(harness.description.domains, plan.pop("engines", engines.select("both")), seed, cases=cases, **plan)
    ran = Campaign(harness, corpus, triage, plan)
    ran.run()
    return ran.tally, triage


def test_a_function_is_given_just_what_it_declares(tmp_path):
    with harness_of("everything") as harness:
        tally, triage = campaign(harness, tmp_path, 150)
        assert (triage.bugs, triage.flaky, tally.unchecked["refused"], len(tally.configs)) == ([], [], 0, 4)
        assert tally.boundary_cases > 30
        good = row(16, 48, 16, transa="T", dtype="f64", epilogue="bias")
        assert harness.run(good).passed
        for changes, why in (
            ({"transa": "N"}, "only transa = T"),
            ({"n": 16, "ldb": 16}, "a multiple of 48"),
            ({"ldb": 52}, "b only packed"),
            ({"ldc": 49}, "ldc must be a multiple of 4"),
            ({"algo": {"split": 2}}, "no configuration split=2"),
            ({"batch": 2}, "one bias for the whole batch"),
        ):
            assert why in harness.run(replace(good, **changes)).reason


@pytest.mark.slow
def test_a_finding_is_in_the_authors_terms_and_its_reproducer_calls_the_function(cli):
    shutil.copy(HOST, cli.folder / "my kernels.py")
    result = cli("run", "my kernels.py:narrow", "--seed", 1, "--cases", 500, "--max-findings", 1, status=1).out
    assert "Overflow: a.stride(0) × m ≥ 2^31 elements" in result
    assert "f16 a 2×1 row-major, b 1×1 row-major; a.stride(0)=2,147,483,648; block=64 wide=0" in result
    assert "a configuration with wide=0" in " ".join(result.split())
    assert ("repro.py is verified" in result, "lda" in result.partition("1 finding")[0]) == (True, False)
    (folder,) = cli.folder.glob("gemmfuzz-corpus/findings/narrow-*")
    assert "a.stride(0)=2,147,483,647" in cli("repro", folder, "--as", "markdown", status=0).out
    cli("report", status=0)
    assert "my kernels.py:narrow'" in cli("replay", folder, status=2).err  # a finding is data
    cli("replay", folder, "--target", "my kernels.py:narrow", status=1)
    fixed = HOST.read_text().replace("offsets.astype(np.int32)", "offsets")
    (cli.folder / "my kernels.py").write_text(fixed)
    assert subprocess.run([sys.executable, folder / "repro.py"], env=cli.env, capture_output=True).returncode == 0
    assert "fixed" in cli("replay", folder, "--target", "my kernels.py:narrow", status=0).out


def test_a_kernel_with_no_tail_handling_gives_one_finding_that_says_so(tmp_path):
    with harness_of("whole_tiles") as harness:
        _, triage = campaign(harness, tmp_path, 25)
    (bug,) = triage.bugs
    assert bug.finding.title == "Wrong result with a partial tile"
    assert "It needs a partial tile along m, n or k." in bug.finding.cause


def test_recycled_memory_does_not_pass_for_a_result():
    with harness_of("recycling") as harness:
        assert [harness.run(row(3, 2, 5)).kind for _ in range(2)] == ["pass", "wrong-result"]


def test_what_each_way_of_ending_means():
    with harness_of("by_size", timeout=0.5) as harness:
        verdicts = {m: harness.run(row(m)) for m in (1, 2, 3, 4, 5, 6, 7, *range(10, 17))}
    assert {m: verdict.kind for m, verdict in verdicts.items()} == {
        1: "pass", 2: "fault", 3: "refused", 4: "pass", 5: "hang", 6: "fault", 7: "fault", 10: "fault", 11: "pass",
        12: "refused", 13: "refused", 14: "fault", 15: "fault", 16: "fault",
    }  # fmt: skip
    assert ("k % 8 == 0" in verdicts[3].reason, verdicts[6].reason[:30]) == (True, "IndexError in host.py: index 6")
    with harness_of("by_size") as harness:
        for m, why in ((8, r"returned float64 for f32; .* dtypes=\[\('f32', 'f64'\)\]"), (9, "returned NoneType")):
            with pytest.raises(BadInput, match=why):
                harness.run(row(m))
            assert (harness.run(row(1)).kind, harness.lost) == ("pass", [])


def test_a_mostly_refused_campaign_gives_the_commonest_reason(cli):
    process = cli("run", f"{HOST}:picky", "--cases", 30, "--seed", 1, "--json", status=3)
    assert "most ordinary cases were refused" in process.err
    assert "is no multiple of 32 (host.py, line " in json.loads(process.out)["commonest_refusal"]


def test_a_slow_kernel_is_no_hang_and_is_given_time_once_its_pace_is_known():
    small, large = row(20, 20, 30), row(64, 64, 64)
    with harness_of("slow", timeout=0.2) as harness:
        assert "too slow" in harness.run(large).reason
        assert harness.run(large).passed
    with harness_of("slow", timeout=0.2) as harness:
        for case in map(harness.place, (small, replace(small, seed=2))):
            harness.oversight.steps([(case, harness.run(case))])
        assert harness.run(large).passed


def test_a_loop_over_members_is_told_from_a_hang_and_costs_large_matrices_nothing():
    with harness_of("member_by_member", timeout=0.3) as harness:
        assert harness.run(row(3, 40, 40, batch=2)).kind == "hang"
        before = harness.estimate(row(200, 200, 200))
        assert harness.run(row(2, 1, 2, batch=20_000)).kind == "skipped"
        assert "would take the function about" in harness.run(row(batch=2_000_000)).reason
        assert harness.estimate(row(200, 200, 200)) < before + 0.01


@pytest.mark.parametrize("settings", [{"layout": "strided"}, {"packed": ["a", "c"], "multiples": 6, "alignment": 32}])
def test_the_way_up_to_a_case_stays_in_its_domain_and_has_no_leaps(settings):
    domain = getattr(gemmfuzz.target(batches=True, **settings)(lambda a, b, c, bias: 0), ATTRIBUTE).domain
    choose, longest = RandomChoices(0), 0
    for case in (draw_case(choose, [domain]) for _ in range(40)):
        steps = [*halvings(case, domain), case]
        assert list(filter(None, map(domain.objection, steps))) == []
        products = [x.batch * x.m * x.n * x.k for x in steps]
        assert all(1 < after / before <= 3 for before, after in pairwise(products))
        longest = max(longest, len(steps))
    assert longest > 10


@pytest.mark.parametrize(("device", "page"), [("cpu", 4096), ("cuda", 2 << 20)])
def test_no_placement_undoes_a_declared_alignment(device, page):
    admission = ADMISSIONS[DEVICES[device]]("fence", 4 * GIB, page, MAX_HOST_SPAN, alignment=64)
    case = row(16, 4, 16, ldb=16, ldc=16, epilogue="bias")  # whose bias is 16 bytes
    edges = {
        edge for seed in range(0, 1 << 16, 7) for edge in admission.admit(replace(case, seed=seed)).placement.flush
    }
    assert (("a", "end") in edges, ("bias", "start") in edges, ("bias", "end") in edges) == (True, True, False)
    with pytest.raises(Skipped, match="BIAS aligned"):
        admission.admit(replace(case, placement=Placement("fence", (("bias", "end"),))))


@pytest.mark.slow
def test_lines_lead_atheris_to_a_bug_that_it_misses_without_them(tmp_path, monkeypatch):
    pytest.importorskip("atheris")
    with Harness(find_target(str(USER / "nested.py"))) as harness:
        plan = {"engines": ("atheris",), "max_findings": 1, "seed": 1}
        guided, found = campaign(harness, tmp_path / "on", 4000, **plan)
        assert [bug.finding.case.dtype for bug in found.bugs] == ["f64"]
        monkeypatch.setattr(Engine, "credit", lambda engine, _, credit=Engine.credit: credit(engine, []))
        assert campaign(harness, tmp_path / "off", guided.cases, **plan)[1].bugs == []
        (pinned,) = tmp_path.glob("on/cases/kept/*/lines.jsonl")
        kept = set(pinned.read_text().splitlines())
        assert len(kept) > 3
        campaign(harness, tmp_path / "on", 20, engines=("atheris",), seed=2)
        assert kept <= set(pinned.read_text().splitlines())


def test_a_packed_kernel_meets_the_edges_through_its_sizes_on_a_small_gpu():
    @gemmfuzz.target(arrays="pointers", layout="row", packed=True, multiples=48)
    def function(a, b, c, case): ...

    domain, choose = getattr(function, ATTRIBUTE).domain, RandomChoices(0)
    cases = [draw_case(choose, [domain]) for _ in range(400)]
    cases += [mutate(choose, case, [domain]) for case in cases]
    assert [domain.objection(case) for case in cases if domain.objection(case)] == []
    admission, admitted = GpuAdmission("auto", 2 * GIB, 2 << 20, MAX_HOST_SPAN), set()
    for case in cases:
        with suppress(Skipped):
            admitted |= set(map(str, case_bands(admission.admit(case))))
    assert {"k × m ≥ 2^31 elements", "n × k ≥ 2^31 elements", "k × m just below 2^31 elements"} <= admitted
    with pytest.raises(Skipped):
        admission.admit(row(1 << 16, 1, 1 << 15, lda=(1 << 15) + 1))  # its padding could hold no poison


@pytest.mark.parametrize(
    ("source", "status", "why"),
    [
        ("def f(a, b): ...", 2, "has no function with @gemmfuzz.target"),
        ("def f(a, b:", 2, "SyntaxError"),
        ("import no_such_package", 3, "No module named 'no_such_package' (k.py, line 2)"),
        ("import os; os.abort()", 3, "ended the worker with SIGABRT"),
        ("@gemmfuzz.target(dtypes=['fp16'])\ndef f(a, b): ...", 2, "did you mean 'f16'? (k.py, line 2)"),
        ("f = gemmfuzz.target(lambda a, b: a)\ngemmfuzz.check(f, 'x')", 2, "__main__"),
    ],
)
def test_a_bad_file_is_named(cli, source, status, why):
    (cli.folder / "k.py").write_text(f"import gemmfuzz\n{source}\n")
    assert why in cli("run", "k.py", status=status).err


@pytest.mark.parametrize(
    ("function", "settings", "why"),
    [
        (lambda a, x: 0, {}, "unknown parameter 'x'"),
        (lambda a: 0, {}, "must take a and b"),
        (lambda a, b, beta: 0, {}, "must take c"),
        (lambda a, b, c: 0, {"arrays": "pointers"}, "and case"),
        (lambda a, b: 0, {"arrays": "pytorch"}, "did you mean 'torch'"),
        (lambda a, b: 0, {"device": "cuda"}, "live on the cpu"),
        (lambda a, b: 0, {"dtypes": ["float8_e5m2"]}, "fp8"),
        (lambda a, b: 0, {"dtypes": [("f32", "i32")]}, "does not go with"),
        (lambda a, b: 0, {"layout": {"c": "any"}}, '"row" or "col"'),
        (lambda a, b: 0, {"multiples": {"M": 2}}, "did you mean 'm'"),
        (lambda a, b: 0, {"multiples": 0}, "whole number from 1"),
        (lambda a, b: 0, {"multiples": 16, "limits": {"k": 15}}, "no k is both"),
        (lambda a, b: 0, {"limits": {"batch": 4}}, "batches must be True"),
        (lambda a, b: 0, {"alignment": 12}, "power of two"),
        (lambda a, b: 0, {"config": {"x": [1]}}, "does not take it"),
        (lambda a, b, config: 0, {"config": {"x": ["relu"]}}, "use an index"),
        (lambda a, b, config: 0, {"config": {"x": []}}, "not empty"),
        (lambda a, b, config: 0, {"config": {"x": range(10**12), "y": range(10**12)}}, "more than 10,000"),
        (lambda a, b, workspace: 0, {}, "both declared and a parameter"),
    ],
)
def test_a_bad_declaration_is_named(function, settings, why):
    with pytest.raises(BadInput, match=why):
        gemmfuzz.target(**settings)(function)


def test_a_file_in_a_package_imports_its_neighbours(cli):
    package = cli.folder / "src" / "ops"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("LAST = -1\n")
    source = "import gemmfuzz\nfrom . import LAST\n@gemmfuzz.target\ndef f(a, b): return a[:, :LAST] @ b[:LAST]\n"
    (package / "gemm.py").write_bytes(b"\xef\xbb\xbf" + source.replace("\n", "\r\n").encode())
    case = cli.write("case.json", {"m": 2, "n": 2, "k": 2, "order": "row"})
    assert "repro.py is verified" in cli("shrink", case, "--target", "src/ops/gemm.py", status=1).out


@pytest.mark.slow
def test_two_versions_of_a_kernel_can_be_compared(cli):
    cli("init", "numpy", status=0)
    (cli.folder / "new.py").write_text((cli.folder / "numpy_gemm.py").read_text().replace("(0, k, ", "(0, k - 1, "))
    assert "Wrong result" in cli("diff", "numpy_gemm.py", "new.py", "--cases", 200, "--seed", 1, status=1).out


def shrunk(cli, source, file="k.py", **case):
    (cli.folder / file).write_text(f"import ctypes, gemmfuzz, numpy\n{source}\n")
    path = cli.write("case.json", {"m": 1, "n": 1, "k": 1, "order": "row"} | case)
    return " ".join(cli("shrink", path, "--target", file, status=1).out.split())


def test_a_cause_names_each_setting_that_it_needs(cli):
    source = "@gemmfuzz.target(config={'x': [0, 1], 'y': [2, 4], 'z': [0, 1]})\ndef f(a, b, config):\n"
    out = shrunk(cli, f"{source} return a @ b + config['x'] * (config['y'] == 4)", algo={"x": 1, "y": 4, "z": 1})
    assert ("with y=4 and x=1." in out, "control config" in out) == (True, True), out


def test_a_misalignment_is_no_lost_carry(cli):
    source = "@gemmfuzz.target\ndef f(a, b): return a @ b + (b.ctypes.data % 32 == 16)"
    out = shrunk(cli, source, n=8, placement={"guard": "fence", "b": "line"})
    assert ("a base offset in b" in out, "carry" in out) == (True, False)


def test_a_reproducer_loads_and_calls_the_function_as_the_worker_did(cli):
    """It reads a file by a relative path, takes complex numbers, and is wrong only if it is given a packed stride."""
    source = "open('case.json').close()\n@gemmfuzz.target(dtypes=['c64'], batches=True)\ndef f(a, b, case):\n"
    out = shrunk(cli, f"{source} return a @ b + (case.stride_a == case.step_b == 1)", "my-kernel.v2.py", dtype="c64")
    assert "repro.py is verified" in out


def test_a_setting_may_be_called_variant(cli):
    source = "@gemmfuzz.target(config={'variant': [0, 1]})\ndef f(a, b, config): return a @ b + config['variant']"
    assert "repro.py is verified" in shrunk(cli, source, algo={"variant": 1})


class Pair(Structure):
    _fields_ = (("x", c_int), ("y", c_int))


@pytest.mark.parametrize(
    ("types", "compiled", "why"),
    [
        ([c_void_p, c_int, c_int64], [(0, 8), (8, 4), (16, 8)], None),
        ([c_int, c_double * 16, c_int], [(0, 4), (64, 128), (192, 4)], None),  # aligned as a tensor map is
        ([c_void_p, c_int], [(0, 8), (8, 8)], "argument 2 of f is 8 bytes, but the host passes a c_int of 4"),
        ([c_int64 * 12], [(0, 104)], "is 104 bytes, but the host passes a .* of 96"),
        ([c_int, Pair], [(0, 4), (8, 8)], "lies at byte 8, but the host's Pair at 4"),
        ([c_int], [(0, 4), (4, 4)], "takes 2 arguments, but 1 are listed"),
    ],
)
def test_an_argument_block_is_compared_with_the_kernels(types, compiled, why):
    slots = [Argument(*each) for each in compiled]
    if why is None:
        assert arguments.compare(types, slots, "f") is None
    else:
        with pytest.raises(BadInput, match=why):
            arguments.compare(types, slots, "f")


def test_a_value_is_never_cut_to_fit_its_argument():
    assert [x.value for x in arguments.held([c_int, c_float, c_void_p], [-5, 2, 0], "f")] == [-5, 2.0, None]
    with pytest.raises(Refused, match="cannot hold 2,147,483,648"):
        arguments.held([c_int], [1 << 31], "f")
    with pytest.raises(BadInput, match="which is no Pair"):
        arguments.held([Pair], [1], "f")


def test_nor_is_a_number_that_a_library_is_given():
    labs = cuda._load("libc.so.6", USER).labs
    assert (labs(-5), labs(c_int64(-7))) == (5, 7)
    with pytest.raises(BadInput, match="argument 1 of labs is 4,294,967,296, which ctypes would cut"):
        labs(1 << 32)
    labs.argtypes, labs.restype = [c_int64], c_int64
    assert labs(-(1 << 40)) == 1 << 40
    with pytest.raises(Refused, match="cannot hold"):
        labs(1 << 63)


@pytest.mark.parametrize("kind", starters.KINDS)
def test_init_writes_a_starter_and_never_over_a_file(tmp_path, kind):
    *_, last = paths = starters.write(kind, tmp_path)
    assert "@gemmfuzz.target" in paths[0].read_text()
    for path in paths[:-1]:
        path.unlink()
    last.write_text("mine")
    with pytest.raises(BadInput, match="already there"):
        starters.write(kind, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("kind", "right", "wrong"), [("numpy", "(0, k, ", "(0, k - 1, "), ("torch", "copy_(", "add_(")]
)
def test_a_host_starter_is_clean_until_it_is_broken_as_it_suggests(cli, kind, right, wrong):
    pytest.importorskip(kind)
    cli("init", kind, status=0)
    path = cli.folder / f"{kind}_gemm.py"
    cli("run", path.name, "--cases", 60, "--seed", 1, status=0)
    path.write_text(path.read_text().replace(right, wrong))
    assert "is verified" in cli("run", path.name, "--cases", 300, "--max-findings", 1, "--seed", 1, status=1).out
