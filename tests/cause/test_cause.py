"""The cause is the true one, what it claims was seen, and one bug has one title."""

import json
from dataclasses import replace

import msgspec
import pytest

import kernels
from conftest import ROOT
from gemmfuzz.cause import words
from gemmfuzz.cause.contiguous import is_contiguous
from gemmfuzz.cause.formula import fitting
from gemmfuzz.findings.conditions import Conditions
from gemmfuzz.findings.failure import Failure
from gemmfuzz.findings.keys import Reach
from gemmfuzz.repro import verify
from gemmfuzz.repro.running import Ending
from gemmfuzz.selftest import Hunt, on_the_twin
from gemmfuzz.selftest.kernels import KERNELS
from gemmfuzz.space.traits import Trait
from gemmfuzz.store import format1
from gemmfuzz.store.corpus import Corpus
from gemmfuzz.triage import investigate
from gemmfuzz.triage.triage import Triage
from gemmharness.harness import Harness, Options
from gemmharness.model import PASS, Algo, Budget, Fault, Observation, Placement, Verdict, judge
from gemmharness.targets import Spec, planted_build
from repro.test_repro import is_short
from shrink.test_shrink import formula, one, shrunk

NEEDS = {
    "lost-carry": {"placement": Placement("fence", (("b", "line"),))},
    "tail-read": {"placement": Placement("fence", (("a", "end"),))},
    "intermittent": {"repeats": 40},
}
LONG = ("origin-8", "origin-24", "origin-32", "grid-limit", "intermittent", "hang")


def examined(spec, folder, *cases, options=None):
    """The findings that these cases give, one after another."""
    with Harness(spec, options) as harness:
        triage = Triage(harness, Corpus(folder), lambda bug: None)
        for case in cases:
            placed = harness.place(replace(case, placement=case.placement or harness.admission.plainest))
            triage.examine(Failure(placed, harness.run(placed), harness.probe(placed)), in_full=True)
    return [bug.finding for bug in triage.bugs]


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=pytest.mark.slow) if x in LONG else x for x in KERNELS if KERNELS[x].shrinks_to]
)
def test_each_planted_fault_has_its_true_cause_and_a_reproducer_that_passes_on_the_twin(tmp_path, name):
    kernel, options = KERNELS[name], Options(timeout=0.3) if name == "hang" else None
    case = replace(kernel.shrinks_to, **NEEDS.get(name, {}))
    (finding,) = examined(planted_build.build(kernel.function, "cpu", tmp_path), tmp_path, case, options=options)
    outcome = Hunt(kernel, 1, [finding], 0, on_the_twin(finding, Budget()))
    assert (outcome.problem, outcome.on_the_twin.status) == (None, 0)
    assert finding.title.startswith("Overflow") == kernel.cause[0].startswith("Overflow")
    assert ("fits too" in finding.cause, len(finding.cause) <= 300) == (False, True)
    is_short(verify.best(finding), is_placed=name in ("lost-carry", "tail-read"))
    if not name.endswith("-scale"):  # which the release lacks
        released = format1.finding(json.loads((ROOT / "tests/data/released/planted.json").read_text())[name])
        by_path = [{"kind": "behaviour", "symptom": {"kind": "wrong"}, "needs": ({"kind": "split_k"},)}]
        newer = by_path if name == "split-remainder" else []
        assert released["signatures"] + newer == msgspec.to_builtins(list(finding.signatures))
        (then,), (now,) = map(Conditions.from_json, released["conditions"]), finding.conditions
        needs = {Trait("type", "f16") if each.of == "i8 to i32" else each for each in then.needs}  # an everyday type
        assert (then.symptom, needs, then.edges) == (now.symptom, now.needs, now.edges)
    assert "not the true one" in outcome._replace(kernel=kernel._replace(cause=("Another",))).problem
    assert "correct kernel" in outcome._replace(on_the_twin=Ending(1, "")).problem


