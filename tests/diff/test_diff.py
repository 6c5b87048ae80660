"""`diff` between planted faults and their twins: what it must report, and what it must not."""

import json
import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest

import kernels
from cause.test_cause import examined
from gemmfuzz.campaign.plan import Plan
from gemmfuzz.cli import diff_junit
from gemmfuzz.diff import common, distance
from gemmfuzz.diff.bits import Bits, Compared
from gemmfuzz.diff.comparison import Comparison
from gemmfuzz.diff.pair import PairRig
from gemmfuzz.generate import draw_case
from gemmfuzz.generate.choices import RandomChoices
from gemmfuzz.generate.stretch import shape
from gemmfuzz.results.junit import Suite
from gemmfuzz.store import files
from gemmfuzz.store.corpus import Corpus, mark
from gemmharness.backends.cpu import memory, real
from gemmharness.harness import Harness, Options
from gemmharness.model import (
    DTYPES,
    GIB,
    MIB,
    Budget,
    CannotTest,
    Domain,
    Measurement,
    Placement,
    Rule,
    change,
    objection,
    plain,
)
from gemmharness.operators.blas import NO_SCALARS
from gemmharness.operators.gemm import GEMM, Case
from gemmharness.operators.gemv import Gemv
from gemmharness.targets import Spec, planted, planted_build
from repro.test_repro import FINDING

RIGHT = "right(g, i, j);"
BACKWARDS = """
    const int type = g.dtype;
    double sum = 0;
    for (i64 l = g.k; l--;)
        sum = decode(type, encode(type, sum + load(type, g.a + (g.transa ? i * g.lda + l : i + l * g.lda) * size)
                                            * load(type, g.b + (g.transb ? l * g.ldb + j : l + j * g.ldb) * size)));
    store(type, c, g.alpha * sum + (g.beta ? g.beta * load(type, c) : 0));"""
WHEN_NOT_WHOLE = f"{RIGHT} const double x = load(g.dtype, c); if (x != (i64)x) "
LONG = Case(m=5, n=4, k=50)
BUILT = {}


def wrong_if(condition):
    return f"{RIGHT} if ({condition}) store(g.dtype, c, load(g.dtype, c) + 1);"


def library(folder, name, body, exports=kernels.CBLAS):
    """All have one file name, and so one label."""
    (folder / name).mkdir()
    if (body, exports) not in BUILT:
        BUILT[body, exports] = kernels.build("x", folder / name, body=body, exports=exports)
        return BUILT[body, exports]
    return Spec("blas", shutil.copy(BUILT[body, exports].argument, folder / name))


def compare(folder, old, new, stored, drawn=0):
    """Bodies stand for host libraries."""
    specs = [library(folder, name, x) if isinstance(x, str) else x for name, x in (("old", old), ("new", new))]
    corpus = Corpus(folder / "gemmfuzz-corpus")
    rig = PairRig(tuple(reversed(specs)), Options(), frozenset(map(shape, stored)))
    with rig.build(Budget()) as pair:
        taken = [case for case in stored if not objection(pair.description.domains, case)]
        plan = Plan(pair.description.domains, ("hypothesis",), 1, cases=len(taken) + drawn)
        comparison = Comparison(pair, corpus, plan, stored, lambda entry: None)
        comparison.run((), lambda progress: None)
    return comparison


def changes(comparison):
    return sorted(entry.change for entry in comparison.ledger.entries)


def status(comparison, exact=False):
    diff_junit.fill(suite := Suite("diff"), comparison, 0, exact=exact)
    return suite.status


@pytest.mark.slow
def test_a_fault_is_newly_failing_one_way_and_fixed_the_other(cli):
    good, bad = library(cli.folder, "good", RIGHT), library(cli.folder, "bad", wrong_if("i == 3"))
    result = cli.json("diff", good, bad, "--cases", 4, "--seed", 1, status=1)
    (new,) = result["findings"]
    assert (new["change"], new["old"], new["new"], new["case"]["m"]) == ("newly-failing", "pass", "wrong-result", 4)
    assert (result["cases"], result["bits"]["changed"]) == (4, [])
    assert str(cli.folder / "bad") in cli("repro", new["path"], status=0).err

    out = cli("diff", bad, good, "--cases", 1, status=0).out  # by the stored finding alone
    assert f"FIXED {new['id']}" in out
    assert "0 newly failing, 1 fixed, 0 still failing, from 3 cases" in out

    # The finding bears the label of a third build too, but names another library.
    stored = cli.folder / new["path"]
    before, rebuilt = stored.read_bytes(), library(cli.folder, "rebuilt", wrong_if("i == 3"))
    (first,), (second,) = (compare(cli.folder, good, rebuilt, []).ledger.entries for _ in range(2))
    assert (first.change, files.read(first.path).target) == ("newly-failing", rebuilt)
    assert (first.path, stored.read_bytes(), len(list(stored.parents[1].iterdir()))) == (second.path, before, 2)


