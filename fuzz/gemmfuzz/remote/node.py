"""The near end of a node: the same methods as its workers and its search have, each a call to its `Host`."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, cast

from gemmfuzz.campaign.messages import Search
from gemmfuzz.campaign.nodes import Rig
from gemmfuzz.campaign.searcher import Searcher
from gemmfuzz.remote.host import Answer, Message
from gemmharness.harness import Harness
from gemmharness.model import Budget, OutOfReach, Stopped
from gemmharness.pool.executor import Executor
from gemmharness.pool.workers import WorkerPool

TICK = 0.05


class RemoteNode(ABC):
    is_local = True

    def __init__(self, name: str, device: str, rig: Rig, budget: Budget) -> None:
        self.name, self.device = name, device
        self._rig, self._budget = rig, budget
        self._started = False

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _stop(self) -> None:
        """Ends its process at once, and with it the workers and the engines."""

    @abstractmethod
    def _exchange(self, message: Message) -> Answer:
        """Raises OutOfReach if the host is gone, and Stopped if the budget is spent while it waits."""

    def open(self) -> tuple[Harness, Search]:
        if not self._started:
            self._started = True
            try:
                self._start()
            except BaseException:
                self.close()
                raise
        executors = [cast(Executor, _Link(self, WorkerPool, at)) for at in range(len(self._rig.specs))]
        return self._rig.build(self._budget, executors), cast(Search, _Link(self, Searcher))

    def close(self) -> None:
        if self._started:
            self._started = False
            self._stop()

    def call(self, message: Message) -> Any:
        if not self._started:
            if message.method is WorkerPool.close:
                return None
            self._budget.check()
            raise OutOfReach(f"{self.name} is not running")
        try:
            result, faults = self._exchange(message)
        except (OutOfReach, Stopped):
            self.close()
            raise
        self._budget.faults += faults
        if isinstance(result, Exception):
            raise result
        return result


class _Link:
    """Stands for an object of the host's: each of its methods sends a message."""

    def __init__(self, node: RemoteNode, kind: type, target: int | None = None) -> None:
        self._node, self._kind, self._target = node, kind, target

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return lambda *arguments: self._node.call(Message(getattr(self._kind, name), arguments, self._target))

    def end(self) -> None:
        """The engines end with the host's process."""