@pytest.mark.slow
def test_each_condition_has_a_control_that_passes(tmp_path):
    spec = planted_build.build("origin_24", "cpu", tmp_path)
    (finding,) = examined(spec, tmp_path, KERNELS["origin-24"].shrinks_to)
    needs = ["a second workgroup along m or n (n > 64 or m > 256)", "k ≥ 96", "the algorithm id=2"]
    assert finding.cause == (
        "Overflow: lda × 24 × 4 bytes reaches 2^31 (24 is probably a tile size), so column-major planted_gemm reads "
        f"2 GiB before the start of A. It also needs {'; '.join(needs)}."
    )
    assert {f"it needs {x}" for x in needs} <= {each.shows for each in finding.experiments if each.verdict == "pass"}
    with Harness(spec) as harness:
        assert [harness.run(each.case).kind for each in finding.experiments] == [x.verdict for x in finding.experiments]


@pytest.mark.parametrize(
    ("offset", "start", "true"),
    [
        ("j / 16 * 16 * g.ldb", {"n": 17, "ldb": 1 << 27}, "ldb × 16 × ⌊(n − 1) / 16⌋ reaches 2^31 elements"),
        ("g.n * g.ldb", {"n": 2, "ldb": 1 << 30}, "ldb × n reaches 2^31 elements"),
        ("(g.m - 1) * g.ldb", {"m": 3, "ldb": 1 << 30}, "ldb × (m − 1) reaches 2^31 elements"),
        ("j * g.ldb + g.k - 1", {"n": 3, "ldb": 1 << 30}, "(ldb × (n − 1) + k − 1) reaches 2^31 elements"),
    ],
    ids=["last-tile", "span", "another-size", "last-element"],
)
def test_products_that_the_first_pair_cannot_tell_apart(tmp_path, offset, start, true):
    body = f"if (!g.transb) g.b += ((long long)(int)({offset}) - ({offset})) * size; right(g, i, j);"
    (finding,) = examined(kernels.build("lib", tmp_path, body=body), tmp_path, one(**start))
    assert formula(finding) == f"Overflow: {true}"


@pytest.mark.slow
@pytest.mark.parametrize(("tile", "back"), [(32, 20), (128, 97), (1, 5)])
def test_an_offset_short_of_the_last_column_shrinks_and_is_an_overflow(tmp_path, tile, back):
    wraps = f"!g.transb && g.n % {tile} == 0 && (g.n - {back}) * g.ldb * size > 0x7FFFFFFF"
    spec = kernels.build("lib", tmp_path, body=f"if (!({wraps} && j >= g.n - {back})) right(g, i, j);")
    (finding,) = examined(spec, tmp_path, one(n=19_968, ldb=29_504))
    assert finding.case.n <= 2 * max(tile, back)
    assert finding.title == "Overflow: ld × columns × element size ≥ 2^31"
    assert finding.cause.startswith(f"Overflow: ldb × (n − {back}) × 4 bytes reaches 2^31, so")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "said"), [(13, "ldb × 13 reaches 2^31 elements, so"), (12, "(one experiment fails sooner)")]
)
def test_a_late_column_that_more_columns_refute_is_not_claimed(tmp_path, first, said):
    wraps = f"!g.transb && g.n % 32 == 0 && (g.n == 32 ? {first} : g.n - 25) * g.ldb > 0x7FFFFFFF"
    spec = kernels.build("lib", tmp_path, body=f"if (!({wraps})) right(g, i, j);")
    (finding,) = examined(spec, tmp_path, one(n=32, ldb=3 << 26))
    assert finding.title.startswith("Overflow: ld × columns")
    assert said in finding.cause
    assert len(set(finding.experiments)) == len(finding.experiments)


@pytest.mark.parametrize(
    ("offset", "ldb", "true"), [("g.b.ld", 1 << 30, "ldb"), ("g.b.ld * g.n", 1 << 29, "ldb × n")], ids=["ld", "span"]
)
def test_a_complex_offset_that_is_counted_in_real_numbers(tmp_path, offset, ldb, true):
    wraps = f"parts(g.b.dtype) == 2 && !g.b.by_rows && g.n > 1 && 2 * {offset} > 0x7FFFFFFF"
    spec = kernels.build_wide(f"if ({wraps}) g.b.at -= (1LL << 30) * size(g.b); correct(g, o);", tmp_path)
    (finding,) = examined(spec, tmp_path, one(n=2, ldb=ldb, dtype="c64", algo={"id": 0}))
    assert finding.cause.startswith(f"Overflow: {true} reaches 2^31 real numbers, so")


