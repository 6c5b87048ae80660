"""A signature as an operator: its declaration, its calls and their JSON."""

import pickle

import pytest

import gemmfuzz
from gemmfuzz.findings.show import describe, difference
from gemmfuzz.findings.terms import in_own_terms
from gemmfuzz.generate import draw_case
from gemmfuzz.generate.checklist import Solver, required
from gemmfuzz.generate.choices import RandomChoices
from gemmfuzz.generate.mutate import mutate
from gemmfuzz.generate.sweep import sweeps
from gemmfuzz.space.bands import case_bands
from gemmfuzz.space.edit import reshape
from gemmharness.model import BadInput, change, least_call
from gemmharness.operators import casefile
from gemmharness.user.declaration import ATTRIBUTE

X, Y = {"x": "f16[rows, cols]"}, {"y": "f16[rows, cols]"}
MOE = {
    "inputs": {
        "a": "e4m3[batch, k]",
        "w": "u8[experts, n, k // 2]",
        "ids": "i16[batch]",
        "s": "e8m0[experts, (n + 127) // 128]",
    },
    "outputs": {"c": "bf16[batch, n]"},
    "indexes": {"ids": "experts"},
}


def declared(function, **settings):
    return getattr(gemmfuzz.target(**settings)(function), ATTRIBUTE)


def moe(**settings):
    return declared(lambda a, w, ids, s, c: 0, **MOE, **settings)


DOMAINS = {
    "moe": moe().domain,
    "strided": moe(layout="strided").domain,
    "aligned": moe(layout={"w": "col"}, packed=["a", "s"], alignment=16, limits={"n": (3, 5000)}).domain,
    "valid convolution": declared(
        lambda x, w: 0, inputs={"x": "f32[b, c, h, v]", "w": "f32[c, r]"}, outputs={"y": "f32[b, h - r + 1, v]"}
    ).domain,
    "cache write": declared(
        lambda cache, block, slot: 0,
        inputs={"cache": "f16[blocks, page]", "block": "i32[n]", "slot": "i32[n]"},
        outputs={"cache": "f16[blocks, page]"},
        indexes={"block": "blocks", "slot": "page"},
        limits={"page": 16, "blocks": 2**30},
    ).domain,
    "vector": declared(lambda x, alpha, y: 0, inputs={"x": "f32[n]", "alpha": "f32[]"}, outputs={"y": "f32[n]"}).domain,
}


@pytest.mark.parametrize("domain", DOMAINS.values(), ids=DOMAINS)
def test_drawn_calls_are_within_the_domain_and_survive_json_and_pickle(domain):
    choose = RandomChoices(0)
    cases = [draw_case(choose, [domain]) for _ in range(100)]
    cases += [mutate(choose, case, [domain]) for case in cases]
    variants = [next(sweep, case) for case in cases[:40] for sweep in sweeps(choose, case, domain, misaligns=True)]
    assert sum(domain.objection(case) is not None for case in cases) <= 4
    assert {domain.objection(case) for case in variants} <= {None}
    assert sum(bool(case_bands(case)) for case in cases) > 80
    for case in (*cases, *variants):
        assert casefile.from_line(casefile.to_line(case)) == case == pickle.loads(pickle.dumps(case))
        assert not any(x.overlaps for x in case.results)


def test_a_derived_length_is_changed_through_its_size():
    case = reshape(least_call(DOMAINS["moe"].operator), {"((n + 127) // 128)": 3, "(k // 2)": 5})
    assert (case.n, case.k, case.tensor("w").shape, case.tensor("s").shape) == (257, 10, (1, 257, 5), (1, 3))
    assert (DOMAINS["moe"].sizes["k"].step, DOMAINS["moe"].most("experts")) == (2, 2**15)


def test_the_checklist_has_each_axis_but_no_size_for_what_a_larger_tensor_reaches_first():
    rows = Solver(DOMAINS["moe"], 2).rows()
    ways = {(row.operand, row.along, row.way) for row in rows if row.operand}
    assert {(operand, along) for operand, along, way in ways if way == "stride"} == {
        ("a", "batch"), ("w", "n"), ("w", "experts"), ("s", "experts"), ("c", "batch")
    }  # fmt: skip
    assert {operand for operand, _, way in ways if way == "size"} == {"a", "w", "c"}
    assert {(row.operand, row.way) for row in required(Solver(DOMAINS["vector"], 2).rows()) if row.operand} == {
        ("x", "size"), ("y", "size")
    }  # fmt: skip


