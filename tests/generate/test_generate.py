from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmfuzz.generate import draw_case
from gemmfuzz.generate.choices import RandomChoices
from gemmfuzz.generate.engines.strategies import cases
from gemmfuzz.generate.lottery import LIGHT, Lottery
from gemmfuzz.generate.mutate import cross, mutate
from gemmfuzz.space import bands, boundaries, only
from gemmfuzz.space.bands import case_bands
from gemmfuzz.space.edit import reshape
from gemmfuzz.space.family import family
from gemmfuzz.space.traits import traits
from gemmharness.model import INT32_MAX, BadInput, Domain, Types, plain
from gemmharness.operators.blas import NO_SCALARS, ORDERS
from gemmharness.operators.gemm import EPILOGUES, GEMM, Case
from gemmharness.targets import cublaslt
from gemmharness.targets.cublaslt import fp8
from gemmharness.targets.planted import DOMAIN
from strategies import any_case


def k_major(case):
    return (case.order, case.transa, case.transb) in (("col", "T", "N"), ("row", "N", "T"))


TAKES = {**cublaslt.TAKES, "scaling": fp8.scalings(k_major)}
RULED = replace(DOMAIN, views="none", takes=TAKES, rules=(*fp8.rules(k_major), *cublaslt.RULES))
DOMAINS = {
    "everything": DOMAIN,
    "ruled": RULED,
    "blas": Domain(
        operator=GEMM, types=plain("f32", "c128"), takes={"order": ORDERS}, max_batch=INT32_MAX, interleaves=False
    ),
    "framework": Domain(
        operator=GEMM, types=plain("u8", "f16"), takes=NO_SCALARS, views="forward", max_batch=9, broadcast=True
    ),
    "narrowed": replace(only.narrow([RULED], only.parse(["dtype=f16, BF16", "transa=t"]))[0], max_int=1 << 27),
    "epilogues": only.narrow([RULED], only.parse(["epilogue=bias,relu_aux", "batch=1"]))[0],
    "block scales": only.narrow([RULED], only.parse(["scaling=blocks,tiles_a"]))[0],
    "A plain": only.narrow([RULED], only.parse(["transa=N", "dtype=e4m3"]))[0],
    "row-major": only.narrow([RULED], only.parse(["order=row"]))[0],
}


@pytest.fixture(scope="module")
def drawn():
    choose = RandomChoices(0)
    return [draw_case(choose, [DOMAIN]) for _ in range(12_000)]


@given(any_case(st.integers(2, 300)), st.integers(1, 256), st.data())
def test_the_solver_gives_the_first_value_at_the_edge(case, tile, data):
    axis = data.draw(st.sampled_from(case.axes))
    product = data.draw(st.sampled_from([each for each in boundaries.PRODUCTS if each.field(axis)]))
    edge = data.draw(st.sampled_from(product.edges))
    value = product.solve(axis, edge, tile)
    below, on = (axis._replace(**{product.free.replace("count", "number"): each}) for each in (value - 1, value))
    assert edge.count(axis) <= product.of(on, tile)
    assert value == 1 or product.of(below, tile) < edge.count(axis)


@pytest.mark.parametrize(("depth", "lda"), [(8, 67_108_864), (24, 22_369_622), (32, 16_777_216)])
def test_the_solver_agrees_with_the_published_thresholds(depth, lda):
    assert boundaries.TILE_STRIDE.solve(Case(m=1, n=1, k=1).axis("lda"), boundaries.EDGES[0], depth) == lda


@pytest.mark.parametrize("field", ["lda", "ldb", "ldc", "ldd", "stride_a", "stride_b", "stride_c"])
def test_every_product_along_every_axis_is_hit_on_each_side(drawn, field):
    axes = [axis for case in drawn if (axis := case.axis(field))]
    for product in (each for each in boundaries.PRODUCTS if each.field(axes[0])):
        tiles = (1, *boundaries.TILES) if product.tiled else (1,)
        ratios = [product.of(x, tile) / edge.count(x) for x in axes for edge in product.edges for tile in tiles]
        near = 0.1 if product.free == "count" and axes[0].is_batch else 0.001  # a batch moves by whole members
        for low, high in ((1 - near, 1 - 1e-12), (1, 1 + near), (1.2, 1.8)):
            assert any(low <= ratio <= high for ratio in ratios), (product.formula, low)


def test_every_part_of_the_surface_has_its_share(drawn):
    def share(condition):
        return sum(map(condition, drawn)) / len(drawn)

    assert 0.15 < share(lambda case: not case_bands(case)) < 0.4
    assert share(lambda case: all(x.ld % 8 == x.offset % 8 == x.rows % 8 == 0 for x in case.operands)) > 0.1
    assert {case.types for case in drawn} == set(DOMAIN.types)
    assert {case.epilogue for case in drawn} == set(EPILOGUES)
    wanted = {"an empty output", "k = 0", "split-K", "D apart from C", "a base offset in C", "a negative stride in C"}
    wanted |= {
        "a stride of 0 in A",
        "an overlapping stride in B",
        "a step of 0 in A",
        "a gap between the batch entries of B",
    }
    assert wanted <= {str(trait) for case in drawn[:3000] for trait in traits(case)}
    rare = (lambda case: case.k > 100_000, lambda case: case.batch > 65_535, lambda case: case.repeats > 1)
    assert all(share(condition) > 0.002 for condition in rare)


