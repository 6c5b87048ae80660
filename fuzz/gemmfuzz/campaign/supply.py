"""The cases that one search will launch: offered by its engines, given their algorithms, and admitted."""

import itertools
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import NamedTuple

from gemmfuzz.campaign.messages import SearchConfig
from gemmfuzz.campaign.tally import Tally
from gemmfuzz.generate import coverage, engines
from gemmfuzz.generate.imported import Imported
from gemmfuzz.generate.lottery import LIGHT, Lottery
from gemmharness.harness import Harness
from gemmharness.model import NO_ALGO, Algo, Call, Verdict
from gemmharness.operators import casefile

_GUIDED_TURNS = 3  # of each copy of atheris, for one of Hypothesis, which draws far more slowly
_COPIES = 3
_IMPORTED_EVERY = 5  # offers


class Launch(NamedTuple):
    offer: Call  # as it was offered, with no placement chosen for it
    case: Call  # placed, and with its algorithm
    kernels: tuple[str, ...]
    features: list[int]
    seconds: float  # estimated
    stretched: bool  # an imported shape, moved to a boundary


class Supply(ExitStack):
    """One seed gives one sequence. Only a very slow target, or a case that would outlast `--time`, can change it."""

    def __init__(self, harness: Harness, config: SearchConfig) -> None:
        super().__init__()
        self._harness, self._plan, self._given = harness, config.plan, set(config.given)
        self._first = deque(config.first)
        self.imported = Imported(config.imported, self._plan.domains, self._plan.seed)
        # Each feature is built on by the engine that met it first. None stands for one of another search.
        self.owners: dict[int, engines.Engine | None] = {}
        self._lottery = Lottery(self._plan.seed)
        stored = [*config.given, *(line for each in config.kept for line in (each, ""))]
        brief = engines.Brief(self._plan.domains, self._plan.seed, stored)
        copies = _COPIES if harness.description.names_kernels else 1
        started = [self.enter_context(closing(each)) for each in engines.start(self._plan.engines, brief, copies)]
        guided = [each for each in started if each.is_guided] * _GUIDED_TURNS
        turns = [each for each in started if not each.is_guided] + guided
        self._turns, self._offers = itertools.cycle(turns), itertools.count(1)
        self._owed: tuple[engines.Engine, Call, list[int]] | None = None

    def next(self, tally: Tally, seconds_left: float) -> list[Launch]:
        """The next offer under each algorithm to try. None, if it is too large or too costly just now."""
        if self._first:
            tally.first += 1
            self._given.add(line := self._first.popleft())
            return self._launches(casefile.from_line(line), tally, seconds_left, False)
        is_imported = next(self._offers) % _IMPORTED_EVERY == 0 and self.imported.cases
        engine = None if is_imported else next(self._turns)
        offer = engine.next_case(self._harness.budget) if engine else self.imported.next_case()
        launches = self._launches(offer, tally, seconds_left, not engine and self.imported.is_stretch(offer))
        if engine and engine.is_guided:
            reached = [number for each in launches for number in each.features]
            credited = reached[:1] + [x for x in reached[1:] if self.owners.setdefault(x, engine) is engine]
            if launches and self._harness.description.interface:
                self._owed = (engine, launches[0].offer, credited)
            else:
                engine.credit(credited)
        return launches

    @property
    def waits(self) -> bool:
        """Whether the last offer must run before the next is made: only then are its lines known."""
        return self._owed is not None

    def settle(self, steps: Mapping[Call, list[int]]) -> None:
        """Takes the features of the lines of each offer that has run since."""
        if self._owed:
            (engine, offer, credited), self._owed = self._owed, None
            engine.credit(credited + steps.get(offer, []))

    def _launches(self, offer: Call, tally: Tally, seconds_left: float, stretched: bool) -> list[Launch]:
        harness, is_given = self._harness, self._is_given(offer)
        if not is_given and not self.imported.holds(offer):
            offer = harness.admission.spared(offer)
        placed = self._place(offer, tally)
        if placed is None:
            return []
        seconds = placed.repeats * harness.estimate(placed)
        has_time = seconds <= max(seconds_left, LIGHT)
        is_drawn = self._lottery.admits(placed, seconds) and has_time
        if not (is_drawn or (self.imported.has_time and has_time if self.imported.holds(offer) else is_given)):
            tally.put_off(offer)
            return []
        found = harness.algorithms(placed) if harness.domain(placed).algorithms else []
        if not found and "id" in offer.algo:
            return self._launches(offer.configured(NO_ALGO), tally, seconds_left, stretched)
        found = found or [(placed.algo, harness.probe(placed))]  # if it has none, the run gives the reason
        self.imported.charge(offer, seconds * len(found), in_share=is_drawn)
        by_workspace: dict[int | None, Call | None] = {placed.algo.get("workspace"): placed}
        return [
            Launch(offer, case, kernels, coverage.features(case, kernels), seconds, stretched)
            for algo, kernels in found
            if (case := self._configure(offer, algo, by_workspace, tally))
        ]

    def _configure(self, offer: Call, algo: Algo, placed: dict[int | None, Call | None], tally: Tally) -> Call | None:
        """An algorithm changes nothing in a case's admission but its workspace."""
        if (size := algo.get("workspace")) not in placed:
            placed[size] = self._place(offer.configured(algo), tally)
        case = placed[size]
        return case and case.configured(algo)

    def _is_given(self, case: Call) -> bool:
        return bool(self._given) and casefile.to_line(case) in self._given

    def _place(self, case: Call, tally: Tally) -> Call | None:
        placed = self._harness.place(case)
        if isinstance(placed, Verdict):
            tally.count(case, placed)
            return None
        return placed
