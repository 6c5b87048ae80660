"""The cases that one search will launch: offered by its engines, swept, admitted, and given their algorithms."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from gemmfuzz.campaign.messages import SearchConfig
from gemmfuzz.campaign.tally import Tally
from gemmfuzz.generate import coverage, engines, sweep
from gemmfuzz.generate.choices import RandomChoices
from gemmfuzz.generate.imported import Imported
from gemmfuzz.generate.lottery import LIGHT, Lottery
from gemmfuzz.generate.stretch import Shape, shape
from gemmharness.harness import Harness
from gemmharness.model import NO_ALGO, Call, Verdict, domain_of
from gemmharness.model.requests import ALL_OPEN, Choice, Closed
from gemmharness.operators import casefile

_GUIDED_TURNS = 3  # of atheris, for one of Hypothesis, which draws far more slowly
_IMPORTED_EVERY = 5  # offers
_LEAD = 32  # offers from the start, to fill a GPU's batches
_MOST_SWEPT = 4096  # shapes, after which each may be swept again


class Launch(NamedTuple):
    offer: Call  # as it was offered, with no placement chosen for it
    case: Call  # placed, and once it is surveyed, with its algorithm
    seconds: float  # estimated
    serial: int  # of the offer that it is, or is a variant of
    stretched: bool = False  # an imported shape, moved to a boundary
    in_share: bool = True  # or it runs though it lost the lottery
    kernels: tuple[str, ...] = ()
    features: Sequence[int] = ()
    closed: Closed = ALL_OPEN  # as its survey had it


class Supply(ExitStack):
    """One seed gives one sequence. Only a very slow target, or a case that would outlast `--time`, can change it."""

    def __init__(self, harness: Harness, config: SearchConfig) -> None:
        super().__init__()
        self._harness, self._plan, self._given = harness, config.plan, {*config.given, *config.first}
        self._first, self._had_their_turn = config.first, 0
        self.imported = Imported(config.imported, self._plan.domains, self._plan.seed)
        self.foreign: set[int] = set()  # the features that another search met first, and builds on
        self._lottery, self._choose = Lottery(self._plan.seed), RandomChoices(self._plan.seed)
        self._breadth = sweep.Breadth.of(harness.description)
        stored = [*config.given, *(line for each in config.kept for line in (each, ""))]
        brief = engines.Brief(self._plan.domains, self._plan.seed, stored, 0 if harness.spec.device.is_host else _LEAD)
        started = [self.enter_context(closing(each)) for each in engines.start(self._plan.engines, brief)]
        self._guided = next((each for each in started if each.is_guided), None)
        self._turns = deque(each for each in started for _ in range(_GUIDED_TURNS if each.is_guided else 1))
        self._serial, self._swept_shapes = 0, set[Shape]()
        self._steps, self._last_step = set[int](), 0  # while a function's new lines are being reached, sweeps wait
        self._owed: dict[int, list[int]] = {}  # to the guided engine: by serial, what has been reached so far

    @property
    def waits(self) -> bool:
        """Whether earlier offers must run before the next is made."""
        return self._serial >= len(self._first) and not self._turns[0].is_ready

    def draw(self, tally: Tally, seconds_left: float) -> list[Launch]:
        """The next offer and its variants. None, if it is too large or too costly just now."""
        serial, self._serial = self._serial, self._serial + 1
        if serial < len(self._first):
            return self._admit(casefile.from_line(self._first[serial]), serial, tally, seconds_left)
        if self._serial % _IMPORTED_EVERY == 0 and self.imported.cases:
            offer = self.imported.next_case()
            stretched = self.imported.is_stretch(offer)
            return [each._replace(stretched=stretched) for each in self._admit(offer, serial, tally, seconds_left)]
        engine = self._turns[0]
        self._turns.rotate(-1)
        offer = engine.next_case(self._harness.budget)
        if engine.is_guided:
            self._owed[serial] = []
        drawn = self._admit(offer, serial, tally, seconds_left)
        return [*drawn, *self._swept(drawn[0])] if drawn else []

    def configure(self, drawn: Launch, choices: Iterable[Choice], tally: Tally) -> Iterator[Launch]:
        """Under each algorithm that its survey gave. One changes nothing in its admission but the workspace."""
        offer, case = drawn.offer, drawn.case
        placed: dict[int | None, Call | None] = {case.algo.get("workspace"): case}
        for algo, kernels in choices:
            if (size := algo.get("workspace")) not in placed:
                placed[size] = self._place(offer.configured(algo), tally)
            if own := placed[size]:
                own = own.configured(algo)
                self.imported.charge(offer, drawn.seconds, in_share=drawn.in_share)
                yield drawn._replace(case=own, kernels=kernels, features=coverage.features(own, kernels))

    def without_algorithm(self, drawn: Launch, tally: Tally) -> list[Launch]:
        """For one whose settings lead to no configuration."""
        placed = self._place(offer := drawn.offer.configured(NO_ALGO), tally)
        return [drawn._replace(offer=offer, case=placed)] if placed else []

    def ran(self, serial: int, features: list[int]) -> None:
        if serial in self._owed:
            self._owed[serial] += features
        if not self._steps.issuperset(steps := [each for each in features if coverage.is_a_step(each)]):
            self._steps.update(steps)
            self._last_step = self._serial

    def settle(self, waiting: Iterable[Launch], tally: Tally) -> None:
        """Tells the guided engine what came of each offer of which nothing is still `waiting`.

        It earns nothing for a case that crashed or was not launched, and so does not draw more like it.
        """
        oldest = min((each.serial for each in waiting), default=self._serial)
        for serial in list(itertools.takewhile(lambda each: each < oldest, self._owed)):
            assert self._guided
            reached = list(dict.fromkeys(self._owed.pop(serial)))
            self._guided.credit(reached[:1] + [each for each in reached[1:] if each not in self.foreign])
        done = max(min(oldest, len(self._first)), self._had_their_turn)
        tally.first, self._had_their_turn = tally.first + done - self._had_their_turn, done

    def _admit(self, offer: Call, serial: int, tally: Tally, seconds_left: float) -> list[Launch]:
        is_given = bool(self._given) and casefile.to_line(offer) in self._given
        is_imported = self.imported.holds(offer)
        offer = offer if is_given or is_imported else self._harness.admission.spared(offer)
        if not (placed := self._place(offer, tally)):
            return []
        seconds = placed.repeats * self._harness.estimate(placed)
        has_time = seconds <= max(seconds_left, LIGHT)
        is_drawn = self._lottery.admits(placed, seconds) and has_time
        if is_drawn or (self.imported.has_time and has_time if is_imported else is_given):
            return [Launch(offer, placed, seconds, serial, in_share=is_drawn)]
        tally.put_off(offer)
        return []

    def _swept(self, drawn: Launch) -> Iterator[Launch]:
        """As many variants as there is time for. Those that cannot run were never asked for, and are not counted."""
        harness, most = self._harness, self._breadth.at(self._serial - self._last_step)
        domain = domain_of(self._plan.domains, drawn.case)
        if not most or not domain or drawn.seconds > self._breadth.first or not self._is_new(shape(drawn.case)):
            return
        for variants in sweep.sweeps(self._choose, drawn.offer, domain, misaligns=self._breadth.misaligns):
            taken = 0.0
            for offer in itertools.islice(variants, most):
                if not isinstance(placed := harness.place(offer, in_domain=True), Call):
                    break
                seconds = placed.repeats * harness.estimate(placed)
                if taken + seconds > (self._breadth.seconds if taken else self._breadth.first):
                    break
                taken += seconds
                self._lottery.passed_by(seconds)
                yield Launch(offer, placed, seconds, drawn.serial)

    def _is_new(self, sizes: Shape) -> bool:
        """Most of atheris's offers keep their parent's shape. To sweep each would crowd out other shapes."""
        if len(self._swept_shapes) >= _MOST_SWEPT:
            self._swept_shapes.clear()
        is_new = sizes not in self._swept_shapes
        self._swept_shapes.add(sizes)
        return is_new

    def _place(self, case: Call, tally: Tally) -> Call | None:
        placed = self._harness.place(case)
        if isinstance(placed, Verdict):
            tally.count(case, placed)
            return None
        return placed
