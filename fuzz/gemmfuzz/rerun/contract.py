"""Which configurations a library answers for. That it accepts one is no promise that it works."""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from gemmfuzz.findings.failure import Failure
from gemmfuzz.rerun.algorithms import Configured, admit_all, is_recommended, recommended
from gemmfuzz.space.bands import case_bands
from gemmfuzz.space.edit import ALIGNMENT, large_strides, move, relax, value_of, with_other_data
from gemmfuzz.space.family import family
from gemmharness.harness import Harness
from gemmharness.model import Call, Verdict
from gemmharness.model.algo import Method

UNPROMISED = "its configuration is neither recommended nor right at a small stride, so the library does not promise it"

_MOST_HARMLESS = 8  # failures of one group that cost no worker
_MORE_PADDING = tuple(ALIGNMENT * times for times in (1, 8, 32))


class NotPromised(Exception):
    """A call has failed at a small stride after all, so its earlier passes there were luck."""


def is_right_at_a_small_stride(harness: Harness, placed: Call, run: Callable[[Call], Verdict]) -> bool:
    """A configuration that is not recommended is promised only then. Several are tried, as a race may pass a few."""
    if not (large := large_strides(placed)):
        return False
    close = relax(placed, large)
    padded = (reduce(partial(_padded, more=more), large, close) for more in _MORE_PADDING)
    twins = admit_all(harness, [close, *(each for each in padded if case_bands(each) == case_bands(close))])
    runs = (each for twin in twins if twin for each in with_other_data(twin.case))
    return twins[0] is not None and all(run(each).passed for each in runs)


def _padded(case: Call, field: str, more: int) -> Call:
    return move(case, field, value_of(case, field) + more)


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

    def __len__(self) -> int:
        return sum(number for _, number in self.groups.values())

    def add(self, failure: Failure) -> None:
        group = ConfigGroup.of(Configured(failure.case, failure.kernels))
        first, number = self.groups.get(group, (failure, 0))
        self.groups[group] = first, number + 1
        if failure.verdict.fatal or number + 1 >= _MOST_HARMLESS:
            self.closed |= {group.method}
