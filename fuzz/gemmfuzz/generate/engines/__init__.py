"""The engines, each in a process of its own: atheris never returns, and Hypothesis then draws while cases run."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import NamedTuple

from gemmharness.model import Budget, Call, CannotTest, Domains, HarnessError
from gemmharness.process.child import Child, Died

NAMES = ("hypothesis", "atheris")
NO_ATHERIS = "atheris is not installed (`pip install atheris` works on x86-64 with CPython 3.11 to 3.14)"


class Brief(NamedTuple):
    """What an engine's process is told."""

    domains: Domains
    seed: int
    corpus: Sequence[str]  # case lines, to offer first; at each empty one, the engine offers a case of its own


def select(choice: str) -> tuple[str, ...]:
    """The engines that `--engine` stands for on this machine."""
    if choice == "hypothesis" or find_spec("atheris"):
        return NAMES if choice == "both" else (choice,)
    if choice == "atheris":
        raise CannotTest(f"{NO_ATHERIS}; use --engine hypothesis")
    return ("hypothesis",)


def start(names: tuple[str, ...], brief: Brief, copies: int) -> Iterator["Engine"]:
    """The last engine offers the corpus: atheris if it runs, since it builds on those cases.

    It waits to be told what each case reaches. Where that takes a probe, its `copies` think in one another's waits.
    """
    for name in names:
        count = copies if name == "atheris" else 1
        for number in range(count):
            corpus = brief.corpus[number::count] if name == names[-1] else ()
            yield Engine(name, Brief(brief.domains, brief.seed + (number << 24), corpus))


class Engine:
    def __init__(self, name: str, brief: Brief) -> None:
        self._name = name
        self.is_guided = name == "atheris"
        self._child = Child(f"{__name__}.{name}_process")
        self._child.send(brief)

    def next_case(self, budget: Budget) -> Call:
        while not self._child.ready(0.05):
            budget.check()
        try:
            case: Call = self._child.receive()
        except Died:
            raise HarnessError(f"the {self._name} engine stopped: {self._child.last_output()}") from None
        return case

    def credit(self, features: list[int]) -> None:
        """Answers `next_case` with the features that the case reaches."""
        if self.is_guided:
            self._child.forget_output()
            self._child.send(features)

    def close(self) -> None:
        self._child.close()