def test_a_bug_that_has_grown_is_not_hidden_by_its_old_self(tmp_path):
    """On NEW, the larger case shrinks to one that OLD fails too."""
    old, new = wrong_if("i == 3 && !g.transa"), wrong_if("i == 3")
    comparison = compare(tmp_path, old, new, [replace(LONG, transa="T", lda=50), LONG])
    assert (changes(comparison), status(comparison)) == (["newly-failing", "still-failing"], 1)
    saved = {finding.id: finding.case for finding in Corpus(tmp_path / "gemmfuzz-corpus").findings}
    shrunk = {entry.change: saved[entry.bug.finding.id] for entry in comparison.ledger.entries}
    assert {key: (x.m, x.transa) for key, x in shrunk.items()} == {"still-failing": (4, "N"), "newly-failing": (4, "T")}


def test_a_crash_that_is_steered_round_hides_nothing(tmp_path):
    """NEW's crash fails on OLD too, and so is avoided. With a beta, OLD passes."""
    at_an_edge = Case(m=1, n=1, k=1, placement=Placement("fence", (("a", "start"),)))
    cases = [at_an_edge, change(at_an_edge, {"m": 2}), replace(at_an_edge, beta=1)]
    comparison = compare(tmp_path, wrong_if("!g.beta"), f"{RIGHT} touch(g.a - 1);", cases)
    on_new = [(entry.change, entry.bug.finding.case.beta) for entry in comparison.ledger.entries if entry.side == "NEW"]
    assert on_new == [("still-failing", 0), ("newly-failing", 1)]


def test_an_old_target_that_keeps_crashing_sits_out(tmp_path, monkeypatch):
    monkeypatch.setattr("gemmfuzz.diff.pair.FREE_CRASHES", 1)
    cases = [replace(LONG, seed=seed) for seed in range(12)]
    specs = [library(tmp_path, "new", RIGHT), library(tmp_path, "old", "void abort(void); abort();")]
    with PairRig(tuple(specs), Options()).build(Budget()) as pair:
        verdicts = pair.batch([pair.place(case) for case in cases])()
    assert [each.kind for each in verdicts] == ["fault"] + ["avoided"] * 11


@pytest.mark.slow
def test_workers_share_a_comparison(cli):
    good, bad = (
        library(cli.folder, "good", RIGHT),
        library(cli.folder, "bad", BACKWARDS + "if (i == 3) store(g.dtype, c, load(g.dtype, c) + 1);"),
    )
    result = cli.json("diff", good, bad, "--cases", 60, "--seed", 1, "--workers", 2, "--only", "dtype=f32", status=1)
    assert ([each["change"] for each in result["findings"]], result["cases"]) == (["newly-failing"], 60)
    assert result["bits"]["changed"]


def test_an_intermittent_bug_of_both_is_no_new_failure(tmp_path):
    body = "static int calls; calls += !i && !j;" + wrong_if("i == 3 && calls %% 5 == %d")
    comparison = compare(tmp_path, body % 4, body % 1, [replace(LONG, seed=seed) for seed in range(3)])
    assert (changes(comparison), status(comparison), comparison.bits.changes) == (["still-failing"], 0, [])


@pytest.mark.slow
def test_renumbered_algorithms_are_no_new_failure(tmp_path):
    def faulty(algorithm):
        (tmp_path / str(algorithm)).mkdir()
        return kernels.build_wide(f"if (g.algorithm != {algorithm}) correct(g, o);", tmp_path / str(algorithm))

    comparison = compare(tmp_path, faulty(0), faulty(1), [Case(m=1, n=1, k=32)], drawn=1)
    entries = {entry.side: entry.change for entry in comparison.ledger.entries}
    assert (entries["NEW"], status(comparison)) == ("still-failing", 0)


def test_a_marked_regression_does_not_stand_for_another_of_its_key(tmp_path):
    old, new = library(tmp_path, "old", RIGHT), library(tmp_path, "new", wrong_if("g.k == (size == 4 ? 33 : 8)"))
    (entry,) = compare(tmp_path, old, new, [Case(m=1, n=1, k=8, dtype="f64")]).ledger.entries
    mark(entry.path, tmp_path, known=True, link=None)
    assert [status(compare(tmp_path, old, new, [Case(m=1, n=1, k=k)])) for k in (1, 33)] == [0, 1]


