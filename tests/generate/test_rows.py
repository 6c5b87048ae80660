"""The rows that a domain gives, and their cases."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmfuzz
from gemmfuzz.generate.checklist import Solver
from gemmfuzz.space.boundaries import EDGES
from gemmfuzz.space.edit import large_strides
from gemmharness.model import BadInput
from gemmharness.targets import planted
from gemmharness.user.declaration import ATTRIBUTE


def domain(**declared):
    return getattr(gemmfuzz.target(**declared)(lambda a, b, c: None), ATTRIBUTE).domain


def names(**declared):
    return [str(row) for row in Solver(domain(**declared), 2).rows()]


@pytest.mark.parametrize(
    "each",
    [
        planted.DOMAIN,
        domain(batches=True, dtypes=["f16"], alignment=128, multiples={"m": 48, "k": 7}),
        domain(layout="col", packed=True, batches=True, max_int=2**31 - 1, multiples=128),
        domain(layout="strided", dtypes=["c128", "i8"]),
    ],
)
def test_each_row_has_a_legal_case_in_its_own_band(each):
    solver = Solver(each, 2)
    rows = [row for row in solver.rows() if row.operand]
    assert {(x.operand, x.edge) for x in rows if x.way == "size"} >= {(name, x) for name in "abc" for x in EDGES}
    for row in rows:
        case = next(solver.cases(row))
        (axis,) = (x for x in case.tensor(row.operand).axes if x.count_field == row.along)
        assert each.objection(case) is None
        assert row.edge.count(axis) <= axis.stride * (axis.number - 1) < 2 * row.edge.count(axis), row
        assert large_strides(case) == [axis.field] * (row.way == "stride"), row
        assert case == next(Solver(each, 2).cases(row))


def test_each_way_that_an_operand_may_lie_is_an_axis():
    lines = {x.line for x in Solver(planted.DOMAIN, 2).rows() if x.operand}
    sizes = {"A": "km", "B": "nk", "C": "n", "D": "n"}
    assert lines == {f"{name} along {size}" for name in sizes for size in (*sizes[name], "batch")}


def test_what_the_domain_rules_out_has_no_row():
    assert not [name for name in names(packed=True) if "stride" in name or "batch" in name]
    assert not [name for name in names(limits={"m": 512, "n": 512, "k": 512}) if "by size" in name]
    assert {x.edge for x in Solver(domain(limits={"elements": 2**31 - 1}), 2).rows() if x.operand} == {*EDGES[:2]}
    assert names(limits={"elements": 1000}) == ["an ordinary case"]


@pytest.mark.parametrize("limits", [{"m": 4096}, {"k": 64}, {"m": 1}, {"m": 1 << 17, "k": 1 << 15}])
def test_a_size_that_is_limited_is_made_up_for_by_another(limits):
    assert "A along m past 2^31 elements by size" in names(layout="row", packed=True, limits=limits)


def test_small_entries_get_there_by_their_number():
    found = names(packed=True, batches=True, limits=dict.fromkeys("mnk", 32))
    assert {name[:13] for name in found if "past" in name} == {f"{x} along batch" for x in "ABC"}


@pytest.mark.parametrize("limits", [{"elements": 0}, {"elements": (1, 5)}, {"elements": 5, "m": (8, 9)}])
def test_a_bad_limit_of_elements_is_named(limits):
    with pytest.raises(BadInput, match="the limit of elements"):
        domain(limits=limits)


@settings(max_examples=25)
@given(
    st.fixed_dictionaries(
        {
            "dtypes": st.sampled_from([["f32"], ["f16"], [("i8", "i32")], ["c128"]]),
            "layout": st.sampled_from(["any", "row", "col", "strided"]),
            "packed": st.sets(st.sampled_from("abc")),
            "multiples": st.dictionaries(st.sampled_from("mnk"), st.sampled_from([2, 7, 48, 1000])),
            "alignment": st.sampled_from([1, 16, 128]),
            "batches": st.booleans(),
            "max_int": st.sampled_from([None, 2**31 - 1, 2**17]),
            "limits": st.dictionaries(st.sampled_from("mnk"), st.sampled_from([(3000, 1 << 17), 1 << 20])),
        }
    )
)
def test_no_row_is_lost_to_a_declaration_that_allows_it(declared):
    rows = Solver(domain(**declared), 2).rows()
    for way in ("size", "stride"):
        free = [name for name in "abc" if way == "size" or name not in declared["packed"]]
        assert {(x.operand, x.edge) for x in rows if x.way == way} == {(name, x) for name in free for x in EDGES}


@pytest.mark.parametrize("room", [1, 100, 40_000])
@pytest.mark.parametrize("edge", [1 << 31, 1 << 32])
def test_a_limit_just_past_an_edge_keeps_that_edges_rows(edge, room):
    rows = Solver(domain(layout="row", limits={"elements": edge + room}), 2).rows()
    assert {x.operand for x in rows if x.operand and (x.edge.value, x.edge.unit) == (edge, "elements")} == {*"abc"}
