"""The far end of a node: its workers, which triage may borrow, and the search that uses them."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from gemmfuzz.campaign.nodes import Rig
from gemmfuzz.campaign.searcher import Searcher
from gemmfuzz.repro.programs import Program
from gemmharness.model import BadInput, Budget, CannotTest, Description, HarnessError
from gemmharness.pool.workers import WorkerPool
from gemmharness.targets import Spec


class Answer(NamedTuple):
    result: Any  # or the exception
    faults: int  # that the search has caused since the last answer


class Message(NamedTuple):
    """A call of a method of `Searcher`, or of the `WorkerPool` of one of the rig's targets."""

    method: Callable[..., Any]
    arguments: tuple[Any, ...]
    target: int | None = None


class Host:
    def __init__(self, rig: Rig, copy: str = "") -> None:
        """`copy` is where this machine holds the target's file, if not at the campaign's path."""
        self._named = rig.specs[0]
        self._spec = replace(self._named, argument=copy) if copy else self._named
        self._rig = replace(rig, specs=(self._spec, *rig.specs[1:]))
        self._budget = Budget(max_faults=sys.maxsize)  # the campaign keeps the limits
        self._pools = [WorkerPool(spec, self._budget, rig.options.timeout) for spec in self._rig.specs]

    @cached_property
    def _searcher(self) -> Searcher:
        return Searcher(self._rig.build(self._budget, self._pools))

    def answer(self, message: Message) -> Answer:
        try:
            receiver = self._searcher if message.target is None else self._pools[message.target]
            result = message.method(receiver, *map(self._here, message.arguments))
        except (BadInput, CannotTest, HarnessError) as error:
            result = error
        except OSError as error:
            result = CannotTest(str(error))
        except Exception as error:
            result = HarnessError(f"{type(error).__name__}: {error}".splitlines()[0])
        if isinstance(result, Description):
            result = replace(result, versions=_moved(result.versions, self._spec, self._named))
        faults, self._budget.faults = self._budget.faults, 0
        return Answer(result, faults)

    def _here(self, argument: Any) -> Any:
        """A reproducer must load this machine's copy."""
        if not isinstance(argument, Program) or self._spec == self._named:
            return argument
        versions = _moved(argument.finding.versions, self._named, self._spec)
        return argument._replace(finding=replace(argument.finding, target=self._spec, versions=versions))


def _moved(versions: dict[str, str], source: Spec, to: Spec) -> dict[str, str]:
    return {key: to.argument if value and value == source.argument else value for key, value in versions.items()}