def test_a_rare_bug_of_old_does_not_hide_a_steady_regression(tmp_path):
    old = "static int calls; calls += !i && !j;" + wrong_if("i == 3 && !g.transa && calls % 20 == 19")
    comparison = compare(tmp_path, old, wrong_if("i == 3"), [replace(LONG, transa="T", lda=50)])
    (entry,) = comparison.ledger.entries
    assert (entry.change, entry.bug.finding.case.transa, status(comparison)) == ("newly-failing", "T", 1)


def test_a_stored_finding_is_run_even_where_both_are_known_to_crash(tmp_path):
    at_an_edge = Case(m=1, n=1, k=1, placement=Placement("fence", (("a", "start"),)))
    old, new = (
        library(tmp_path, name, f"{RIGHT} if ({when}) touch(g.a - 1);")
        for name, when in (("old", "g.m < 3"), ("new", "g.m < 3 || g.m == 37"))
    )
    third = kernels.build("third", tmp_path, body=f"{RIGHT} if (g.m == 37) touch(g.a - 1);")
    for spec, m in ((old, 1), (third, 37)):
        examined(spec, tmp_path / "gemmfuzz-corpus", change(at_an_edge, {"m": m}))
    assert changes(compare(tmp_path, old, new, [])) == ["newly-failing", "still-failing"]


def test_crashes_of_old_on_real_valued_data_hide_none_of_new(tmp_path):
    old, new = (f"void abort(void); {WHEN_NOT_WHOLE} if (g.k == {k}) abort();" for k in (LONG.k, 9))
    comparison = compare(tmp_path, old, new, [*(replace(LONG, seed=seed) for seed in range(3)), Case(m=2, n=2, k=9)])
    assert ([side for side, _, _ in comparison.bits.failures], status(comparison)) == (["OLD"] * 3 + ["NEW"], 3)


def test_a_routine_that_only_old_has_is_newly_refused(tmp_path):
    comparison = compare(tmp_path, Spec("openblas"), RIGHT, [Gemv(m=2, n=2), LONG])
    assert [why for _, why in comparison.pair.notes.newly_refused] == ["blas was not called: it has no GEMV"]


def test_a_refusal_is_neither_fixed_nor_newly_failing(tmp_path):
    old = library(tmp_path, "old", wrong_if("i == 3 && g.dtype == F64"))
    new = library(tmp_path, "new", RIGHT, exports=kernels.FORTRAN)
    double = Case(m=1, n=1, k=1, dtype="f64")
    comparison = compare(tmp_path, old, new, [double, change(double, {"m": 4})])
    (entry,) = comparison.ledger.entries
    assert (entry.change, entry.other.kind, status(comparison)) == ("undecided", "refused", 0)
    assert [case.but(placement=None) for case, _ in comparison.pair.notes.newly_refused] == [double]


def test_a_bug_in_a_call_that_old_refused_is_not_green(tmp_path):
    old = library(tmp_path, "old", RIGHT, exports=kernels.FORTRAN)
    new = library(tmp_path, "new", wrong_if("i == 3 && g.dtype == F64"))
    comparison = compare(tmp_path, old, new, [Case(m=4, n=1, k=1, dtype="f64")])
    (entry,) = comparison.ledger.entries
    assert (entry.change, entry.other.kind, status(comparison)) == ("undecided", "refused", 3)


def test_the_same_sum_in_another_order_shows_as_different(cli):
    forwards, backwards = library(cli.folder, "old", RIGHT), library(cli.folder, "new", BACKWARDS)
    options = ("--cases", 40, "--seed", 1, "--only", "dtype=f32", "--exact")
    result = cli.json("diff", forwards, backwards, *options, status=1)
    bits = result["bits"]
    assert (result["findings"], bits["unsteady"]) == ([], {"old": 0, "new": 0})
    longest = max(bits["changed"], key=lambda each: each["case"]["k"])
    assert 0 < longest["old_error"] < 2**-24 < longest["new_error"] < 1e-5
    assert min(longest["elements"], longest["ulps"], longest["time_ratio"], bits["time_ratio"]) > 0


def test_changed_bits_fail_only_if_exact(tmp_path, monkeypatch):
    monkeypatch.setattr("gemmfuzz.diff.bits._FRESH_WORKERS", 0)
    comparison = compare(tmp_path, RIGHT, BACKWARDS, [LONG, Case(m=1, n=1, k=1)])
    assert (comparison.bits.cases, len(comparison.bits.changes)) == (2, 1)
    assert (status(comparison), status(comparison, exact=True)) == (0, 1)


