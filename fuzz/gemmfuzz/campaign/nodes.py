"""A place where a campaign works: a harness, and the search that uses it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from gemmfuzz.campaign.messages import Search
from gemmfuzz.campaign.searcher import Searcher
from gemmharness.harness import Harness, Options
from gemmharness.model import Budget
from gemmharness.pool.executor import Executor
from gemmharness.targets import Spec


@dataclass(frozen=True)
class Rig:
    """How to set up the harness of a campaign, in any process."""

    specs: tuple[Spec, ...]
    options: Options

    def build(self, budget: Budget, executors: Sequence[Executor] = ()) -> Harness:
        """With an executor for each target, or else workers of its own."""
        return Harness(self.specs[0], self.options, budget, *executors)


class Node(Protocol):
    name: str
    device: str  # nodes that name the same one share its memory
    is_local: bool  # or else it is on a cluster, and worth waiting for as long as other nodes work

    def open(self) -> tuple[Harness, Search]:
        """Waits until it is ready. Any call on either may raise OutOfReach, after which it may be opened again."""


class Here:
    """The only node of a campaign, in the campaign's own process."""

    name = device = "here"
    is_local = True

    def __init__(self, harness: Harness) -> None:
        self._harness = harness

    def open(self) -> tuple[Harness, Search]:
        return self._harness, Searcher(self._harness)


@dataclass(eq=False)
class OpenNode:
    """An open node."""

    number: int  # among the campaign's nodes
    harness: Harness
    search: Search
    memory: int
    sharing: int  # the shares of its device's memory: one for each node, and perhaps one for triage
    steps: int = 0
    parked: int = 0
    unheard: list[int] = field(default_factory=list)  # features that the others have reached

    @property
    def search_memory(self) -> int:
        return min(self.memory, self.harness.search_memory)

    @property
    def whole_memory(self) -> int:
        """What it may take while the others on its device are idle."""
        return self.memory * self.sharing - (self.sharing - 1) * self.harness.spec.device.worker_memory

    @property
    def model(self) -> str:
        return self.harness.description.versions.get("device", "")