@pytest.mark.parametrize("field", ["lda", "ldb", "ldc", "ldd", "stride_a", "stride_b", "stride_c"])
def test_each_stride_is_drawn_as_the_only_misaligned_one(drawn, field):
    def is_alone(case):
        misaligned = [axis.field for axis in case.axes if axis.number > 1 and axis.stride % 8]
        return misaligned == [field] and all(x.offset % 8 == x.rows % 8 == 0 for x in case.operands)

    assert sum(map(is_alone, drawn)) > 5


@pytest.mark.parametrize("name", DOMAINS)
def test_drawing_and_mutating_stay_inside_the_domain(name):
    domain, choose = DOMAINS[name], RandomChoices(1)
    case = draw_case(choose, [domain])
    for _ in range(500):
        other = draw_case(choose, [domain])
        case = mutate(choose, case, [domain])
        for each in (other, case, cross(choose, case, other, [domain])):
            assert domain.objection(each) is None, each
            assert not domain.objection(each)
            assert all(operand.span <= domain.max_span for operand in each.tensors)


@given(cases([RULED]))
def test_hypothesis_stays_inside_the_domain(case):
    assert not RULED.objection(case)


@given(any_case(), st.integers(0, 1 << 32))
def test_any_corpus_case_can_be_mutated(case, seed):
    assert not DOMAIN.objection(mutate(RandomChoices(seed), case, [DOMAIN]))


def test_padding_follows_a_new_shape_and_a_far_stride_stays():
    case = reshape(Case(m=4, n=2, k=3, batch=2, lda=6, stride_a=19, ldb=1 << 20, stride_c=1 << 30), {"m": 9, "k": 5})
    assert (case.lda, case.stride_a, case.ldb, case.stride_b, case.stride_c) == (11, 56, 1 << 20, None, 1 << 30)


@pytest.mark.parametrize(
    "clauses", ["dtype=e4m3 transa=N order=col", "dtype=c64 epilogue=bias", "dtype=u8", "dtype=f16 scaling=rows"]
)
def test_a_narrowing_that_no_case_meets_is_refused(clauses):
    with pytest.raises(BadInput, match="leaves nothing to test"):
        only.narrow([RULED], only.parse(clauses.split()))


def test_bands():
    def case_bands(case):
        return set(map(str, bands.case_bands(case)))

    assert case_bands(Case(m=100, n=100, k=100, lda=5000)) == set()
    assert case_bands(Case(m=1, n=1, k=32, lda=1 << 26)) == {
        "lda × 8 ≥ 2^31 bytes",
        "lda × k ≥ 2^31 elements",
    }
    assert "ldc just below 2^31 bytes" in case_bands(Case(m=1, n=2, k=1, ldc=(1 << 29) - 1))
    assert case_bands(Case(m=1, n=4 * 65_535, k=1)) == {"n / 4 ≥ 65,535 blocks"}
    assert case_bands(Case(m=1, n=1, k=1, batch=2, stride_b=1 << 29)) == {
        "stride_b ≥ 2^31 bytes",
        "stride_b × batch ≥ 2^32 bytes",
    }


def test_each_case_that_is_drawn_costs_at_most_a_light_one_on_average():
    lottery, draws, case = Lottery(1), 200_000, Case(m=999, n=999, k=999)
    spent = {x: sum(x * lottery.admits(case, x) for _ in range(draws)) for x in (0.001, 0.03, 3)}
    assert spent == pytest.approx({0.001: 0.001 * draws, 0.03: LIGHT * draws, 3: LIGHT * draws}, rel=0.15)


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


def test_fp8_is_drawn_in_each_layout_and_scaling_that_the_library_takes_and_in_no_other():
    choose = RandomChoices(0)
    drawn = [draw_case(choose, only.narrow([RULED], {"dtype": ["e4m3"]})) for _ in range(400)]
    assert {(x.order, x.transa, x.transb, x.scaling) for x in drawn} == {
        ("row", "N", "T", "tensor"),
        *(("col", "T", "N", each) for each in ("tensor", "rows", "blocks", "tiles_a", "tiles_b")),
    }
    blocks = Case(m=8, n=6, k=16, transa="T", dtype="e4m3", out_dtype="bf16", scaling="blocks")
    assert (RULED.objection(blocks), RULED.objection(blocks.but(scaling="rows"))) == ("n must be a multiple of 4", None)
    assert fp8.scalings(lambda case: case.scaling == "rows") == ("tensor", "rows")


def test_cublaslt_is_given_no_epilogue_that_its_manual_excludes():
    outputs = (Types("i8", "i8", "i32"), Types("i8", "i32", "i32"), Types("i8", "f32", "f32"))
    domain, choose = replace(RULED, types=outputs), RandomChoices(0)
    drawn = [draw_case(choose, [domain]) for _ in range(200)]
    drawn += [mutate(choose, case, [domain]) for case in drawn]
    assert {case.out_dtype for case in drawn if case.epilogue != "none"} == {"i8"}
    assert "only with epilogue = none" in domain.objection(
        Case(m=4, n=4, k=4, transa="T", dtype="i8", out_dtype="i32", epilogue="relu")
    )
