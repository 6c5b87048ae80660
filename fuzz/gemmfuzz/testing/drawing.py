"""The strategy behind `gemmfuzz.cases`."""

from collections.abc import Iterable, Mapping

from hypothesis import strategies as st

from gemmfuzz.generate.engines import strategies
from gemmfuzz.space import only
from gemmfuzz.testing import Target
from gemmfuzz.testing.harnesses import harness_for
from gemmharness.model import Call
from gemmharness.operators import UNNAMED


def strategy(target: Target, narrowing: Mapping[str, str | Iterable[str]]) -> st.SearchStrategy[Call]:
    """The worker starts when the test does, and not while tests are collected."""
    listed = {key: values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
              for key, values in narrowing.items()}  # fmt: skip
    parsed = {"routine": [*UNNAMED]} | only.parse(
        f"{key}={','.join(map(str, values))}" for key, values in listed.items()
    )

    def is_quick(case: Call) -> bool:
        harness = harness_for(target)
        placed = harness.place(case)
        return isinstance(placed, Call) and case.repeats * harness.estimate(placed) < harness.spec.device.test_seconds

    return st.deferred(
        lambda: strategies.cases(only.narrow(harness_for(target).description.domains, parsed)).filter(is_quick)
    )
