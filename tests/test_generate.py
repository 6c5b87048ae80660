from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmfuzz import boundaries, generate, mutate, only
from gemmfuzz.edit import change, reshape
from gemmfuzz.engines.strategies import cases
from gemmfuzz.kernels import family
from gemmfuzz.timeshare import TimeShare
from gemmharness.case import Case
from gemmharness.domain import Domain
from gemmharness.dtypes import ALL_TYPES
from strategies import any_case

EVERYTHING = Domain(ALL_TYPES)
NARROW = replace(only.narrow(EVERYTHING, only.parse(["dtype=f16, BF16", "transa=t"])), max_int=1 << 27)


@pytest.fixture(scope="module")
def drawn():
    choose = mutate.RandomChoices(0)
    return [generate.draw_case(choose, EVERYTHING) for _ in range(8000)]


@given(any_case(st.integers(2, 300)), st.sampled_from(boundaries.PRODUCTS), st.integers(1, 256), st.data())
def test_the_solver_gives_the_first_value_at_the_edge(case, product, tile, data):
    name, edge = data.draw(st.sampled_from("abc")), data.draw(st.sampled_from(product.edges))
    field, value = product.field(case.operand(name)), product.solve(case.operand(name), edge, tile)
    move = change if product.free == "ld" else reshape
    below, on = (move(case, {field: each}).operand(name) for each in (value - 1, value))
    assert product.of(below, tile) < edge.count(on) <= product.of(on, tile)


@pytest.mark.parametrize(("depth", "lda"), [(8, 67_108_864), (24, 22_369_622), (32, 16_777_216)])
def test_the_solver_agrees_with_the_published_thresholds(depth, lda):
    assert boundaries.TILE_STRIDE.solve(Case(m=1, n=1, k=1).operand("a"), boundaries.EDGES[0], depth) == lda


@pytest.mark.parametrize("name", "abc")
@pytest.mark.parametrize("product", boundaries.PRODUCTS, ids=lambda product: f"{product.formula}-{product.free}")
def test_every_product_of_every_operand_is_hit_on_each_side(drawn, name, product):
    tiles = (1, *boundaries.TILES) if product.tiled else (1,)
    operands = [case.operand(name) for case in drawn]
    ratios = [
        product.of(each, tile) / edge.count(each) for each in operands for edge in product.edges for tile in tiles
    ]
    assert any(0.999 < ratio < 1 for ratio in ratios)
    assert any(1 <= ratio < 1.001 for ratio in ratios)
    assert any(1.2 < ratio < 1.8 for ratio in ratios)


def test_unaimed_and_fully_aligned_cases_have_their_share(drawn):
    def aligned(case):
        return all(op.ld % 8 == op.offset % 8 == op.rows % 8 == 0 for op in case.operands)

    assert 0.15 < sum(not boundaries.case_bands(case) for case in drawn) / len(drawn) < 0.4
    assert sum(map(aligned, drawn)) / len(drawn) > 0.15
    assert {case.types for case in drawn} == set(ALL_TYPES)


@given(cases(NARROW), cases(NARROW), st.integers(0, 1 << 32))
def test_drawing_and_mutating_stay_inside_the_domain(case, other, seed):
    choose = mutate.RandomChoices(seed)
    for each in (case, mutate.mutate(choose, case, NARROW), mutate.cross(choose, case, other, NARROW)):
        assert (each.dtype in ("f16", "bf16"), each.transa) == (True, "T")
        assert max(each.m, each.n, each.k, each.lda, each.ldb, each.ldc) <= NARROW.max_int
        assert all(operand.span <= generate.MAX_SPAN for operand in each.operands)


@given(any_case(), st.integers(0, 1 << 32))
def test_any_corpus_case_can_be_mutated(case, seed):
    assert not EVERYTHING.objection(mutate.mutate(mutate.RandomChoices(seed), case, EVERYTHING))


def test_bands():
    assert boundaries.case_bands(Case(m=100, n=100, k=100, lda=5000)) == set()
    assert boundaries.case_bands(Case(m=1, n=1, k=32, lda=1 << 26)) == {
        "lda × 8 ≥ 2^31 bytes",
        "lda × k ≥ 2^31 elements",
    }
    assert "ldc just below 2^31 bytes" in boundaries.case_bands(Case(m=1, n=2, k=1, ldc=(1 << 29) - 1))
    assert boundaries.case_bands(Case(m=1, n=4 * 65_535, k=1)) == {"n / 4 ≥ 65,535 blocks"}


def test_heavy_cases_get_a_share_of_the_time_and_no_more():
    share, spent = TimeShare(), {0.001: 0, 0.03: 0, 1.0: 0}
    for _ in range(50_000):
        for seconds in spent:
            spent[seconds] += seconds * share.allows(seconds)
    assert all(0.1 < spent[heavy] / spent[0.001] <= 0.15 for heavy in (0.03, 1.0))


@pytest.mark.parametrize(
    ("kernel", "name"),
    [
        ("nvjet_sm90_hsh_64x8_64x16_1x1_h_bz_NNT", "nvjet"),
        ("nvjet_tst_128x64_64x8_1x2_h_bz_TNT", "nvjet"),
        ("sm90_xmma_gemm_f32f32_tf32f32_f32_nn_n_tilesize64x64x32", "xmma"),
        ("ampere_sgemm_32x32_sliced1x4_nn", "sgemm"),
        ("void cutlass::Kernel2<cutlass_80_simt_sgemm_64x64_8x5_nn_align1>(X::Params)", "cutlass"),
        ("void gemv2T_kernel_val<int, int, float, P<float const> >(P<float>, float)", "gemv2T"),
        ("std::enable_if<!(false), void>::type internal::gemvx::kernel<int, 7>(P<int>)", "gemvx"),
        ("void internal::region_transform_ABC_val<int, 32>(T<int>)", "region_transform"),
        ("kernel", "kernel"),
    ],
)
def test_kernel_families(kernel, name):
    assert family((kernel, "splitKreduce_kernel")) == name
