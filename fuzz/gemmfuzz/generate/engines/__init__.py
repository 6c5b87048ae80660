"""The engines, each in a process of its own: atheris never returns, and Hypothesis then draws while cases run."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import NamedTuple

from gemmharness.model import Budget, Call, CannotTest, Domains, HarnessError
from gemmharness.process.child import Child, Died

NAMES = ("hypothesis", "atheris")
_MOST_LEAD = 256
NO_ATHERIS = "atheris is not installed (`pip install atheris` works on x86-64 with CPython 3.11 to 3.14)"


class Brief(NamedTuple):
    """What an engine's process is told."""

    domains: Domains
    seed: int
    corpus: Sequence[str]  # case lines, to offer first; at each empty one, the engine offers a case of its own
    least_lead: int = 0

    def lead(self, offers: int) -> int:
        """How many of its offers atheris may not have heard about when it makes the next. It learns most at first."""
        return min(max(offers // 16, self.least_lead), _MOST_LEAD)


def select(choice: str) -> tuple[str, ...]:
    """The engines that `--engine` stands for on this machine."""
    if choice == "hypothesis" or find_spec("atheris"):
        return NAMES if choice == "both" else (choice,)
    if choice == "atheris":
        raise CannotTest(f"{NO_ATHERIS}; use --engine hypothesis")
    return ("hypothesis",)


def start(names: tuple[str, ...], brief: Brief) -> Iterator["Engine"]:
    """The last engine offers the corpus: atheris if it runs, since it builds on those cases."""
    return (Engine(name, brief if name == names[-1] else brief._replace(corpus=())) for name in names)


class Engine:
    def __init__(self, name: str, brief: Brief) -> None:
        self._name, self._lead = name, brief.lead
        self.is_guided = name == "atheris"
        self._child = Child(f"{__name__}.{name}_process")
        self._child.send(brief)
        self._offers = self._credits = 0

    @property
    def is_ready(self) -> bool:
        """Whether it will make its next offer without more credit."""
        return not self.is_guided or self._offers - self._credits <= self._lead(self._offers)

    def next_case(self, budget: Budget) -> Call:
        while not self._child.ready(0.05):
            budget.check()
        try:
            case: Call = self._child.receive()
        except Died:
            raise HarnessError(f"the {self._name} engine stopped: {self._child.last_output()}") from None
        self._offers += 1
        return case

    def credit(self, features: list[int]) -> None:
        """Answers the oldest offer that has had no answer with the features that it reached."""
        if self.is_guided:
            self._credits += 1
            self._child.forget_output()
            self._child.send(features)

    def close(self) -> None:
        self._child.close()
