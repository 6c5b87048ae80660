"""Variants skip every check of a call, so those are made here."""

from dataclasses import replace
from itertools import islice

import pytest

from gemmfuzz.generate import draw_case
from gemmfuzz.generate.choices import RandomChoices
from gemmfuzz.generate.sweep import Breadth, sweeps
from gemmfuzz.space.bands import case_bands
from gemmharness.model import Rule
from gemmharness.operators import casefile
from gemmharness.operators.gemm import Case
from generate.test_generate import DOMAINS
from operators.test_gemv import DOMAIN as OF_GEMV

FRAMEWORK = DOMAINS["framework"]
EVERY = DOMAINS | {
    "gemv": OF_GEMV,
    "declared": replace(
        FRAMEWORK, views="none", packed=("c",), shared=("b",), max_elements=1 << 33,
        rules=(Rule({}, tensors=("a",), elements=48),),
    ),
}  # fmt: skip


def swept(choose, case, domain, most, misaligns=True):
    return [list(islice(variants, most)) for variants in sweeps(choose, case, domain, misaligns=misaligns)]


@pytest.mark.parametrize("name", EVERY)
def test_a_variant_is_a_valid_call_of_the_same_shape_within_the_domain(name):
    domain, choose, variants = EVERY[name], RandomChoices(0), []
    for case in (draw_case(choose, [domain]) for _ in range(150)):
        for variant in (each for sweep in swept(choose, case, domain, 3) for each in sweep):
            checked = casefile.from_line(casefile.to_line(variant))
            assert (checked, checked.tensors, domain.objection(checked)) == (variant, variant.tensors, None)
            assert (variant.sizes, variant.types, variant.algo) == (case.sizes, case.types, case.algo)
            assert max(x.span for x in variant.tensors) <= max(domain.max_span, *(x.span for x in case.tensors))
            variants.append(variant)
    assert len(set(variants)) == len(variants) > 200
    assert sum(bool(case_bands(each)) for each in variants) > 0.8 * len(variants)


def test_each_stride_is_swept_in_turn_and_keeps_its_alignment():
    case = Case(m=20, n=9, k=7, lda=32, ldb=7, ldc=24, dtype="f16")
    every = swept(RandomChoices(1), case, FRAMEWORK, 40, misaligns=False)
    for field, variants in zip(("lda", "ldb", "ldc"), every, strict=True):
        assert {(getattr(each, field) - getattr(case, field)) % 64 for each in variants} == {0}
        assert {each.but(**{field: getattr(case, field)}, seed=0, repeats=1) for each in variants} == {case}
        assert len(set().union(*map(case_bands, variants))) >= 8


def test_where_no_kernel_is_compiled_each_stride_in_turn_leaves_its_alignment():
    case = Case(m=16, n=8, k=8, ldd=16, dtype="f16")
    fields = ("lda", "ldb", "ldc", "ldd")
    for field, variants in zip(fields, swept(RandomChoices(1), case, DOMAINS["ruled"], 200), strict=True):
        assert {axis.field for each in variants for axis in each.axes if axis.stride % 8} == {field}
        remainders = [getattr(each, field) % 8 for each in variants]
        assert set(remainders) == {0, 1, 2, 4}
        assert remainders.count(0) > 0.7 * len(remainders)


def test_a_short_run_is_not_swept():
    assert [Breadth().at(offers) for offers in (1, 400, 600, 800, 10**9)] == [0, 0, 4, 8, 8]


def test_a_stride_that_is_never_taken_gets_one_variant_at_most():
    case = Case(m=20, n=1, k=7, dtype="f16")
    lengths = [tuple(map(len, swept(RandomChoices(seed), case, FRAMEWORK, 4))) for seed in range(20)]
    assert {each for _, *others in lengths for each in others} == {0, 1}
    assert max(along_k for along_k, *_ in lengths) == 4
