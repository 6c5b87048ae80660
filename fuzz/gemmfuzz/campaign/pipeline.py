"""The cases between the engines and the device. While the worker runs one batch, the next two are made ready.

drawn ─► surveyed by the worker, as soon as it has run a batch ─► given their features ─► ready ─► run
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from gemmfuzz.campaign.messages import StepResult
from gemmfuzz.campaign.supply import Launch, Supply
from gemmharness.harness import Harness
from gemmharness.model.requests import ALL_OPEN, Closed, Survey

BATCH_SECONDS = 0.5  # estimated
_STAGES = 3
_MOST_OFFERS = 1000  # in one step


class Pipeline:
    def __init__(self, harness: Harness, supply: Supply) -> None:
        self._harness, self._supply = harness, supply
        self._drawn: list[Launch] = []
        self._asked: list[Launch] = []  # for a survey
        self._closed = ALL_OPEN  # to that survey
        self.ready: deque[Launch] = deque()
        self._surveyed = self._configured = 1  # how many cases have given how many launches

    def __iter__(self) -> Iterator[Launch]:
        return chain(self.ready, self._asked, self._drawn)

    def advance(self, result: StepResult, closed: Closed) -> Callable[[], None]:
        """Moves each case on a stage. The function returned does the part of that which needs no worker."""
        answers = self._harness.survey(survey := self.upcoming)
        surveyed, self._asked, self._drawn, self._closed = self._asked, self._drawn, [], closed

        def finish() -> None:
            before = len(self.ready)
            for drawn, choices in zip(surveyed, answers, strict=True):
                self.ready += self._supply.configure(drawn._replace(closed=survey.closed), choices, result.tally)
                self._drawn += [] if choices else self._supply.without_algorithm(drawn, result.tally)
            self._surveyed += len(surveyed)
            self._configured += len(self.ready) - before

        return finish

    @property
    def upcoming(self) -> Survey:
        """The one that the next `advance` will want."""
        return Survey([each.case for each in self._asked], closed=self._closed)

    def drop_variants(self, crashed: Launch) -> None:
        """The rest of its sweep would most likely cost more workers for the same bug."""

        def others(launches: Iterable[Launch]) -> list[Launch]:
            return [x for x in launches if x.serial != crashed.serial or x.offer == crashed.offer]

        self.ready, self._asked, self._drawn = deque(others(self.ready)), others(self._asked), others(self._drawn)

    def draw(self, result: StepResult, size: int, seconds_left: float) -> None:
        """Up to a batch of that size, if there is room for it."""
        each = max(self._configured / self._surveyed, 1)
        room = min(size, _STAGES * size - len(self.ready) - each * len(self._asked)) / each
        seconds = min(BATCH_SECONDS, _STAGES * BATCH_SECONDS - sum(x.seconds for x in self))
        most = result.offers + _MOST_OFFERS
        while len(self._drawn) < room and seconds > 0 and result.offers < most and not self._supply.waits:
            self._harness.budget.check()
            self._drawn += (drawn := self._supply.draw(result.tally, seconds_left))
            seconds -= each * sum(x.seconds for x in drawn)
            result.offers += 1
