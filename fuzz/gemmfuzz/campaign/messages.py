"""What a campaign and its searches say to each other. A search may be on another machine, so all of it is data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from gemmfuzz.campaign.plan import Plan
from gemmfuzz.campaign.tally import Tally
from gemmfuzz.findings.conditions import Conditions
from gemmfuzz.findings.failure import Failure
from gemmfuzz.generate.stretch import Shape
from gemmfuzz.rerun.algorithms import Configured
from gemmfuzz.rerun.contract import ConfigGroup
from gemmfuzz.space.bands import Band, case_bands
from gemmfuzz.store.caselines import CaseLine
from gemmharness.model import Call
from gemmharness.model.requests import Closed
from gemmharness.model.stopwatch import Seconds


class SearchConfig(NamedTuple):
    plan: Plan  # with this search's own seed
    first: Sequence[str]  # case lines that run before the engines start, whatever they cost
    given: Sequence[str]  # those that the engines start from, which also run whatever they cost
    kept: Sequence[str]  # those that earlier campaigns kept, which take turns with new cases
    imported: Sequence[Call]


class Suspect(NamedTuple):
    """A crash that is not yet understood."""

    group: ConfigGroup
    bands: frozenset[Band]

    def resembles(self, other: Configured) -> bool:
        if ConfigGroup.of(other) != self.group:
            return False
        bands = case_bands(other.case)
        return bool(bands or not self.bands) if self.group.family else not self.bands.isdisjoint(bands)


class StepRequest(NamedTuple):
    most: int  # cases to check in this step
    seconds: float  # left to search
    memory: int  # its share, which decides what is skipped
    lent: int  # of that, to triage for now
    spares: int  # workers to keep warm
    conditions: Sequence[Conditions]
    suspects: frozenset[Suspect]
    closed: Closed
    features: Sequence[int]  # that other searches have reached since the last step

    @property
    def cautious(self) -> bool:
        """Whether it may launch only what it expects not to crash."""
        return self.closed.every


class Covered(NamedTuple):
    line: str
    features: list[int]
    kernels: tuple[str, ...]


class Met(NamedTuple):
    """A failure that no bug accounts for."""

    number: int  # of its case in this step
    failure: Failure
    doubted: bool  # it meets a bug's conditions, but fails without that bug's trigger


@dataclass
class StepResult:
    """Of one step."""

    tally: Tally = field(default_factory=Tally)
    offers: int = 0
    parked: int = 0  # cases that wait until a crash is understood
    reached: list[Covered] = field(default_factory=list)  # by passing cases, something new to this search
    failures: list[Met] = field(default_factory=list)
    accounted: Counter[int] = field(default_factory=Counter)  # failures, by the conditions that account for them
    hits: dict[int, tuple[int, Configured]] = field(default_factory=dict)  # by conditions: how many met them, and one
    flaky: list[Call] = field(default_factory=list)
    errors: list[Call] = field(default_factory=list)
    notes: list[Any] = field(default_factory=list)  # that its harness was drained of
    shapes: set[Shape] = field(default_factory=set)  # imported ones that were checked
    stretched: int = 0
    spent: Seconds = field(default_factory=dict)  # by its workers


class Search(Protocol):
    def recall(self, lines: Sequence[CaseLine], plan: Plan, memory: int) -> list[Covered]:
        """What each stored case reaches, if this campaign could run it. Launches nothing."""

    def begin(self, config: SearchConfig) -> None: ...

    def step(self, request: StepRequest) -> StepResult:
        """Checks one batch."""

    def end(self) -> None: ...