def test_a_stride_plus_a_constant_is_one_bug_whatever_the_constant(tmp_path):
    body = "if (g.lda + 15 > 0x7FFFFFFF || g.ldb + 3 > 0x7FFFFFFF) return; right(g, i, j);"
    cases = [one(**{name: (1 << 31) - 1}) for name in ("lda", "ldb")]
    (finding,) = examined(kernels.build("lib", tmp_path, body=body), tmp_path, *cases)
    assert formula(finding) == "Overflow: (lda + 15) reaches 2^31 elements"
    assert finding.title == "Overflow: ld ≥ 2^31 elements"


def test_without_kernel_names_one_symptom_on_one_path_is_one_bug_at_any_size(tmp_path):
    spec = kernels.build("lib", tmp_path, body="if (g.alpha || (g.m != 5 && g.n != 7)) right(g, i, j);")
    assert len(examined(spec, tmp_path, one(m=5, alpha=0), one(n=7, alpha=0))) == 1


@pytest.mark.parametrize("name", ["alpha", "beta"])
def test_a_bug_that_needs_an_imaginary_part_is_stored_and_known_again(tmp_path, name):
    spec = kernels.build_wide(f"g.{name}_imaginary = 0; correct(g, o);", tmp_path)
    (finding,) = examined(spec, tmp_path, one(dtype="c64", algo={"id": 0}, **{name: 2 - 3j}))
    assert f"an imaginary part in {name}" in finding.cause
    (stored,) = Corpus(tmp_path).findings[0].conditions
    (trigger,) = (each for each in stored.triggers if getattr(each, "passing", None) == 2)  # the real part alone
    assert [trigger.is_in(finding.case.but(**{name: x})) for x in (1 + 2j, 3)] == [True, False]
    assert not getattr(trigger.cures(finding.case)[0], name).imag


def test_a_byte_stride_that_wraps_in_one_kernel_family(tmp_path, name_kernels):
    """As in CUB-9572: only 2-byte types and aligned operands select the kernel, and its fault has no address."""

    def probe(case):
        fast = case.tensors[0].dtype.size == 2 and not any(x.ld % 8 for x in case.tensors)
        return ("nvjet_sm90_hsh_64x8",) if fast else ("gemv",)

    body = """
        const int aligned = !((g.a.ld | g.b.ld | g.c.ld) % 8), wraps = (int)(g.a.ld * 2) < 0 || (int)(g.b.ld * 2) < 0;
        if (size(g.a) == 2 && aligned && wraps) touch(g.a.at + (1LL << 45));
        correct(g, o);"""
    name_kernels(probe)
    spec, aligned = kernels.build_wide(body, tmp_path), {"m": 8, "n": 8, "k": 8}
    (by_a,) = examined(spec, tmp_path / "a", one(**aligned, dtype="f16", lda=3 << 29))
    (by_b,) = examined(spec, tmp_path / "b", one(**aligned, dtype="bf16", ldb=5 << 28))
    assert (by_a.id, by_a.title) == (by_b.id, "Overflow in nvjet: ld × element size ≥ 2^31")
    assert (formula(by_a), by_a.control.lda) == ("Overflow: lda × 2 bytes reaches 2^31", (1 << 30) - 8)
    assert "fits too" not in by_a.cause  # though lda × 2 elements does, and lda × 4 bytes at 2^32


@pytest.mark.slow
def test_a_threshold_that_no_product_fits_is_not_called_an_overflow(tmp_path):
    spec = kernels.build("lib", tmp_path, body="if (g.lda < 123456789) right(g, i, j);")
    (finding,) = examined(spec, tmp_path, one(lda=1 << 28))
    assert finding.title == "Failure from ld = 123,456,789"
    assert finding.cause.startswith("From lda = 123,456,789, where no product that was tried meets a 32-bit edge,")


def test_no_product_is_ruled_out_without_a_control(tmp_path, monkeypatch):
    monkeypatch.setattr(investigate, "controls", lambda _: iter(()))
    spec = kernels.build("lib", tmp_path, body="if (g.lda < 1 << 29) right(g, i, j);")
    (finding,) = examined(spec, tmp_path, one(lda=1 << 30))
    assert finding.cause.startswith("From lda = 536,870,912, with no passing case just below it,")


