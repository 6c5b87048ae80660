"""The far end of a node: its workers, which triage may borrow, and the search that uses them."""

import sys
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from gemmfuzz.campaign.searcher import Searcher
from gemmfuzz.repro.programs import Program
from gemmharness.harness import Harness, Options
from gemmharness.model import BadInput, Budget, CannotTest, Description, HarnessError
from gemmharness.pool.workers import WorkerPool
from gemmharness.targets import Spec


class Answer(NamedTuple):
    result: Any  # or the exception
    faults: int  # that the search has caused since the last answer


class Host:
    def __init__(self, spec: Spec, options: Options, copy: str = "") -> None:
        """`copy` is where this machine holds the target's file, if not at the campaign's path."""
        self._named, self._options = spec, options
        self._spec = spec._replace(argument=copy) if copy else spec
        self._budget = Budget(max_faults=sys.maxsize)  # the campaign keeps the limits
        self._pool = WorkerPool(self._spec, self._budget, options.guard)

    @cached_property
    def _searcher(self) -> Searcher:
        return Searcher(Harness(self._spec, self._options, self._budget, self._pool))

    def answer(self, method: str, arguments: tuple[Any, ...]) -> Answer:
        try:
            function = getattr(self._pool if hasattr(WorkerPool, method) else self._searcher, method)
            result = function(*map(self._here, arguments))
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
