"""What a worker can be asked, each with the type of its answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from gemmharness.model.algo import Algo, Method
from gemmharness.model.call import Call
from gemmharness.model.measurement import Measurement
from gemmharness.model.observation import Trace
from gemmharness.model.verdict import Verdict

Answer = TypeVar("Answer")
Choice = tuple[Algo, tuple[str, ...]]  # a configuration, and the kernels that it launches

RETRIES, RETRY_SECONDS = 200, 5  # for what failed in a batch
SEEN_ONCE = Verdict("flaky", "it failed in a batch, and never again")


@dataclass(frozen=True)
class Request(Generic[Answer]):
    """About one placed case."""

    case: Call


@dataclass(frozen=True)
class Run(Request[Verdict]):
    allowance: int  # the memory for its guards


@dataclass(frozen=True)
class Measure(Request[Measurement]):
    """Runs it on real-valued data, once for each of its repeats."""

    allowance: int


@dataclass(frozen=True)
class Vet(Request[str]):
    """Why no twin can judge a declared function, if this ordinary case shows that."""

    allowance: int


class Probe(Request[tuple[str, ...]]):
    """The kernels that it would launch."""


@dataclass(frozen=True)
class ListAlgorithms(Request[list[Choice]]):
    """Those of `Target.algorithms`, each with its kernels."""

    exactly: bool


class Recommends(Request[int | None]):
    """See `Target.recommends`."""


class SizeWorkspace(Request[int]):
    """The bytes that a user's function asks for."""


@dataclass(frozen=True)
class LastTraces(Request[list[Trace]]):
    """Of the last call of a user's function with it, and with each of the `others`."""

    others: Sequence[Call]


class Item(NamedTuple):
    case: Call
    allowance: int
    expected_to_fail: bool = False  # so that a failure needs no description


class Closed(NamedTuple):
    """The methods that are wanted only in configurations that the library recommends."""

    methods: frozenset[Method] = frozenset()
    every: bool = False

    def covers(self, algo: Algo) -> bool:
        return "id" in algo and (self.every or algo.method in self.methods)


ALL_OPEN = Closed()


@dataclass(frozen=True)
class Survey:
    """Its answer is, for each placed case, the choices to run it with. It has none if its settings lead to none."""

    cases: Sequence[Call]
    exactly: bool = False  # each only as it stands, if the target accepts it
    closed: Closed = ALL_OPEN


@dataclass(frozen=True)
class RunBatch:
    """Its answer is a verdict for each, or None for those that the worker did not live to judge."""

    items: Sequence[Item]
    then: Survey | None = None  # which is answered next, without waiting to be asked
    in_order: bool = False  # one at a time, until one does not pass


class Describe:
    """Its answer is a Description."""