@pytest.mark.slow
def test_an_algorithm_that_is_refused_below_its_threshold_has_another_for_its_control(tmp_path, monkeypatch):
    def taken(case, choices):
        return [each for each in choices if each[0].get("id") != 2 or case.axis("ldb").stride >= 1 << 29]

    survey, listing = Harness.survey, Harness.algorithms
    monkeypatch.setattr(Harness, "survey", lambda own, asked: list(map(taken, asked.cases, survey(own, asked))))
    monkeypatch.setattr(Harness, "algorithms", lambda own, case, **how: taken(case, listing(own, case, **how)))
    spec = kernels.build_wide("if (g.algorithm != 2) correct(g, o);", tmp_path)
    (finding,) = examined(spec, tmp_path, one(n=2, k=96, ldb=1 << 30, algo={"id": 2}))
    assert (finding.case.ldb, finding.control.ldb, finding.control.algo["id"]) == (1 << 29, (1 << 29) - 1, 0)
    assert finding.cause.startswith("Overflow: ldb reaches 2^29 elements")
    assert "the algorithm id=2" in finding.cause


def test_where_the_bad_elements_lie(tmp_path):
    body = "if (g.m < 64 || g.n < 4 || i < 48 || j != 2) right(g, i, j);"
    (finding,) = examined(kernels.build("lib", tmp_path, body=body), tmp_path, one(m=64, n=4))
    assert " never writes 16 elements of C (within rows 48 to 63, column 2). " in finding.cause


@pytest.mark.slow
def test_tile_variants_are_one_finding_that_is_fixed_only_when_all_are(tmp_path):
    def library(faulty):
        return kernels.build_wide(f"origin(g, o, {faulty} ? g.algorithm : -1);", tmp_path)

    deep, shallow = (KERNELS[f"origin-{depth}"].shrinks_to for depth in (32, 8))
    spec = library("g.algorithm == STAGGER_8 || g.algorithm == STAGGER_32")
    (finding,) = examined(spec, tmp_path, deep, shallow)
    assert finding.title == "Overflow: ld × tile outgrows 32 bits"
    assert [each.cause.split(" × ")[1] for each in finding.every_instance] == ["32", "8"]
    assert Corpus(tmp_path).findings == [finding]
    for faulty, status in (("g.algorithm == STAGGER_8", "new"), ("0", "fixed")):
        with Harness(library(faulty)) as harness:
            triage = Triage(harness, Corpus(tmp_path), lambda bug: None)
            triage.recheck_corpus()
        assert [bug.status for bug in triage.bugs] == [status]


def test_one_bug_has_one_title_whichever_type_and_tile_shows_it(tmp_path):
    spec = kernels.build("lib", tmp_path, body="if (g.k % (size == 4 ? 32 : 7) == 1 && g.k > 1) g.k--; right(g, i, j);")
    (finding,) = examined(spec, tmp_path, one(k=8, dtype="f64"), one(k=33))
    assert (finding.title, len(finding.every_instance)) == ("Wrong result that depends on k", 2)


@pytest.mark.parametrize("short_by", ["size", "g.ldc * size / 2"])
def test_a_misplaced_store_is_one_bug_with_padding_or_without(tmp_path, short_by):
    spec = kernels.build("lib", tmp_path, body=f"if (g.n > 1 && j) g.c -= {short_by}; right(g, i, j);")
    padded, packed = (shrunk(spec, tmp_path / str(ldc), ldc=ldc) for ldc in (23, 19))
    assert padded.id == packed.id


def test_bugs_that_need_the_same_sizes_stay_apart_by_what_they_do(tmp_path):
    body = """
        if (g.m == 9) old_c(g, o);
        else if (g.m == 20) g.k = 0, correct(g, o);
        else if (g.m != 33) correct(g, o);"""
    cases = (one(m=m, algo={"id": 0}) for m in (9, 20, 33))
    titles = [each.title for each in examined(kernels.build_wide(body, tmp_path), tmp_path, *reversed(list(cases)))]
    assert len(set(titles)) == 3, titles


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (Spec("cublas"), Spec("cublas", "/a/libcublas.so.13"), True),
        (Spec("blas", "/a/libopenblas.so.0"), Spec("blas", "/b/libopenblas-r0.3.27.so"), True),
        (Spec("blas", "/a/libblis.so.4"), Spec("blas", "/a/libmkl_rt.so.2"), False),
        (Spec("torch", "cpu"), Spec("torch", "cuda"), False),
    ],
)
def test_a_library_keeps_its_findings_across_machines_and_versions(first, second, same):
    assert (first.label == second.label) == same