def test_a_target_that_differs_from_itself_is_no_change(tmp_path):
    """By alpha: in each call, only after many, or in each process."""
    body = f"""
        static int calls[4]; int getpid(void);
        const int call = calls[g.alpha & 3] += !i && !j;
        const int noise = g.alpha == 1 ? call : g.alpha == 2 ? 1 + call / 7 : getpid();
        {WHEN_NOT_WHOLE} store(g.dtype, c, x + 1e-5 * noise);"""
    cases = [replace(LONG, alpha=alpha) for alpha in (1, 2, 3)]
    comparison = compare(tmp_path, RIGHT, body, [*cases, Case(m=1, n=1, k=0)])
    bits = comparison.bits
    assert (bits.changes, bits.cases, [side for side, _ in bits.unsteady]) == ([], 1, ["NEW"] * 3)
    assert (status(comparison), status(comparison, exact=True)) == (0, 3)


def test_a_stored_finding_that_does_not_fit_keeps_a_diff_from_being_green(cli):
    old, new = (library(cli.folder, name, RIGHT) for name in ("old", "new"))
    huge = replace(FINDING, case=Case(m=40_000, n=40_000, k=1), control=None)
    Corpus(cli.folder / "gemmfuzz-corpus").add_finding(replace(huge, target=Spec("openblas")))
    assert "was skipped" in cli("diff", old, new, "--cases", 2, "--memory", "1GiB", status=0).out
    Corpus(cli.folder / "own").add_finding(replace(huge, target=new))
    done = cli("diff", old, new, "--cases", 2, "--memory", "1GiB", "--corpus", "own", status=3)
    assert "a stored finding of OLD or NEW was skipped" in done.out


def test_a_crash_on_real_valued_data_is_reported_and_not_repeated(tmp_path):
    cases = [replace(LONG, seed=seed) for seed in range(5)]
    comparison = compare(tmp_path, RIGHT, f"void abort(void); {WHEN_NOT_WHOLE} abort();", cases)
    assert [(side, verdict.reason) for side, _, verdict in comparison.bits.failures] == [("NEW", "SIGABRT")] * 3
    assert status(comparison) == 3


@pytest.fixture
def planted_kernels(device, tmp_path):
    """B's offset picks `correct`, `reads_padding` or `other_order`, so that one build serves."""
    body = """
        const u64 which = (u64)g.b.at % 4096 / size(g.b);
        if (which == 16) reads_padding(g, o); else if (which == 32) other_order(g, o); else correct(g, o);"""
    with Harness(kernels.build_wide(body, tmp_path, device), Options(memory=2 * GIB)) as harness:
        yield harness


