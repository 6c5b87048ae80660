"""Where a bad access lands, where in the code it is made, and whether contiguous tensors meet it."""

import subprocess
from dataclasses import replace

import pytest

import kernels
from cause.test_cause import examined
from gemmfuzz.cause.contiguous import smallest
from gemmfuzz.cause.landing import unwrapped
from gemmfuzz.findings.evidence import Contiguous, Evidence
from gemmfuzz.findings.facts import Facts
from gemmfuzz.findings.failure import Failure
from gemmfuzz.repro import markdown
from gemmfuzz.shrink.shrinker import Shrinker
from gemmfuzz.shrink.threshold import Threshold
from gemmfuzz.space.family import short_name
from gemmfuzz.store.corpus import Corpus
from gemmharness.harness import Harness, Options, find_target
from gemmharness.model import MIB, PASS, Location, Mismatch, Placement, Stray, Verdict
from gemmharness.operators.gemv import Gemv
from gemmharness.targets import Spec, planted_build
from repro.test_repro import FINDING
from shrink.test_shrink import one

SIGNATURE = (
    "void cblas_sgemm(int o, int ta, int tb, int m, int n, int k, float x, float *a, int lda, float *b, int ldb, "
    "float y, float *c, int ldc)"
)


@pytest.mark.parametrize(
    ("x", "element", "in_the_ring", "true"),
    [
        (
            one(n=4, ldc=715_827_883, dtype="f16").output,
            (0, 3),
            ("before", 26 * MIB - 2),
            "4 GiB before the start of C",
        ),
        (
            Gemv(m=3, n=1, incy=-(1 << 30) - 1, dtype="bf16").output,
            (2, 0),
            ("before", 22 * MIB),
            "4 GiB past the end of y",
        ),
        (one(n=4, ldc=715_827_883, dtype="f16").output, (0, 3), ("before", 5 * MIB), None),
    ],
)
def test_a_place_in_a_ring_gives_the_true_one_away(x, element, in_the_ring, true):
    """The first two are as cuBLAS's were seen."""
    wrong = Mismatch(x.name, 1, 4, element, None, False, 1, 0, 1, 0, 0, (), ())
    found = unwrapped(Stray(2, Location(x.name, *in_the_ring), 74 * MIB), x, wrong)
    assert (found and str(found.first)) == true


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "start", "said"),
    [
        (kernels.FAULTS["far_write"], {}, "writes 8 GiB before the start of C"),
        (kernels.FAULTS["writes_past_c"], {"m": 3}, "writes just past the end of C"),
        ("right(g, i, j); store(g.out_dtype, g.c - 5000000000LL, 0);", {}, "writes outside its output"),
    ],
    ids=["wrapped", "near", "unknown"],
)
def test_under_a_fold_a_stray_write_has_its_true_distance_or_none(
    tmp_path, emulated_gpu, monkeypatch, body, start, said
):
    monkeypatch.setattr("gemmfuzz.repro.verify.verify", lambda harness, finding, alone: finding)
    (finding,) = examined(kernels.build("lib", tmp_path, on="cuda", body=body), tmp_path, one(**start, algo={"id": 0}))
    assert (f" {said}." in finding.cause, "ring" in markdown.report(finding).partition("## Repro")[0]) == (True, False)


def library(folder, body, *flags):
    (source := folder / "gemm.c").write_text(f"{SIGNATURE} {{\n{body}\n}}\n")
    subprocess.run(["cc", "-shared", "-fPIC", *flags, source, "-o", folder / "libours.so"], check=True)
    return Spec("blas", str(folder / "libours.so"))


PLAIN = """    if (o == 101) return cblas_sgemm(102, tb, ta, n, m, k, x, b, ldb, a, lda, y, c, ldc);
    for (long j = 0; j < n; j++) for (long i = 0; i < m; i++) {
        float sum = 0;
        for (long l = 0; l < k; l++)
            sum += a[ta == 111 ? i + l * lda : l + i * lda] * b[tb == 111 ? l + j * ldb : j + l * ldb];
        c[i + j * ldc] = x * sum + (y ? y * c[i + j * ldc] : 0);
    }"""
OVER_READ = "    for (int p = 0; p < 2; p++) *(volatile float *)(p ? &b[ldb * n] : &a[lda * k]);"


@pytest.mark.parametrize("flags", [("-g",), ("-s",)], ids=["with-lines", "stripped"])
def test_a_crash_is_placed_in_the_code_and_one_place_is_one_finding(tmp_path, flags):
    cases = (one(placement=Placement("fence", ((name, "end"),))) for name in "ab")
    (finding,) = examined(library(tmp_path, f"{OVER_READ}\n{PLAIN}", *flags), tmp_path, *cases)
    assert (len(finding.instances), Corpus(tmp_path).findings) == (1, [finding])
    facts, has_lines = Facts.of(finding), "-g" in flags
    assert (facts.where.startswith("cblas_sgemm+0x"), facts.line) == (True, OVER_READ.strip() * has_lines)
    assert facts.where.endswith(" in libours.so" + ", gemm.c:2" * has_lines)
    assert str(tmp_path) not in markdown.report(finding)


