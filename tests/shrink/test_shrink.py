"""Each kind of fault shrinks from an untidy case to a stated one, with its control and a true cause."""

import re
from dataclasses import replace

import pytest

import kernels
from gemmfuzz.findings.evidence import Spread
from gemmfuzz.findings.failure import Failure
from gemmfuzz.findings.symptom import WRONG
from gemmfuzz.shrink import passes
from gemmfuzz.shrink import shrinker as shrinking
from gemmfuzz.shrink.control import controls
from gemmfuzz.shrink.locate import lower_stride, restate
from gemmfuzz.shrink.shrinker import Shrinker
from gemmfuzz.shrink.sizes import round_sizes
from gemmfuzz.store.corpus import Corpus
from gemmfuzz.triage.triage import Triage
from gemmharness.guard.admission import is_dense
from gemmharness.guard.host import HostAdmission
from gemmharness.harness import Harness, Options
from gemmharness.model import PASS, Budget, Placement, Skipped, Stopped, Verdict
from gemmharness.operators.gemm import Case
from gemmharness.operators.gemv import Gemv
from gemmharness.targets import Spec, planted_build

ALL_ENDS = Placement("fence", tuple((name, "end") for name in "abc"))
UNTIDY = {
    "m": 19,
    "n": 13,
    "k": 22,
    "lda": 37,
    "ldb": 31,
    "ldc": 23,
    "dtype": "f64",
    "alpha": 3,
    "offset_a": 5,
    "seed": 90,
}

SCATTERED = {"order": "row", "lda": 1 << 26, "ldb": 1 << 29, "ldc": 1 << 25, "ldd": 64, "batch": 4}


def shrunk(spec, folder, options=None, **fields):
    with Harness(spec, options) as harness:
        triage = Triage(harness, Corpus(folder), lambda bug: None)
        case = harness.admission.admit(Case(**UNTIDY | fields))
        triage.examine(Failure(case, harness.run(case), harness.probe(case)))
    (bug,) = triage.bugs
    return bug.finding


def bare(case):
    return case and replace(case, placement=None)


def formula(finding):
    return re.split(r"(?<=\d|s) \((?![a-z]+ −)|, so ", finding.cause)[0]


def one(**fields):
    return Case(**{"m": 1, "n": 1, "k": 1} | fields)


@pytest.mark.parametrize(
    "start",
    [
        {"m": 2048, "n": 3, "k": 36, "lda": 100_000_000, "ldb": 1 << 27, "ldc": 2051, "beta": 2},
        {"m": 5, "n": 130, "k": 100, "lda": (1 << 31) - 1, "ldb": 100, "dtype": "f32"},
        {"m": 70, "n": 300, "k": 40, "lda": 40, "ldb": 1 << 26, "ldc": 300, "order": "row"},
        {"m": 300, "k": 40, "lda": 1 << 26, "ldd": 1 << 28, "batch": 3, "epilogue": "relu_aux_bias", "ldb": 40}
        | {"ldc": 301, "step_b": -1, "stride_c": 0},
    ],
    ids=["two-far-lds", "largest-ld", "row-major", "every-feature"],
)
@pytest.mark.slow
def test_the_origin_fault(tmp_path, start):
    finding = shrunk(planted_build.build("origin_8", "cpu", tmp_path), tmp_path, algo={"id": 1}, **start)
    assert bare(finding.case) == Case(m=1, n=65, k=32, lda=67_108_864, algo={"id": 1})
    assert finding.evidence.algorithms == Spread(1, 2, 2, True, False)
    assert finding.control == replace(finding.case, lda=67_108_863)
    assert finding.cause.startswith("Overflow: lda × 8 × 4 bytes reaches 2^31 (")
    assert finding.original.k == start["k"]


