"""`generate`, and the two forms that hipBLASLt's tools take."""

import itertools
import json
import re
import shlex
from dataclasses import replace

import pytest
import yaml

from gemmfuzz.generate import draw_case
from gemmfuzz.generate.choices import RandomChoices
from gemmfuzz.shapes import bench, gtest, hipblaslt
from gemmfuzz.shapes.pairs import pairs
from gemmfuzz.space import only
from gemmfuzz.space.bands import case_bands
from gemmfuzz.space.boundaries import PRODUCTS
from gemmharness.harness import Harness
from gemmharness.model import GIB, MIB, BadInput, Types, change, column_major
from gemmharness.operators import casefile
from gemmharness.operators.blas import ORDERS, TRANSPOSES
from gemmharness.operators.gemm import Case
from gemmharness.targets import planted_build
from shapes.test_shapes import outcomes

WRITERS = {"bench": bench.write, "gtest": lambda case: gtest.write({"a": case})}


def generated(number, seed=0, memory=16 * GIB, clauses=()):
    (domain,) = only.narrow([hipblaslt.DOMAIN], only.parse(clauses))
    return list(itertools.islice(pairs(RandomChoices(seed), domain, memory), number))


@pytest.fixture(scope="module")
def some():
    return generated(120)


def test_every_line_and_entry_imports_back_to_the_same_case(some):
    more = (Types("i8", "i8", "i32"), Types("f32", "f32", "fast_bf16"), Types("e5m2", "f32", "f32"))
    wider = {
        "takes": {**hipblaslt.DOMAIN.takes, "order": ORDERS, "transa": TRANSPOSES},
        "broadcast": True,
        "interleaves": True,
    }
    domain, choose = replace(hipblaslt.DOMAIN, types=hipblaslt.DOMAIN.types + more, **wider), RandomChoices(1)
    plain = {f"offset_{name}": 0 for name in "abcd"} | {"stride_bias": 0}
    drawn = (change(draw_case(choose, [domain]), plain) for _ in range(250))
    cases = [*(case for case in drawn if not hipblaslt.objection(case)), *(x for pair in some[:30] for x in pair[:2])]
    traits = {
        "batch with bias": lambda x: x.batch > 1 and "bias" in x.epilogue,
        "shared input": lambda x: 0 in (x.stride_a, x.stride_b),
        "D apart": lambda x: x.ldd not in (None, x.ldc),
        "D apart and alike": lambda x: x.ldd == x.ldc and x.batch > 1,
        "mixed": lambda x: x.dtype_b and x.epilogue == "relu",
        "row-major": lambda x: x.order == "row",
        "scalars": lambda x: x.alpha < 0 < x.beta,
        "empty": lambda x: not x.k,
    }
    assert [name for name, has in traits.items() if not any(map(has, cases))] == []
    calls = [replace(hipblaslt.keeping_c(column_major(case)), seed=0, repeats=1) for case in cases]
    assert outcomes("\n".join(map(bench.write, cases))) == calls
    assert outcomes(gtest.write({str(number): case for number, case in enumerate(cases)})) == calls


@pytest.mark.parametrize("form", WRITERS)
def test_a_row_major_bias_runs_along_the_tools_m(form):
    case = Case(m=3, n=20, k=5, order="row", epilogue="bias")
    (back,) = outcomes(WRITERS[form](case))
    assert (back.m, back.tensor("bias").elements, case.tensor("bias").elements) == (20, 20, 20)


