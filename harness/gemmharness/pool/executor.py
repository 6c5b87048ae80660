"""What a harness needs of its workers, which may be on another machine."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

from gemmharness.model import Call, Description, Verdict
from gemmharness.model.requests import Answer, Choice, Request, RunBatch, Survey
from gemmharness.model.stopwatch import Seconds

T = TypeVar("T")


class Bounds(NamedTuple):
    spares: int  # the most workers that may wait warm
    memory: float  # by which the one in use may grow on the host


class Executor(Protocol):
    def describe(self) -> Description: ...

    def is_fresh(self) -> bool:
        """Whether the next case will be its worker's first."""

    def renew(self, bounds: Bounds) -> None:
        """Makes that so."""

    def ask(self, request: Request[Answer], seconds: float, bounds: Bounds) -> Answer | Verdict:
        """The worker's answer, or a verdict that says why there is none."""

    def submit(self, batch: RunBatch, bounds: Bounds) -> None:
        """Starts a batch. Nothing else may be asked until it is collected."""

    def collect(self, cases: Sequence[Call], seconds: Sequence[float], bounds: Bounds) -> list[Verdict | None]:
        """The first case that costs the worker ends the batch, and those not judged by then get None."""

    def survey(self, request: Survey, bounds: Bounds) -> list[list[Choice]] | Verdict:
        """Its answer, or a verdict that says why there is none."""

    def spent(self) -> Seconds:
        """What its workers have been doing since the last time."""

    def beside(self, function: Callable[..., T], *arguments: object) -> T:
        """Calls a function on the workers' machine, with a budget as its last argument."""

    def close(self) -> None:
        """Ends them all. The next request starts another."""