@pytest.mark.parametrize(
    ("name", "start", "case", "control", "true"),
    [
        (
            "b_elements_wrap",
            {"ldb": 1 << 28},
            one(n=3, ldb=1 << 30),
            {"ldb": (1 << 30) - 1},
            "ldb × (n − 1) reaches 2^31 elements",
        ),
        (
            "c_bytes_wrap_unsigned",
            {"ldc": 123_456_789},
            one(n=2, ldc=1 << 30),
            {"ldc": (1 << 30) - 1},
            "ldc × (n − 1) × 4 bytes reaches 2^32",
        ),
        (
            "lda_in_24_bits",
            {"lda": 999_999_999},
            one(k=2, lda=1 << 24),
            {"lda": (1 << 24) - 1},
            "lda reaches 2^24 elements",
        ),
        (
            "band_of_odd_tile",
            {"ldb": 36_000_000, "beta": -3},
            one(m=3, ldb=13_421_776, beta=1),
            {"ldb": 13_421_772},
            "ldb × 40 × 4 bytes reaches 2^31",
        ),
    ],
)
def test_overflows(tmp_path, name, start, case, control, true):
    finding = shrunk(kernels.build(name, tmp_path), tmp_path, **start)
    assert (bare(finding.case), formula(finding)) == (case, f"Overflow: {true}")
    assert finding.control == replace(finding.case, **control)


@pytest.mark.parametrize(
    ("name", "start", "case", "control", "title"),
    [
        ("wrong_value", {"lda": 1 << 30}, one(m=4, n=2), one(m=3, n=2), "Wrong result that depends on m and n"),
        ("loses_remainder", {"k": 999, "ldb": 1000}, one(k=301), one(k=300), "Wrong result that depends on k"),
        ("padding_times_zero", {"ldb": 1 << 29}, one(ldb=2), one(), "NaN from unused memory with padding in B"),
        ("reads_old_c", {}, one(), one(beta=1), "NaN from the old C"),
        ("writes_past_c", {"placement": ALL_ENDS}, one(m=3), one(m=2), "Stray write past the end of C"),
        ("changes_b", {}, one(), None, "Write to the elements of B"),
        ("reads_past_b", {"placement": ALL_ENDS, "ldb": 1 << 29}, one(k=2), one(), "Read past the end of B"),
        (
            "reads_extra_column",
            {"placement": Placement("fence"), "ldb": 1 << 29},
            one(),
            one(n=2),
            "Read past the end of B",
        ),
    ],
)
def test_other_faults_are_not_called_overflows(tmp_path, name, start, case, control, title):
    finding = shrunk(kernels.build(name, tmp_path), tmp_path, **start)
    assert (bare(finding.case), bare(finding.control), finding.title) == (case, control, title)
    assert finding.cause.startswith("Not an overflow")
    assert ("multiplied by zero" in finding.cause) == title.startswith("NaN")
    needs_edge = title.startswith("Read")
    assert finding.case.placement == Placement("fence", (("b", "end"),) if needs_edge else ())
    assert finding.evidence.dense == ("passes" if needs_edge else "fails")


@pytest.mark.parametrize(
    ("cast", "true"), [("int", "lda × 16 reaches 2^31 elements"), ("unsigned", "lda × 16 reaches 2^32 elements")]
)
def test_a_signed_step_is_told_from_an_unsigned_one(tmp_path, cast, true):
    body = f"if (g.transa) g.a += i / 16 * ((long long)({cast})(16 * g.lda) - 16 * g.lda) * size; right(g, i, j);"
    finding = shrunk(kernels.build("tiles", tmp_path, body=body), tmp_path, transa="C", m=30, ldc=30, lda=3 << 27)
    assert (finding.case.m, finding.case.transa, formula(finding)) == (17, "T", f"Overflow: {true}")


def test_a_tail_that_is_read_and_then_written_is_one_bug(tmp_path):
    body = """
        right(g, i, j);
        char *past = g.c + g.ldc * g.n * size;
        if (last && g.m % 4 == 3) store(g.out_dtype, past, g.beta ? g.beta * load(g.out_dtype, past) : 0);"""
    spec = kernels.build("tail", tmp_path, body=body)
    read, written = (shrunk(spec, tmp_path / str(beta), beta=beta, placement=ALL_ENDS) for beta in (1, 0))
    assert read.id == written.id


