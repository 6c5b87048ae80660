"""What became of a campaign's cases."""

from collections import Counter
from dataclasses import dataclass, field

from gemmfuzz.campaign.reasons import Reasons
from gemmfuzz.campaign.refusals import Refusals
from gemmfuzz.space.bands import SMALL, Band, bands, case_bands, place_of
from gemmfuzz.store.record import Grid
from gemmharness.model import Algo, Call, Verdict

Places = tuple[tuple[str, Band], ...]  # each tensor with each of its bands


def places_of(case: Call) -> Places:
    return tuple(
        (place_of(case.operator, x.name), band)
        for x in case.tensors
        if x.role != "scratch"
        for band in bands(x) or [SMALL]
    )


@dataclass
class Tally:
    cases: int = 0  # launched and judged
    boundary_cases: int = 0
    first_found: int | None = None  # the number of the case that gave the first finding
    avoided: int = 0  # not launched, since they meet the conditions of a bug that kills the worker
    unchecked: Counter[str] = field(default_factory=Counter)  # refused, skipped and error
    reasons: Reasons = field(default_factory=Reasons)
    refusals: Refusals = field(default_factory=Refusals)  # of cases that were launched
    configs: set[Algo] = field(default_factory=set)  # a user's, that have been checked
    unheld: set[str] = field(default_factory=set)  # autotuners that ran with only their first configuration
    skipped_bands: Counter[Band] = field(default_factory=Counter)
    grid: Grid = field(default_factory=Counter)
    first: int = 0  # of the cases that come first, those that have had their turn
    stop_reason: str = "error"

    def count(self, case: Call, verdict: Verdict) -> None:
        places, outcome = places_of(case), verdict.kind
        if verdict.passed or verdict.failed or outcome == "flaky":
            self.cases += 1
            self.boundary_cases += any(band != SMALL for _, band in places)
            self.configs.update([case.algo.without("workspace")] if case.algo and "id" not in case.algo else [])
            outcome = "pass" if verdict.passed else "failed"
        elif outcome == "avoided":
            self.avoided += 1
        else:
            self.unchecked[outcome] += 1
            self.reasons.count(outcome, verdict.reason)
            self.skipped_bands.update(case_bands(case) if outcome == "skipped" else ())
        self._mark(places, case.dtype, "skipped" if outcome == "error" else outcome)

    def avoid(self, case: Call) -> None:
        self.avoided += 1
        self._mark(places_of(case), case.dtype, "avoided")

    def put_off(self, case: Call) -> None:
        """For one that is too costly just now."""
        self._mark(places_of(case), case.dtype, "skipped")

    def add(self, other: "Tally") -> None:
        self.cases += other.cases
        self.boundary_cases += other.boundary_cases
        self.avoided += other.avoided
        self.reasons.add(other.reasons)
        self.refusals.add(other.refusals)
        self.unchecked.update(other.unchecked)
        self.skipped_bands.update(other.skipped_bands)
        self.configs |= other.configs
        self.unheld |= other.unheld
        self.grid.update(other.grid)
        self.first += other.first

    @property
    def cells(self) -> int:
        """How many of operand × boundary band × dtype have been checked."""
        return len({key[:3] for key in self.grid if key[1] != SMALL and key[3] in ("pass", "failed")})

    def _mark(self, places: Places, dtype: str, outcome: str) -> None:
        for operand, band in places:
            self.grid[operand, band, dtype, outcome] += 1