def test_the_forms_are_spelled_as_the_tools_have_them():
    case = Case(m=3, n=2, k=5, ldb=9, order="row", dtype="bf16", out_dtype="f32", epilogue="relu", alpha=-2, seed=7)
    assert bench.write(case) == (
        "hipblaslt-bench --api_method c -m 2 -n 3 -k 5 --lda 9 --ldb 5 --ldc 2 --ldd 2 --transA N --transB N "
        "--alpha -2 --beta 0 --batch_count 1 --a_type bf16_r --b_type bf16_r --c_type f32_r --d_type f32_r "
        "--compute_type f32_r --scale_type f32_r --activation_type relu --c_equal_d --algo_method all --iters 1 "
        "--cold_iters 1 -v"
    )
    (entry,) = yaml.safe_load(gtest.write({"x": case}))["Tests"]
    wanted = {"initialization": "rand_int", "unit_check": 1, "algo_method": 1, "requested_solution_num": -1}
    assert entry.items() >= (wanted | {"category": "nightly", "c_equal_d": True}).items()
    assert entry["matrix_size"] == [{"M": 2, "N": 3, "K": 5, "lda": 9, "ldb": 5, "ldc": 2, "ldd": 2}]
    assert entry["function"]["matmul"]["compute_type"] == "c_f32_r"


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"step_a": 2}, "strided view"),
        ({"offset_b": 1}, "base offset"),
        ({"dtype": "c64"}, "types c64"),
        ({"dtype": "f16", "compute": "f16"}, "compute type f16"),
        ({"dtype": "e4m3"}, "fp8 D"),
        ({"epilogue": "relu_aux"}, "mask"),
        ({"epilogue": "relu_aux_bias", "order": "row"}, "mask"),
        ({"epilogue": "bias", "batch": 2}, "bias for each entry"),
        ({"batch": 2, "ldd": 9}, "stride of D"),
        ({"batch": 2, "stride_a": 4}, "allocate too little"),
        ({"bytes_a": 1000}, "stated buffer size"),
    ],
)
def test_what_the_tools_cannot_express_is_refused(form, fields, why):
    with pytest.raises(BadInput, match=why):
        WRITERS[form](Case(m=4, n=4, k=4, **fields))


def test_test_names_stay_names():
    titles = ["a: b\n- name: c #", "a b name c", "", "123", "true", "x" * 99, "x" * 98, "é"]
    names = [x["name"] for x in yaml.safe_load(gtest.write(dict.fromkeys(titles, Case(m=1, n=1, k=1))))["Tests"]]
    assert len(set(names)) == len(titles)
    assert all(name.isidentifier() and name.isascii() and len(name) < 64 for name in names)


def entry_for(arch=None, **fields):
    (entry,) = yaml.safe_load(gtest.write({"a": Case(m=16, n=16, k=16, **fields)}, arch))["Tests"]
    return entry


@pytest.mark.parametrize(
    ("fields", "takers"),
    [
        ({"dtype": "e4m3", "out_dtype": "f16"}, {"gfx950", "gfx1200", "gfx1201", "gfx1250"}),
        ({"dtype": "f64"}, {"gfx90a", "gfx942", "gfx950"}),
        ({"compute": "tf32"}, {"gfx942", "gfx950", "gfx1250"}),
        ({"dtype": "f16"}, set(hipblaslt.ARCHITECTURES)),
    ],
)
def test_an_entry_runs_only_on_the_gpus_that_have_its_types(fields, takers):
    pattern = entry_for(**fields).get("gpu_arch", "")
    assert {arch for arch in hipblaslt.ARCHITECTURES if re.search(pattern, arch[3:])} == takers
    assert len(pattern) < 16


def test_an_architecture_decides_the_types(cli):
    entry = entry_for("gfx942", dtype="e4m3", dtype_b="e5m2", out_dtype="f16")
    types = entry["function"]["matmul"]
    assert (types["a_type"], types["b_type"], entry["gpu_arch"]) == ("f8_fnuz_r", "bf8_fnuz_r", "942")
    with pytest.raises(BadInput, match="no solution for f64 on gfx1100"):
        entry_for("gfx1100", dtype="f64")
    generate = ("generate", "--as", "hipblaslt-bench", "--cases", 60, "--seed", 1, "--arch")
    assert set(re.findall(r"--a_type (\w+)", cli(*generate, "gfx1100", status=0).out)) == {
        "f32_r", "f16_r", "bf16_r", "i8_r",
    }  # fmt: skip
    assert set(re.findall(r"\w*f8\w*", cli(*generate, "gfx942", status=0).out)) == {"f8_fnuz_r", "bf8_fnuz_r"}
    cli("repro", "corpora/trophies/cublas/findings/cublas-1f8af0be", "--as", "gtest-yaml", "--arch", "gfx90a", status=0)
    assert "gfx942" in cli(*generate, "mi300", status=2).err


def test_c_is_never_overwritten_where_it_is_read(some):
    assert ["c_equal_d" in entry_for(beta=beta) for beta in (0, 2)] == [True, False]
    assert "--c_equal_d" not in bench.write(Case(m=1, n=1, k=1, beta=1))
    assert {x.case.ldd is None for x in some if x.case.beta} == {False}