def test_an_ld_that_only_selects_the_kernel_is_not_blamed(tmp_path, name_kernels):
    """A large lda picks the "wide" kernel, which wraps on ldb. The other kernel is wrong from a lower lda on."""
    body = "if (g.lda >= 1 << 30 ? g.ldb >= 1 << 26 : g.lda >= 1 << 29) g.k--; right(g, i, j);"
    name_kernels(lambda case: ("wide" if case.lda >= 1 << 30 else "narrow",))
    finding = shrunk(kernels.build("wide", tmp_path, body=body), tmp_path, lda=3 << 29, ldb=3 << 26)
    assert (finding.case.lda, finding.case.ldb, finding.control.ldb) == (1 << 30, 1 << 26, (1 << 26) - 1)
    assert (finding.title.startswith("Overflow in wide: ld"), formula(finding).split()[1]) == (True, "ldb")
    assert "also needs lda = 1,073,741,824" in finding.cause


@pytest.mark.parametrize("n", [3, 97])
@pytest.mark.slow
def test_a_threshold_is_found_behind_the_one_that_selects_the_kernel(tmp_path, name_kernels, n):
    """lda × n picks the "wide" kernel, which wraps on lda × 128. The other kernel is wrong there too."""
    name_kernels(lambda case: ("wide" if case.lda * case.n >= 1 << 31 else "narrow",))
    spec = kernels.build("wide", tmp_path, body="if (g.k > 128 && g.lda >= 1 << 24) g.k--; right(g, i, j);")
    finding = shrunk(spec, tmp_path, m=1, n=n, k=150, lda=1 << 30, ldb=150, ldc=1, dtype="f32", offset_a=0)
    assert (finding.case.lda, finding.case.n, finding.title) == (
        1 << 24,
        128,
        "Overflow in wide: ld × tile outgrows 32 bits",
    )


def test_a_read_of_c_is_shown_by_beta_rather_than_by_a_long_k(tmp_path):
    body = "right(g, i, j); if (last && (g.beta || g.k > 20)) touch(g.c + g.ldc * g.n * size);"
    finding = shrunk(kernels.build("blocks", tmp_path, body=body), tmp_path, placement=ALL_ENDS)
    assert (bare(finding.case), bare(finding.control)) == (one(beta=1), one())


def test_a_grid_limit(tmp_path):
    finding = shrunk(kernels.build("grid_limit", tmp_path), tmp_path, m=1, n=140_000, k=2, ldb=2, ldc=1)
    assert (finding.case.n, finding.control.n) == (131_071, 131_070)
    assert formula(finding) == "Grid limit: n / 2 reaches 65,536 blocks"


@pytest.mark.parametrize(("incy", "first"), [(8, (1 << 28) + 1), (-8, (1 << 28) + 2)])
def test_a_size_ends_on_the_first_offset_that_an_int_cannot_hold(monkeypatch, incy, first):
    def run(case, **_):
        return PASS if -(1 << 31) <= case.incy * (case.n - 1) < 1 << 31 else Verdict("wrong-result")

    start = Gemv(m=1, n=400_000_000, trans="T", incy=incy, placement=Placement("fence"))
    with Harness(Spec("openblas")) as harness:
        monkeypatch.setattr(harness, "place", lambda case: case)
        monkeypatch.setattr(harness, "run", run)
        shrinker = Shrinker(harness, Failure(start, run(start), ()))
        round_sizes(shrinker)
        assert (shrinker.case.n, next(controls(shrinker)).n) == (first, first - 1)


@pytest.mark.slow
def test_a_hang(tmp_path):
    finding = shrunk(kernels.build("hangs", tmp_path), tmp_path, Options(timeout=0.3))
    assert (finding.kind, bare(finding.case), bare(finding.control)) == ("hang", one(m=5), one(m=4))


@pytest.mark.parametrize(
    ("function", "far", "field"), [("element_offset", "ldb", "ldb"), ("unsigned_offset", "ldd", "ldc")]
)
def test_a_d_that_only_the_first_type_needed_is_merged_into_c(tmp_path, function, far, field):
    fp8 = {"dtype": "e5m2", "dtype_b": "e4m3", "out_dtype": "e4m3", "algo": {"id": 0}, far: 1 << 30}
    finding = shrunk(planted_build.build(function, "cpu", tmp_path), tmp_path, **fp8)
    assert (finding.case.ldd, finding.cause.split()[1]) == (None, field)


