"""Which configurations a library answers for. That it accepts one is no promise that it works."""

from collections.abc import Callable
from typing import NamedTuple

from gemmfuzz.findings.failure import Failure
from gemmfuzz.rerun.algorithms import Configured, admit, is_recommended, recommended
from gemmfuzz.space.edit import large_strides, relax, with_other_data
from gemmfuzz.space.family import family
from gemmharness.harness import Harness
from gemmharness.model import Call, Verdict
from gemmharness.model.algo import Method

UNPROMISED = "its configuration is neither recommended nor right at a small stride, so the library does not promise it"

_MOST_HARMLESS = 8  # failures of one group that cost no worker


class NotPromised(Exception):
    """A configuration has failed at a small stride after all, so its passes there were luck."""


def is_right_at_a_small_stride(harness: Harness, placed: Call, run: Callable[[Call], Verdict]) -> bool:
    """A configuration that is not recommended is promised only then."""
    twin = admit(harness, relax(placed, large)) if (large := large_strides(placed)) else None
    return twin is not None and all(run(each).passed for each in with_other_data(twin.case))


def is_at_a_small_stride(other: Call, placed: Call) -> bool:
    """Whether it is the same call, aligned alike, but for the large strides and the data."""
    large = large_strides(placed)
    first, second = (relax(each, large).but(seed=0, repeats=1, placement=None) for each in (other, placed))
    return bool(large) and not large_strides(other) and first == second


def within_contract(harness: Harness, failure: Failure) -> Failure | None:
    """The failure in a recommended configuration if one shows it, or else as it is if that is promised."""
    if is_recommended(harness, failure.case):
        return failure
    for case, kernels in recommended(harness, failure.case):
        if family(kernels) == failure.family and (verdict := harness.run(case)).failed:
            return Failure(case, verdict, kernels)
    return failure if is_right_at_a_small_stride(harness, failure.case, harness.run) else None


class ConfigGroup(NamedTuple):
    """Configurations that tend to fail together."""

    family: str
    method: Method

    @classmethod
    def of(cls, configured: Configured) -> "ConfigGroup":
        return cls(family(configured.kernels), configured.case.algo.method)


class Unpromised:
    """The failures that are no findings, since their configurations are not promised."""

    def __init__(self) -> None:
        self.groups: dict[ConfigGroup, tuple[Failure, int]] = {}  # the first of each, and how many
        self.closed: frozenset[Method] = frozenset()  # of which only recommended configurations are still launched

    def add(self, failure: Failure) -> None:
        group = ConfigGroup.of(Configured(failure.case, failure.kernels))
        first, number = self.groups.get(group, (failure, 0))
        self.groups[group] = first, number + 1
        if failure.verdict.fatal or number + 1 >= _MOST_HARMLESS:
            self.closed |= {group.method}