def stepping(cast, depth, unit="size"):
    """Each step of `depth` columns of A is held in 32 bits, as bytes or with a unit of 1 as elements."""
    step = f"g.lda * depth * {unit}"
    return f"""
        const i64 depth = {depth}, lost = ((i64)({cast})({step}) - {step}) * size / {unit};
        if (!g.transa && g.k > depth) g.a += lost + depth * g.lda * size, g.k = 1;
        right(g, i, j);""".replace("g.k > depth)", "g.k > depth && lost)")


@pytest.mark.parametrize(
    ("body", "true"),
    [
        (stepping("int", "size == 4 ? 20 : 12"), ["20 × 4 bytes reaches 2^31", "12 × 8 bytes reaches 2^31"]),
        (stepping("unsigned", "size == 4 ? 20 : 12"), ["20 × 4 bytes reaches 2^32", "12 × 8 bytes reaches 2^32"]),
        (stepping("int", "128 / size"), ["32 × 4 bytes reaches 2^31"]),
        (stepping("int", "32", unit="1"), ["32 reaches 2^31 elements"]),
    ],
    ids=["by-type", "unsigned", "fixed-bytes", "elements"],
)
@pytest.mark.slow
def test_a_multiplier_that_differs_by_type_is_one_finding_with_the_true_formulas(tmp_path, body, true):
    cases = (one(k=40, lda=1 << 26, dtype=dtype) for dtype in ("f32", "f64")[: len(true)])
    (finding,) = examined(kernels.build("lib", tmp_path, body=body), tmp_path, *cases)
    assert sorted(map(formula, finding.every_instance)) == sorted(f"Overflow: lda × {each}" for each in true)


def test_a_steady_crash_that_was_drawn_with_repeats_is_not_intermittent(tmp_path):
    (finding,) = examined(kernels.build("wild_read", tmp_path), tmp_path, one(m=5, repeats=8))
    assert (finding.case.repeats, finding.title) == (1, "SIGSEGV that depends on m")


@pytest.mark.parametrize(
    ("body", "start", "needs"),
    [
        ("if (g.k) right(g, i, j);", {"k": 0}, "k = 0"),
        ("if (g.beta > 1) g.beta = 1; right(g, i, j);", {"beta": 3}, "beta ≠ 1; beta ≠ 0"),
        ("if (g.m % 4 == 0) right(g, i, j);", {}, "a small m or a tail along it"),
        ("if (g.m > 1) right(g, i, j);", {}, "m = 1"),
        ("if (g.m % 64 != 1) right(g, i, j);", {}, "a particular m, such as 1"),
        ("if (g.m != 1 && g.m != 8) right(g, i, j);", {}, "a particular m, such as 1"),
        ("if (g.m < 9 || g.m % 8 == 0) right(g, i, j);", {"m": 9}, "a tail such as m = 9"),
        ("if (g.m != 9) right(g, i, j);", {"m": 9}, "a particular m, such as 9"),
        ("if (g.k < 33 || g.k > 50) right(g, i, j);", {"k": 33}, "a particular k, such as 33"),
        ("if (g.transa) right(g, i, j);", {}, "A not transposed"),
        ("if (g.m == 4) right(g, i, j);", {}, "m = 1 rather than 4"),
    ],
)
def test_no_condition_is_claimed_that_is_not_needed(tmp_path, body, start, needs):
    (finding,) = examined(kernels.build("lib", tmp_path, body=body), tmp_path, one(**start))
    assert finding.cause.endswith(f". It needs {needs}.")


def test_a_transpose_that_only_sets_the_columns_is_not_needed(tmp_path):
    body = "if ((int)((g.transa ? g.m - 1 : g.k - 1) * g.lda * size) < 0) g.k = 0; right(g, i, j);"
    (finding,) = examined(kernels.build("lib", tmp_path, body=body), tmp_path, one(m=2, transa="T", lda=1 << 29))
    assert (finding.case.transa, "transposed" in finding.cause) == ("T", False)


