"""Cases as a Hypothesis strategy."""

from functools import lru_cache

from hypothesis import strategies as st

from gemmfuzz.generate import draw_case
from gemmharness.model import Call, Domains

_integers = lru_cache(1024)(st.integers)


class _Drawn:
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def integer(self, low: int, high: int) -> int:
        return self._draw(_integers(low, high))


@st.composite
def cases(draw: st.DrawFn, domains: Domains) -> Call:
    return draw_case(_Drawn(draw), domains)