def test_two_places_are_two_findings(tmp_path):
    reads = "    *(volatile float *)&a[lda * k];\n    *(volatile float *)&b[ldb * n];"
    cases = (one(placement=Placement("fence", ((name, "end"),))) for name in "ab")
    found = examined(library(tmp_path, f"{reads}\n{PLAIN}", "-g"), tmp_path, *cases)
    assert [each.evidence.site.line for each in found] == [2, 3]


@pytest.mark.parametrize("line", ["ctypes.string_at(8, 64)", "[][len(a)]"], ids=["crash", "exception"])
def test_a_user_s_python_line_is_quoted(tmp_path, line):
    source = f"import ctypes, gemmfuzz\ndef inner(a):\n    {line}\n@gemmfuzz.target\ndef f(a, b):\n    inner(a)\n"
    (tmp_path / "k.py").write_text(source)
    (finding,) = examined(find_target(str(tmp_path / "k.py")), tmp_path / "corpus", one(order="row"))
    assert (Facts.of(finding).where.endswith("k.py:3"), Facts.of(finding).line) == (True, line)


NARROW = "    if (o == 102 && ta == 111 && {} && (long)lda * (k - 1) * 4 >= 1L << 31) return;\n" + PLAIN


@pytest.mark.slow
@pytest.mark.parametrize(("also", "is_reached"), [("1", True), ("lda > m", False)], ids=["any", "padded"])
def test_the_smallest_contiguous_call_is_found_if_there_is_one(tmp_path, also, is_reached):
    spec = library(tmp_path, NARROW.replace("{}", also), "-O2")
    (finding,) = examined(spec, tmp_path, one(k=3, lda=1 << 28), options=Options(timeout=60 if is_reached else 25))
    found = finding.evidence.contiguous
    if is_reached:
        assert (found.case.lda, found.case.n, 2 << 30 <= found.case.span < 3 << 30) == (found.case.m, 1, True)
        assert Facts.of(finding).impact.startswith("contiguous tensors fail too (wrong-result): f32 NN m=")
    else:
        assert (found.case, found.passed > 0) == (None, True)
    assert [each.evidence.contiguous for each in Corpus(tmp_path).findings] == [found]


@pytest.mark.parametrize(("longest_ld", "is_reached"), [(1 << 40, True), (1 << 29, False)])
def test_a_contiguous_batch_does_not_count_if_one_entry_fails_alone(tmp_path, monkeypatch, longest_ld, is_reached):
    def run(_, case, **how):
        is_far = case.batch > 1 and case.tensor("bias").stride >= 1 << 29
        return Verdict("wrong-result") if is_far or case.lda >= longest_ld else PASS

    monkeypatch.setattr(Harness, "run", run)
    with Harness(planted_build.build("correct", "cpu", tmp_path), Options(timeout=1000)) as harness:
        case = harness.place(one(batch=2, epilogue="bias", stride_bias=1 << 29))
        failure = Failure(case, harness.run(case), ())
        found = smallest(Shrinker(harness, failure), Threshold(case.axis("stride_bias"), "stride"), failure)
    assert (found.case is not None) == is_reached


def test_a_tile_s_start_counts_its_row_too(tmp_path):
    body = "if (o.i < 16 || o.j < 28 || o.j / 4 * 4 * g.d.ld + o.i / 16 * 16 < 1LL << 31) correct(g, o);"
    spec = kernels.build_wide(f"if (g.d.ld % 4 || g.n != 32) correct(g, o); else {body}", tmp_path)
    (finding,) = examined(spec, tmp_path / "corpus", one(m=32, n=32, lda=32, ldc=1 << 27))
    assert finding.case.ldc == 76_695_844
    assert "(ldc × 4 × ⌊(n − 1) / 4⌋ + m − 1) reaches 2^31 elements" in finding.cause


def test_a_bug_that_needs_padding_does_not_reach_contiguous_tensors(tmp_path):
    (finding,) = examined(kernels.build("writes_padding", tmp_path), tmp_path, one(ldc=2))
    assert Facts.of(finding).impact == "no contiguous call was found to fail, of 2 tried"


def test_a_silent_failure_of_contiguous_tensors_comes_first():
    ordinary = Evidence(contiguous=Contiguous(FINDING.control))
    wanted = [
        replace(FINDING, evidence=x, kind=kind) for x in (ordinary, Evidence()) for kind in ("wrong-result", "fault")
    ]
    assert [each.urgency for each in wanted] == sorted({each.urgency for each in wanted})


@pytest.mark.parametrize(
    ("kernel", "short"),
    [
        (
            "std::enable_if<!(false), void>::type internal::gemvx::kernel<int, P<a, b>, true>(Params<int>)",
            "gemvx::kernel",
        ),
        (
            "void cutlass::Kernel2<cutlass_80_wmma_nn_align2>(cutlass_80_wmma_nn_align2::Params)",
            "cutlass_80_wmma_nn_align2",
        ),
        ("void at::native::tinygemm<4>(int) [clone .constprop.0]", "at::native::tinygemm"),
        ("nvjet_sm90_hsh_64x8_64x16_1x1_h_bz_NNT", "nvjet_sm90_hsh_64x8_64x16_1x1_h_bz_NNT"),
    ],
)
def test_a_kernel_s_name_is_cut_to_what_a_person_reads(kernel, short):
    assert short_name(kernel) == short