def test_an_entry_that_may_round_says_so():
    assert ["rounding" in gtest.write({"a": Case(m=1, n=1, k=k, dtype="f16")}) for k in (512, 513)] == [False, True]


def test_a_control_is_one_step_below_the_edge_and_otherwise_the_same(some):
    for case, control, field, spelled, edge in some:
        assert case_bands(case)
        assert min(case.m, case.n, case.k, abs(case.alpha)) > 0
        on, below = map(hipblaslt.arguments, (case, control))
        differing = [key.lower().removesuffix("_count") for key in on if on[key] != below[key]]
        assert differing == [field] + [field[:-1] + "d"] * (case.ldd is None and field in ("ldc", "stride_c"))
        assert any(
            product.of(control.axis(axis.field), tile) < edge.count(axis) <= product.of(axis, tile)
            for axis in case.axes
            for product in PRODUCTS
            for tile in [int(spelled.split()[-1]) if spelled.split()[-1].isdigit() else 1]
            if product.spell(axis, tile) == spelled
        )
    assert {pair.field for pair in some} >= {"lda", "ldb", "ldc", "m", "batch", "stride_a"}
    assert {pair.edge.unit for pair in some} == {"bytes", "elements", "blocks"}


@pytest.mark.parametrize("memory", [64 * MIB, 5 * GIB])
def test_plain_buffers_fit_the_budget(memory):
    cases = [case for pair in generated(20, memory=memory) for case in pair[:2]]
    sizes = [sum(x.ld * x.columns * x.batch * x.dtype.size for x in (*x.operands[:3], x.output)) for x in cases]
    assert len(sizes) == 40
    assert memory / 4 < max(sizes) <= memory


def steps_past_the_edge(case, depth):
    overflows = 1 << 31 <= case.lda * depth * 4 < 1 << 32
    is_plain = (case.types, case.transa, case.transb) == (Types("f32", "f32", "f32"), "N", "N")
    return is_plain and overflows and case.k >= 4 * depth and min(case.m, case.n) >= 512


@pytest.mark.parametrize("seed", range(3))
def test_sixty_cases_reach_a_hidden_multiplier_of_any_depth(seed):
    found = generated(60, seed)
    assert [depth for depth in range(2, 257) if not any(steps_past_the_edge(x.case, depth) for x in found)] == []


def test_a_generated_case_shows_the_planted_origin_fault_and_its_control_passes(some, tmp_path):
    pair = next(x for x in some if x.product == "lda × 8" and steps_past_the_edge(x.case, 8))
    with Harness(planted_build.build("origin_8", "cpu", tmp_path)) as harness:
        verdicts = [harness.run(harness.place(replace(case, algo={"id": 1}))) for case in pair[:2]]
    assert (verdicts[0].failed, verdicts[1].passed) == (True, True)


def test_the_three_forms_hold_the_same_cases(cli):
    options = ("--cases", 8, "--seed", 3, "--only", "dtype=bf16", "--only", "transa=t", "--memory", "9GiB")
    forms = ("json", "hipblaslt-bench", "gtest-yaml")
    as_json, as_bench, as_yaml = (cli("generate", "--as", form, *options, status=0).out for form in forms)
    cases = [casefile.from_json(json.loads(line)) for line in as_json.splitlines()]
    assert cases == [case for pair in generated(8, 3, 9 * GIB, ["dtype=bf16", "transa=t"]) for case in pair[:2]]
    assert {(case.dtype, case.transa) for case in cases} == {("bf16", "T")}
    assert outcomes(as_json) == outcomes(as_bench) == outcomes(as_yaml) == cases
    assert {tuple(shlex.split(line, comments=True)[:1]) for line in as_bench.splitlines()} == {(), ("hipblaslt-bench",)}


def test_too_little_memory_is_said(cli):
    process = cli("generate", "--as", "json", "--memory", "4KiB", status=3)
    assert (process.out, "no boundary case that fits in 4 KiB" in process.err) == ("", True)
    assert "any 32-bit overflow" in cli("generate", "--as", "json", "--memory", "1GiB", "--cases", 1, status=0).err
