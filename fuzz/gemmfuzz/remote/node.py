"""The near end of a node: the same methods as its workers and its search have, each a call to its `Host`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from gemmfuzz.campaign.messages import Reach, Search, SearchConfig, StepRequest, StepResult
from gemmfuzz.campaign.plan import Plan
from gemmfuzz.remote.host import Answer
from gemmharness.harness import Harness, Options
from gemmharness.model import Budget, Call, OutOfReach, Stopped
from gemmharness.pool.executor import Bounds
from gemmharness.targets import Spec

T = TypeVar("T")

TICK = 0.05


class RemoteNode(ABC):
    may_return = False  # whether it is worth waiting for as long as other nodes work

    def __init__(self, name: str, device: str, spec: Spec, options: Options, budget: Budget) -> None:
        self.name, self.device = name, device
        self._spec, self._options, self._budget = spec, options, budget
        self._started = False

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _stop(self) -> None:
        """Ends its process at once, and with it the workers and the engines."""

    @abstractmethod
    def _exchange(self, method: str, arguments: tuple[object, ...]) -> Answer:
        """Raises OutOfReach if the host is gone, and Stopped if the budget is spent while it waits."""

    def open(self) -> tuple[Harness, Search]:
        if not self._started:
            self._started = True
            try:
                self._start()
            except BaseException:
                self.close()
                raise
        link = _Link(self.call)
        return Harness(self._spec, self._options, self._budget, link), link

    def close(self) -> None:
        if self._started:
            self._started = False
            self._stop()

    def call(self, method: str, *arguments: object) -> Any:
        if not self._started:
            if method == "close":
                return None
            self._budget.check()
            raise OutOfReach(f"{self.name} is not running")
        try:
            result, faults = self._exchange(method, arguments)
        except (OutOfReach, Stopped):
            self.close()
            raise
        self._budget.faults += faults
        if isinstance(result, Exception):
            raise result
        return result


class _Link:
    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call

    def describe(self) -> Any:
        return self._call("describe")

    def is_fresh(self) -> bool:
        return bool(self._call("is_fresh"))

    def renew(self, bounds: Bounds) -> None:
        self._call("renew", bounds)

    def ask(self, message: str, case: Call, arguments: tuple[object, ...], seconds: float, bounds: Bounds) -> Any:
        return self._call("ask", message, case, arguments, seconds, bounds)

    def beside(self, function: Callable[..., T], *arguments: object) -> T:
        result: T = self._call("beside", function, *arguments)
        return result

    def close(self) -> None:
        self._call("close")

    def recall(self, lines: Sequence[str], plan: Plan, memory: int) -> list[Reach]:
        return list(self._call("recall", lines, plan, memory))

    def begin(self, config: SearchConfig) -> None:
        self._call("begin", config)

    def step(self, request: StepRequest) -> StepResult:
        report: StepResult = self._call("step", request)
        return report

    def end(self) -> None:
        """The engines end with the host's process."""
