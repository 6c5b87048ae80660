"""Valid cases of every form, including those that the engines never draw."""

from dataclasses import replace

from hypothesis import strategies as st

from gemmharness.case import MAX_SCALAR, ORDERS, TRANSPOSES, Case
from gemmharness.dtypes import ALL_TYPES
from gemmharness.placement import Placement

placements = st.sampled_from(
    [None, Placement("fold"), Placement("dense"), Placement("fence", (("c", "end"), ("a", "start")))]
)


@st.composite
def any_case(draw, sizes=st.integers(0, 40), depths=None):  # noqa: B008
    scalars = st.integers(-MAX_SCALAR, MAX_SCALAR)
    case = Case(
        m=draw(sizes),
        n=draw(sizes),
        k=draw(sizes if depths is None else depths),
        order=draw(st.sampled_from(ORDERS)),
        transa=draw(st.sampled_from(TRANSPOSES)),
        transb=draw(st.sampled_from(TRANSPOSES)),
        alpha=draw(scalars),
        beta=draw(scalars),
        offset_b=draw(st.integers(0, 5000)),
        placement=draw(placements),
        seed=draw(st.integers(0, (1 << 63) - 1)),
        **draw(st.sampled_from(ALL_TYPES))._asdict(),
    )
    paddings = st.integers(0, 9) | st.integers(0, 1 << 30)
    return replace(case, **{operand.ld_field: operand.ld + draw(paddings) for operand in case.operands})