def test_a_bug_behind_a_simpler_one_is_found_under_its_own_title(tmp_path):
    padding, old_c = (kernels.FAULTS[name].split("right(g, i, j);") for name in ("padding_times_zero", "reads_old_c"))
    both = kernels.build("lib", tmp_path, body=f"{old_c[0]} right(g, i, j); {old_c[1]} {padding[1]}")
    titles = [each.title for each in examined(both, tmp_path, one(), one(m=3, k=2, ldb=5, beta=2))]
    assert titles == ["NaN from the old C", "NaN from unused memory with padding in B"]


def test_one_index_function_for_all_operands_is_one_finding(tmp_path):
    body = """
        const i64 at_a = (g.transa ? g.m - 1 : g.k - 1) * g.lda, at_b = (g.transb ? g.k - 1 : g.n - 1) * g.ldb;
        if ((int)at_a != at_a || (int)at_b != at_b) g.k = 0;
        right(g, i, j);"""
    cases = one(k=3, lda=1 << 30), one(n=3, ldb=1 << 30)
    (finding,) = examined(kernels.build("lib", tmp_path, body=body), tmp_path, *cases)
    assert finding.title == "Overflow: ld × columns ≥ 2^31 elements"
    assert [formula(each).split()[1] for each in finding.every_instance] == ["lda", "ldb"]


def test_a_threshold_at_which_another_kernel_is_chosen(tmp_path, name_kernels):
    """As in cuBLAS, which leaves an ld of 2^31 elements to a kernel that writes nothing."""
    name_kernels(lambda case: ("spare" if case.lda >= 1 << 31 else "usual",))
    spec = kernels.build_wide("if (g.a.ld < 1LL << 31) correct(g, o);", tmp_path)
    (finding,) = examined(spec, tmp_path, one(lda=3 << 30), one(lda=5 << 30, dtype="f64"))
    assert (finding.title, finding.instances) == ("Overflow in spare: ld ≥ 2^31 elements", ())
    assert "the threshold stays with f32" in [each.shows for each in finding.experiments]
    assert "(or that only selects this kernel)" in finding.cause


def test_the_index_of_a_late_column_is_no_hidden_tile(tmp_path):
    body = "if (g.n >= 40 && !g.transb && (g.n - 3) * g.ldb >= 1LL << 31) g.k = 0; right(g, i, j);"
    (finding,) = examined(kernels.build("lib", tmp_path, body=body), tmp_path, one(n=40, ldb=1 << 26))
    assert (finding.title, formula(finding)) == (
        "Overflow: ld × columns ≥ 2^31 elements",
        "Overflow: ldb × (n − 3) reaches 2^31 elements",
    )
    assert "fails sooner" not in finding.cause


def test_a_bug_behind_a_product_of_sizes_is_one_finding_from_any_shape(tmp_path):
    spec = kernels.build("lib", tmp_path, body="if (g.m * g.n * g.k < 512) right(g, i, j);")
    (finding,) = examined(spec, tmp_path, one(m=600), one(n=40, k=40), one(m=3, k=300))
    assert finding.title == "Unwritten output that depends on m, n and k"
    assert max(getattr(each.case, size) for each in finding.every_instance for size in "mnk") <= 16


def test_a_bug_in_bytes_does_not_claim_the_name_of_one_in_elements(tmp_path):
    body = "if ((int)(g.lda * size) >= 0) right(g, i, j);"
    with Harness(kernels.build("lib", tmp_path, body=body)) as harness:
        triage = Triage(harness, Corpus(tmp_path), lambda bug: None, borrows=True)
        for case in (one(lda=3 << 28), one(m=2, lda=3 << 27, dtype="f64")):
            triage.examine(Failure(placed := harness.place(case), harness.run(placed), ()))
    (bug,) = triage.bugs
    assert [name for name in bug.names if isinstance(name, Reach) and name.unit == "elements"] == []


@pytest.mark.parametrize(("overflows", "far"), [("1", {}), ("g.ldb * size >= 1LL << 31", {"ldb": 1 << 29})])
def test_an_amount_of_work_is_not_taken_for_a_second_workgroup(tmp_path, overflows, far):
    spec = kernels.build("lib", tmp_path, body=f"if (g.m * g.n * g.k <= 2048 || !({overflows})) right(g, i, j);")
    (finding,) = examined(spec, tmp_path, one(m=9, n=15, k=16, **far))
    assert " needs m × n × k of about 2," in finding.cause
    assert "workgroup" not in finding.cause