def test_real_valued_data_across_the_surface(planted_kernels):
    harness = planted_kernels
    base = Case(m=9, n=5, k=40, batch=2, alpha=-1, beta=1, transa="C", transb="C")
    layouts = [types._asdict() for types in planted.DOMAIN.types if not DTYPES[types.dtype].is_integer]
    layouts += [
        {"lda": 1 << 28, "ldc": 100, "stride_b": 0, "offset_b": 3, "beta": 0},
        {"step_a": -2, "lda": -3, "stride_a": -(1 << 31), "step_c": -3, "ldc": -1000} | plain("c64")[0]._asdict(),
        {"step_b": 0, "ldb": 1, "order": "row", "ldd": 7, "stride_d": 1 << 32},
        {"epilogue": "relu_aux_bias", "algo": {"id": 4, "splitk": 2, "workspace": 9 * 5 * 2 * 2 * 16}},
        {"lda": 37 * MIB // 2 + 200},  # on a GPU, each column falls just after the last in the ring
        {"placement": Placement("dense"), "ldb": 500},
    ]
    for layout in layouts:
        case = harness.place(change(base, layout | {"repeats": 2}))
        seen = harness.measure(case)
        digits = {"f64": 52, "f32": 23, "f16": 10, "bf16": 7, "e4m3": 3}[case.output.dtype.part.name]
        assert 0 < distance.between(case, seen, seen).new_error < 2.0 ** (1 - digits), case
        assert (seen.steady, seen.seconds > 0) == (True, True)
    assert harness.run(harness.place(base)).passed  # the real numbers have left nothing behind in the poison
    assert harness.measure(change(base, plain("i32")[0]._asdict())).kind == "skipped"
    assert harness.measure(Case(m=1024, n=1024, k=1024)).kind == "skipped"

    far = replace(LONG, lda=1 << 20, placement=harness.admission.plainest)
    cases = [change(far, types._asdict()) for types in plain("f32", "f64", "bf16", "c64")]
    for offset, changed in ((0, 0), (16, 0), (32, len(cases))):
        bits = Compared()
        for case in cases:
            Bits(harness, harness).compare(harness.place(case), harness.place(replace(case, offset_b=offset)), bits)
        assert (bits.cases, len(bits.changes)) == (len(cases), changed)


def test_two_gpu_targets_are_compared(emulated_gpu, tmp_path):
    target = planted_build.build("correct", "cuda", tmp_path)
    comparison = compare(tmp_path, target, target, [Case(m=2, n=2, k=9, algo={"id": 1})])
    assert (comparison.bits.cases, comparison.bits.changes, status(comparison, exact=True)) == (1, [], 0)


@pytest.mark.parametrize("dtype", ["f64", "f32", "f16", "bf16"])
def test_ulps_count_the_numbers_between_two_outputs(dtype):
    case = Case(m=3, n=1, k=1, dtype=dtype)
    kind = memory.numpy_type(DTYPES[dtype])
    old = real.reference(case).astype(kind).view(f"u{kind.itemsize}").ravel()
    sign = 1 << 8 * kind.itemsize - 1

    def apart(first, second):
        outputs = (np.array([x, *old[1:]], old.dtype).tobytes() for x in (first, second))
        return distance.between(case, *(Measurement(each, True, 1) for each in outputs))

    assert apart(old[0], old[0] + 5)[:2] == (1, 5)
    assert apart(old[0], old[0] + 5).old_error < apart(old[0], old[0] + 5).new_error
    assert (apart(2, sign | 3)[:2], apart(0, sign)[:2]) == ((1, 5), (1, 0))
    assert apart(old[0], sign - 1).new_error == np.inf


def test_drawn_cases_suit_both_targets():
    narrow = Domain(
        operator=GEMM,
        types=plain("f16", "f64", "u8"),
        max_batch=3,
        takes=NO_SCALARS,
        rules=(Rule({"dtype": ("f16",)}, tensors="abc", elements=4),),
    )
    for pair in ((narrow, planted.DOMAIN), (planted.DOMAIN, narrow)):
        domains, choose = common.shared(pair[:1], pair[1:]), RandomChoices(1)
        cases = [draw_case(choose, domains) for _ in range(200)]
        assert {each.objection(case) for each in pair for case in cases} == {None}
        assert {case.dtype for case in cases} == {"f16", "f64"}
    with pytest.raises(CannotTest, match="no type in common"):
        common.shared([narrow], [Domain(operator=GEMM, types=plain("f32"))])


def test_the_targets_share_the_memory():
    with PairRig((Spec("demo"), Spec("numpy")), Options(memory=300 * MIB)).build(Budget()) as pair:
        assert [each.admission.memory for each in (pair.old, pair.new)] == [150 * MIB] * 2


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["demo", "blas:missing.so"], 2, "no library at 'missing.so'"),
        (["demo", "numpy", "--only", "dtype=bf16"], 2, "leaves nothing to test"),
        (["demo", "demo", "--memory", "100MiB"], 3, "each target gets half"),
    ],
)
def test_bad_input_is_one_line(cli, arguments, code, message):
    process = cli("diff", *arguments, status=code)
    assert (process.out, len(process.err.splitlines()), message in process.err) == ("", 1, True)


def test_exact_needs_some_bits_to_compare(cli):
    out = cli("diff", "numpy", "numpy", "--only", "dtype=i32", "--cases", 3, "--seed", 1, "--exact", status=3).out
    assert "Bits: 0 of 0 cases" in out


def test_an_interruption_before_any_case_could_not_test(cli):
    stuck = library(cli.folder, "stuck", "while (g.m > 1) touch(g.a);")
    process = cli.start("diff", "demo", stuck, "--timeout", "1h", "--seed", 1, "--json")
    next(line for line in process.stderr if line.startswith("Comparing"))
    process.send_signal(signal.SIGINT)
    result = json.loads(process.communicate()[0])
    assert (process.returncode, result["stop_reason"], result["cases"], result["findings"]) == (3, "interrupted", 0, [])


def test_a_finding_of_which_only_another_instance_fails_is_not_new(tmp_path):
    both = library(tmp_path, "both", wrong_if("g.k == (size == 4 ? 33 : 8)"))
    (finding,) = examined(both, tmp_path / "gemmfuzz-corpus", Case(m=1, n=1, k=8, dtype="f64"), Case(m=1, n=1, k=33))
    assert len(finding.every_instance) == 2
    old, new = (library(tmp_path, name, wrong_if("g.k == 33 && size == 4")) for name in ("old", "new"))
    assert changes(compare(tmp_path, old, new, [Case(m=1, n=1, k=1)])) == ["still-failing"]