def test_a_lost_carry_keeps_its_line_while_the_type_narrows(tmp_path):
    line = Placement("fence", (("b", "line"),))
    finding = shrunk(planted_build.build("lost_carry", "cpu", tmp_path), tmp_path, placement=line, algo={"id": 0})
    assert finding.case == one(n=2, ldb=4, placement=line, algo={"id": 0})


@pytest.mark.slow
def test_shrinking_stops_when_simpler_cases_keep_hanging(tmp_path):
    body = "while (g.k < 22) touch(g.c); if (g.m < 5) right(g, i, j);"
    finding = shrunk(kernels.build("two", tmp_path, body=body), tmp_path, Options(timeout=0.3))
    assert (finding.kind, finding.shrunk, finding.cause) == ("wrong-result", False, "Unknown: simpler cases hang.")


def test_shrinking_does_not_slip_to_a_simpler_bug(tmp_path):
    body = f"if (g.m == 1) return; {kernels.FAULTS['b_elements_wrap']}"
    finding = shrunk(kernels.build("two", tmp_path, body=body), tmp_path, ldb=1 << 28)
    assert bare(finding.case) == one(m=2, n=3, ldb=1 << 30)


@pytest.mark.slow
def test_more_columns_are_taken_if_they_save_much_memory(tmp_path):
    body = "if (g.k >= 15 && !g.transa && g.lda >= (g.k > 16 ? 1 << 27 : 1 << 30)) g.k--; right(g, i, j);"
    finding = shrunk(kernels.build("steps", tmp_path, body=body), tmp_path, k=15, lda=1 << 30)
    assert (finding.case.k, finding.case.lda) == (17, 1 << 27)


@pytest.mark.parametrize(("faults", "findings", "pending"), [(1, 0, 1), (2, 1, 0)])
def test_running_out_of_gpu_faults_loses_nothing(emulated_gpu, tmp_path, faults, findings, pending):
    spec, case = kernels.build("wild_read", tmp_path, "cuda"), Case(m=5, n=9, k=9, placement=Placement("fold"))
    with Harness(spec, Options(memory=1 << 31), Budget(max_faults=faults)) as harness:
        triage = Triage(harness, Corpus(tmp_path), lambda bug: None)
        with pytest.raises(Stopped, match="max-faults"):
            triage.examine(Failure(case, harness.run(case), harness.probe(case)))
        assert harness.budget.faults == faults
    assert [(each.case, each.shrunk) for each in Corpus(tmp_path).findings] == [(case, False)] * findings
    assert len(list(tmp_path.glob("pending/*.json"))) == pending


@pytest.mark.parametrize(
    ("condition", "start", "least", "most_faults"),
    [
        ("g.k % 16 == 1 && g.k > 1 && g.relu", {"k": 65, "epilogue": "relu_bias"}, {"k": 17, "epilogue": "relu"}, 13),
        ("g.a.by_rows && g.b.by_rows && g.beta > 1", {"transb": "T"}, {"transa": "T", "transb": "T", "beta": 2}, 14),
        ("g.a.ld * size(g.a) >= 1LL << 31", SCATTERED, {"lda": 1 << 29}, 13),
    ],
)
def test_a_costly_crash_takes_few_faults_to_shrink(costly_faults, tmp_path, condition, start, least, most_faults):
    spec = kernels.build_wide(f"correct(g, o); if ({condition}) touch(g.a.at + (1LL << 45));", tmp_path)
    with Harness(spec) as harness:
        triage = Triage(harness, Corpus(tmp_path), lambda bug: None, borrows=True)
        case = harness.place(
            Case(**UNTIDY | {"transa": "T", "lda": 70, "ldb": 70, "beta": 2, "algo": {"id": 0}} | start)
        )
        bug = triage.examine(Failure(case, harness.run(case), ()))
    assert bare(bug.finding.case) == one(algo={"id": 0}, **least)
    assert harness.budget.faults <= most_faults