def test_broken_split_k_is_one_bug_whether_it_crashes_or_is_wrong(tmp_path, monkeypatch, name_kernels):
    name_kernels(lambda case: ("nvjet",))
    listed = Harness.algorithms
    monkeypatch.setattr(Harness, "algorithms", lambda *x, **y: [(algo, ("nvjet",)) for algo, _ in listed(*x, **y)])
    body = "if (g.splits < 2) correct(g, o); else if (g.m > 1) touch(g.a.at + (1LL << 45));"
    cases = (one(m=m, k=256, algo={"id": 4, "splitk": 4, "workspace": 64 * m}) for m in (1, 2))
    (finding,) = examined(kernels.build_wide(body, tmp_path), tmp_path, *cases)
    assert (finding.title, len(finding.instances)) == ("Unwritten output in nvjet with split-K", 1)


@pytest.mark.slow
def test_split_k_is_a_condition_where_every_recommended_algorithm_splits(tmp_path, monkeypatch):
    split = [{"id": 4, "splitk": splits, "workspace": 256} for splits in (2, 4)]
    monkeypatch.setattr(Harness, "algorithms", lambda _, case, **how: [(Algo(each), ()) for each in split])
    spec = kernels.build_wide("if (g.splits != 4) correct(g, o);", tmp_path)
    (finding,) = examined(spec, tmp_path, one(k=256, algo=split[1]))
    assert finding.title == "Unwritten output with split-K"


def test_a_hang_that_ends_with_a_wrong_result_is_called_one(tmp_path):
    body = "int usleep(unsigned); if (g.m == 1) usleep(400000); else right(g, i, j);"
    spec = kernels.build("lib", tmp_path, body=body)
    (finding,) = examined(spec, tmp_path, one(), options=Options(timeout=0.2))
    assert (finding.kind, finding.title) == ("wrong-result", "Unwritten output")


def test_the_elements_of_any_packed_operand_are_one_formula():
    """As in CuPy's integer kernel, which takes exactly 2^31 elements and no more."""
    kinds = set()
    for long, other in ("mn", "nk"):
        control, case, wider = (
            one(**{long: x, other: y}) for x, y in ((226_719, 9472), (226_720, 9472), (1 << 17, 1 << 14))
        )
        left = [each for each in fitting(control, case) if each.is_a_size and not each.holds(wider)]
        kinds |= {str(each.key(case, any_operand=True)) for each in left if each.edge.unit == "elements"}
    assert kinds == {"Overflow: rows × columns ≥ 2^31 elements"}


def test_a_step_that_is_first_taken_at_the_last_column_outranks_the_element_size(tmp_path):
    """As in cuBLASLt's f64 kernels, where no other type can tell 8 columns from 8 bytes."""
    body = "if (size < 8 || j < 8 || g.ldc < 1 << 28) right(g, i, j);"
    (finding,) = examined(kernels.build("lib", tmp_path, body=body), tmp_path, one(n=9, ldc=1 << 28, dtype="f64"))
    assert formula(finding) == "Overflow: ldc × 8 reaches 2^31 elements"


def test_the_padding_of_d_is_not_laid_to_c(tmp_path):
    spec = kernels.build_wide("if (!g.separate_d || g.d.ld == g.m) correct(g, o);", tmp_path)
    (finding,) = examined(spec, tmp_path, one(ldd=2))
    assert finding.title == "Unwritten output with D apart from C and padding in D"
    assert "padding in C" not in finding.cause


@pytest.mark.parametrize(("also", "rival"), [("g.k % 16 == 3", ""), ("g.k == 3", " (lda × (k − 1) fits too)")])
def test_formulas_that_truly_differ_are_parted_a_tile_further_on_or_both_named(tmp_path, also, rival):
    body = f"if ({also} && !g.transa && g.lda * 2 >= 1LL << 31) g.k = 0; right(g, i, j);"
    (finding,) = examined(kernels.build("lib", tmp_path, body=body), tmp_path, one(k=3, lda=1 << 30))
    assert finding.cause.startswith(f"Overflow: lda × 2 reaches 2^31 elements{rival or ' (2 is probably'}")


