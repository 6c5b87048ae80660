"""A bug that needs a misaligned operand does not stand for all padding and offsets, nor keep them from being tested."""

import re

import pytest

import kernels
from cause.test_cause import examined
from gemmfuzz.findings.conditions import Conditions
from gemmfuzz.generate import draw_case
from gemmfuzz.generate.choices import RandomChoices
from gemmfuzz.space.edit import aligned
from gemmfuzz.space.traits import traits
from gemmfuzz.store.corpus import Corpus
from gemmharness.harness import Harness
from generate.test_sweep import EVERY
from shrink.test_shrink import one

ODD_LDC = "if (g.lda % 2 == 0 && g.m % 2 == 0 && g.ldc % 2) touch(g.a + (1LL << 45));"
ANY_PADDING = "if (g.ldc > g.m) touch(g.a + (1LL << 45));"


def library(folder, fault):
    return kernels.build("lib", folder, body=f"{fault} right(g, i, j);")


@pytest.mark.parametrize(
    ("fault", "need", "meets_aligned"),
    [(ODD_LDC, "padding in C that breaks its alignment", False), (ANY_PADDING, "padding in C", True)],
)
def test_aligned_padding_meets_a_bug_only_if_it_fails(tmp_path, fault, need, meets_aligned):
    examined(library(tmp_path, fault), tmp_path, one(m=6, n=5, k=4, ldc=9))
    (finding,) = Corpus(tmp_path).findings
    assert need in re.split(r"; |It needs |\.", finding.cause)
    (conditions,) = finding.conditions
    assert conditions.met_by(one(m=8, n=8, k=8, ldc=11), "")
    assert conditions.met_by(one(m=8, n=8, k=8, ldc=1 << 30), "") == meets_aligned
    assert Conditions.from_json(conditions.to_json()) == conditions


def test_an_offset_that_matters_only_for_its_alignment(tmp_path):
    spec = library(tmp_path, "if (g.m % 16 == 0 && g.lda == g.m) g.a -= (u64)g.a % 16;")
    (finding,) = examined(spec, tmp_path, one(m=32, n=2, k=2, offset_a=3))
    assert "a base offset in A that breaks its alignment" in finding.cause
    (conditions,) = finding.conditions
    assert [conditions.met_by(one(m=16, offset_a=offset), "") for offset in (2, 8)] == [True, False]


@pytest.mark.parametrize("name", EVERY)
def test_any_operand_can_be_aligned_and_keeps_its_padding(name):
    choose, changed = RandomChoices(0), 0
    for case in (draw_case(choose, [EVERY[name]]) for _ in range(200)):
        for x in case.operands:
            other = aligned(case, x.known_as)
            assert (other.sizes, aligned(other, x.known_as)) == (case.sizes, other)
            assert {each for each in traits(case) if each.kind in ("ld", "offset")} <= traits(other)
            changed += other != case
    assert changed > 20


def test_padding_is_needed_though_the_algorithm_is_on_offer_only_with_it(tmp_path, monkeypatch):
    def is_offered(case, algo):
        return algo["id"] == (1 if case.ldc % 2 else 0)

    listing = Harness.algorithms
    monkeypatch.setattr(Harness, "recommends", lambda _, case: 0 if is_offered(case, case.algo) else None)
    monkeypatch.setattr(
        Harness, "algorithms", lambda own, case, **how: [x for x in listing(own, case, **how) if is_offered(case, x[0])]
    )
    spec = kernels.build_wide("if (g.algorithm != 1 || g.d.ld % 2 == 0 || g.m % 2 || g.n < 2) correct(g, o);", tmp_path)
    (finding,) = examined(spec, tmp_path, one(m=6, n=5, k=32, ldc=9, algo={"id": 1}))
    assert "padding in C that breaks its alignment" in finding.cause
    assert not finding.conditions[0].met_by(one(m=8, n=8, k=32, ldc=16, algo={"id": 1}), "")


def test_a_crash_that_needs_the_other_operands_aligned_is_avoided_only_there(tmp_path):
    fault = "if (g.lda % 2 + g.ldb % 2 == 0 && g.m % 2 == 0 && g.ldc % 2) touch(g.a + (1LL << 45));"
    (finding,) = examined(library(tmp_path, fault), tmp_path, one(m=6, n=5, k=4, ldc=9))
    (conditions,) = finding.conditions
    assert [conditions.met_by(one(m=8, n=8, k=8, ldb=ldb, ldc=11), "") for ldb in (8, 9)] == [True, False]


def test_a_misalignment_that_fails_beside_another_is_the_same_bug_and_is_then_avoided_too(tmp_path):
    fault = "if (g.m % 2 == 0 && g.k > 1 && g.ldc % 2) touch(g.a + (1LL << 45));"
    beside = one(m=8, n=8, k=8, ldb=9, ldc=11)
    (finding,) = examined(library(tmp_path, fault), tmp_path, one(m=6, n=5, k=4, ldc=9), beside)
    assert [each.met_by(beside, "") for each in finding.conditions] == [False, True]
    assert not any(each.met_by(one(m=8, n=8, k=8, ldc=16), "") for each in finding.conditions)


def test_one_misalignment_in_a_kernel_family_is_one_bug_whatever_sizes_each_type_needs(tmp_path, name_kernels):
    name_kernels(lambda _: ("tiled",))
    fault = "if (g.m % 2 == 0 && g.ldc % 2 && (g.dtype == F64 ? g.k > 1 : g.n > 1)) return;"
    cases = one(m=6, n=5, ldc=9), one(m=6, k=5, ldc=9, dtype="f64")
    (finding,) = examined(library(tmp_path, fault), tmp_path, *cases)
    assert [each.case.dtype for each in finding.every_instance] == ["f32", "f64"]