def test_one_failure_cannot_take_all_the_gpu_faults(costly_faults, tmp_path, monkeypatch):
    monkeypatch.setattr(shrinking, "MOST_FAULTS", 2)
    finding = shrunk(kernels.build("lib", tmp_path, body="if (g.m > 4) touch(0); right(g, i, j);"), tmp_path)
    assert (finding.shrunk, finding.cause) == (False, "Unknown: shrinking took 2 GPU faults.")


def test_the_faults_of_experiments_do_not_count_towards_that(costly_faults, tmp_path, monkeypatch):
    spec, spent = kernels.build("lib", tmp_path, body="if (g.m > 4 && g.n > 2) touch(0); right(g, i, j);"), []
    shrink = passes.shrink
    monkeypatch.setattr(passes, "shrink", lambda own: (shrink(own), spent.append(own.costly_runs)))
    whole = shrunk(spec, tmp_path / "whole")
    monkeypatch.setattr(shrinking, "MOST_FAULTS", spent[0] + 1)
    assert shrunk(spec, tmp_path / "tight").cause == whole.cause


def test_joint_candidates_end_at_the_first_crash_of_another_bug(costly_faults, tmp_path):
    spec = kernels.build(
        "lib", tmp_path, body="if (g.m == 19) touch(0); if (g.m > 8) __builtin_trap(); right(g, i, j);"
    )
    with Harness(spec) as harness:
        case = harness.place(one(m=19))
        shrinker = Shrinker(harness, Failure(case, harness.run(case), ()))
        assert not shrinker.adopt_first((one(m=m) for m in range(1, 19)), sparingly=True)
    assert shrinker.costly_runs == 1


def test_a_far_store_that_lands_on_an_element_is_still_a_far_store(tmp_path):
    onto_the_last_column = Case(m=7, n=2, k=1, ldc=-(1 << 31), step_c=1)
    with Harness(planted_build.build("far_store", "cpu", tmp_path)) as harness:
        triage = Triage(harness, Corpus(tmp_path), lambda bug: None, borrows=True)
        case = harness.place(onto_the_last_column)
        failure = Failure(case, harness.run(case), ())
        assert failure.symptom == WRONG
        triage.examine(failure)
    assert [bug.finding.title for bug in triage.bugs] == ["Stray write far from C"]


def test_a_grouped_call_is_put_down_to_the_kernel_that_fails(tmp_path, name_kernels):
    """Its first group has one entry, and so another kernel."""

    def kernels_of(case):
        return ("dot",) if case.batch == 1 else ("dot", "gemvx") if case.batching == "grouped" else ("gemvx",)

    name_kernels(kernels_of)
    with Harness(Spec("openblas")) as harness:
        case = harness.place(one(k=4, batch=3, batching="grouped"))
        wrong = Verdict("wrong-result")
        harness.run = lambda each, **_: wrong if each.batch > 1 else PASS
        shrinker = Shrinker(harness, Failure(case, wrong, kernels_of(case)))
        restate(shrinker)
    assert (shrinker.best.family, shrinker.case.batch) == ("gemvx", 3)


@pytest.mark.slow
def test_a_step_that_only_plain_allocations_hold_does_not_leave_the_rest_unguarded(tmp_path, monkeypatch):
    """As where no ring holds a stride that is a power of two."""
    check, run, dense = HostAdmission.check, Shrinker._note, set()

    def holds(admission, case):
        if case.lda == 1 << 20 and not is_dense(case):
            raise Skipped("no ring holds it")
        return check(admission, case)

    def noted(shrinker, case, verdict):
        dense.update([case.lda] if is_dense(case) and verdict.failed else [])
        run(shrinker, case, verdict)

    monkeypatch.setattr(HostAdmission, "check", holds)
    monkeypatch.setattr(Shrinker, "_note", noted)
    with Harness(kernels.build("lib", tmp_path, body="if (g.lda < 700001) right(g, i, j);")) as harness:
        case = harness.place(one(lda=3 << 20, placement=Placement("fence")))
        shrinker = Shrinker(harness, Failure(case, harness.run(case), ()))
        lower_stride(shrinker, "lda")
    assert (shrinker.case.lda, shrinker.case.placement.guard, dense) == (700001, "fence", {1 << 20})