def test_a_batch_is_not_blamed_for_what_its_entry_point_does(tmp_path):
    exports = """
        void cblas_sgemm_batch_strided(int order, int ta, int tb, int m, int n, int k, float alpha, char *a, int lda,
            int sa, char *b, int ldb, int sb, float beta, char *c, int ldc, int sc, int batch) {}"""
    spec = kernels.build("correct", tmp_path, exports=kernels.CBLAS + exports)
    (finding,) = examined(spec, tmp_path, one(batch=3))
    assert finding.cause == (
        "Not an overflow: column-major cblas_sgemm_batch_strided never writes C. "
        "It needs batch ≥ 2, or just this entry point."
    )
    assert (verify.is_verified(verify.best(finding)), finding.reproducers["c"].parts) == (True, ("alone", "result"))


def test_a_long_cause_loses_its_last_needs():
    needs = [f"condition number {each}" for each in range(30)]
    cause = words.cause("Not an overflow{}:", [], "f", ["gets C wrong", "changes A"], needs, str)
    assert cause.startswith("Not an overflow: f gets C wrong. It needs condition number 0; ")
    assert (cause.endswith("; more, as the table shows."), 280 < len(cause) <= 300) == (True, True)


@pytest.mark.parametrize(("stride", "is_so"), [(None, True), (0, True), (1 << 30, False)])
def test_a_bias_with_a_large_stride_is_not_contiguous(stride, is_so):
    assert is_contiguous(one(batch=2, epilogue="bias", stride_bias=stride)) == is_so


def test_a_shrunk_case_that_cannot_be_run_again_is_not_said_to_pass(tmp_path, monkeypatch):
    no_room = Verdict("skipped", "the GPU ran out of memory")
    monkeypatch.setattr(investigate, "in_a_fresh_worker", lambda *_: no_room)
    (finding,) = examined(kernels.build("unwritten", tmp_path), tmp_path, one(m=3))
    assert finding.cause == "Unknown: the shrunk case did not run again: the GPU ran out of memory."


def test_a_call_that_returns_early_is_one_bug_whatever_it_leaves_undone(tmp_path):
    spec = kernels.build_wide("if (g.alpha || g.beta != 1) correct(g, o);", tmp_path)
    cases = (one(m=9, n=5, alpha=0, beta=1, epilogue=each, algo={"id": 0}) for each in ("bias", "relu"))
    (finding,) = examined(spec, tmp_path, *cases)
    assert [each.case.epilogue for each in finding.every_instance] == ["bias", "relu"]


def test_a_call_that_is_split_to_fit_a_grid_has_its_control_one_block_lower(tmp_path, name_kernels):
    """The second launch is wrong, unless alpha is 1."""
    name_kernels(lambda case: ("magma",) * (1 + (case.m > 65535 * 2)))
    spec = kernels.build("split", tmp_path, body="if (i < 65535 * 2 || g.alpha == 1) right(g, i, j);")
    (finding,) = examined(spec, tmp_path, one(m=150_000, alpha=2))
    assert (finding.control.m, finding.title) == (65535 * 2, "Grid limit in magma: m / tile ≥ 65,536 blocks")
    assert "selects" not in finding.cause


def test_a_size_that_only_selects_the_kernel_is_no_part_of_the_key(tmp_path, name_kernels):
    name_kernels(lambda case: ("tiled",) if case.n >= 32 else ("small",))
    spec = kernels.build("k", tmp_path, body="if (g.k < 9 || g.n < 32) right(g, i, j);")
    (finding,) = examined(spec, tmp_path, one(n=40, k=20))
    assert ("select this kernel" in finding.cause, finding.signatures[0].sizes) == (True, ("k",))


def test_what_the_only_control_lacks_names_the_bug(tmp_path):
    """The next size up cannot run, as where an algorithm is not on offer for a vector."""
    with Harness(Spec("openblas")) as harness:

        def run(case, **_):
            return (
                Verdict("refused") if case.n == 1 else PASS if case.n else judge(Observation(fault=Fault("status 13")))
            )

        harness.run = run
        harness.run_while_passing = lambda cases, **_: []
        case = harness.place(one(n=0))
        bug = Triage(harness, Corpus(tmp_path), lambda bug: None, borrows=True).examine(Failure(case, run(case), ()))
    assert bug.finding.title == "Status 13 with an empty output"