def test_a_case_is_shown_and_written_with_the_strides_that_the_function_sees():
    domain, interface, *_ = moe(layout="any")
    case = change(least_call(domain.operator), {"batch": 3, "layout_a": "col", "a.stride(0)": 2**31, "offset_c": 2})
    assert casefile.to_json(case)["strides"] == {"a": [1, 2**31]}
    assert describe(case).startswith("batch=3 k=2 experts=1 n=1; a.stride(1)=2,147,483,648 c.storage_offset()=2; a col")
    assert difference(case, change(case, {"a.stride(0)": None, "n": 2})) == "n=2 a.stride(1) packed"
    assert in_own_terms("a.stride(0) × k, before A and C", case, interface) == "a.stride(1) × k, before a and c"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"inputs": {"x": "fp16[rows, cols]"}}, r"inputs\['x'\]: unknown type 'fp16'; did you mean 'f16'"),
        ({"inputs": {"x": "i4[rows, cols]"}}, r"go packed, as in \"u8\[n, k // 2\]\""),
        ({"inputs": {"x": "f16(rows, cols)"}}, "must be a type and a shape"),
        ({"inputs": {"x": "f16[rows cols]"}}, "the shape 'rows cols' cannot be read"),
        ({"inputs": {"x": "f16[rows, cols / 2]"}}, r"cols / 2 is no size: use names, whole numbers from 1, and \+"),
        ({"inputs": {"x": "f16[rows, __import__('os').getpid()]"}}, "is no size"),
        ({"inputs": {"x": "f16[rows, seed]"}}, "its own use for the name seed"),
        ({"inputs": {"x": "f16[rows, y]"}}, "y names both a tensor and a size"),
        ({"inputs": {"x": f"f16[{'rows, ' * 9}]"}}, "at most 8 dimensions"),
        ({"inputs": {"x": f"f16[{'(' * 5000}]"}}, "up to 200 characters"),
        ({"inputs": {f"x{at}": "f16[n]" for at in range(16)}}, "at most 16 tensors"),
        ({"inputs": ["x"]}, "must be a dict"),
        (
            {"outputs": {"y": "f16[rows, col]"}},
            r"outputs\['y'\]: no other tensor has the size 'col'; did you mean 'cols'",
        ),
        ({"outputs": Y | {"z": "f16[rows, colz]"}}, r"outputs\['z'\]: unknown size 'colz'; did you mean 'cols'"),
        ({"outputs": Y | {"x": "f32[rows, cols]"}}, r"updated in place, so it must be f16\[rows, cols\]"),
        ({"outputs": None}, "outputs must name at least one tensor"),
        ({"inputs": {"xs": "f16[rows, cols]"}}, "unknown parameter 'x'; did you mean 'xs'"),
        ({"inputs": X | {"bias": "f16[cols]"}}, "the function must take bias"),
        ({"indexes": {"x": "rows"}}, r"indexes\['x'\]: it must be of an integer type"),
        ({"indexes": {"x": "row"}}, "unknown size 'row'; did you mean 'rows'"),
        ({"offsets": {"xx": "rows"}}, "unknown input 'xx'; did you mean 'x'"),
        ({"indexes": {"x": "rows * cols"}}, "declare the table flat"),
        ({"tolerance": 3}, "must be a share above 0 and up to 0.25"),
        ({"values": {"x": (2, 1)}}, "the least and the most"),
        ({"values": {"x": (0, 1e6)}}, "f16 holds only -65,504 to 65,504"),
        ({"limits": {"col": 8}}, "did you mean 'cols'"),
        ({"packed": ["z"]}, "unknown key of packed 'z'"),
        ({"dtypes": ["f16"]}, "dtypes= does not go with inputs="),
        ({"reference": lambda xs: 0}, "reference: .*unknown parameter 'xs'; did you mean 'x'"),
        ({"index": {"x": "rows"}}, "unknown setting 'index'; did you mean 'indexes'"),
        ({"inputs": None, "outputs": None, "reference": abs}, "reference= goes only with inputs="),
    ],
)
def test_a_mistake_in_a_declaration_is_pointed_at(settings, words):
    with pytest.raises(BadInput, match=words):
        declared(lambda x, y: 0, **{"inputs": X, "outputs": Y} | settings)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ({"sizes": {"rows": 2}}, "sizes lacks cols"),
        ({"sizes": {"rows": 2, "cols": -1}}, "cols is -1"),
        ({"sizes": [2, 3]}, "must be an object"),
        ({"strides": {"x": [5]}}, "must be a list of 2"),
        ({"strides": {"x": ["5", 1]}}, r"x.stride\(0\) is '5'"),
        ({"strides": {"y": [1, 1]}}, "make its elements overlap"),
        ({"stride": {}}, "did you mean 'strides'"),
        ({"column_major": ["z"]}, "unknown matrix in column_major 'z'"),
        ({"placement": {"guard": "fence", "z": "end"}}, "unknown placement key 'z'"),
    ],
)
def test_a_damaged_case_file_is_bad_input(damage, words):
    with pytest.raises(BadInput, match=words):
        casefile.from_json({"routine": "declared", "inputs": X, "outputs": Y, "sizes": {"rows": 2, "cols": 3}} | damage)
