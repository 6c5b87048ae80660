"""The harnesses that a test run keeps warm."""

import inspect
import os
import sys
from functools import lru_cache

from gemmfuzz.testing import Target
from gemmharness.harness import Harness, Options, find_target
from gemmharness.model import BadInput, Budget, shown
from gemmharness.targets import Spec
from gemmharness.user import loading
from gemmharness.user.declaration import ATTRIBUTE
from gemmharness.user.spec import UserSpec

_KEPT = 2  # each may hold half of what was free on its GPU
_open: dict[tuple[Spec, int | None], Harness] = {}  # the last used comes last
_parse = lru_cache(find_target)


def harness_for(target: Target, memory: int | None = None) -> Harness:
    if loading.importing:
        raise BadInput('a worker imports the file of its target, so call gemmfuzz under `if __name__ == "__main__":`')
    key = (spec := _spec(target), memory)
    if not (harness := _open.pop(key, None)):
        while len(_open) >= _KEPT:
            _open.pop(next(iter(_open))).close()
        unbounded = Budget(max_faults=sys.maxsize)  # `checking` bounds the faults of each test
        harness = Harness(spec, Options(memory=memory), unbounded)
    _open[key] = harness
    return harness


def _spec(target: Target) -> Spec:
    if isinstance(target, str | os.PathLike):
        return _parse(os.fspath(target))
    if not (declared := getattr(target, ATTRIBUTE, None)):
        raise BadInput(f"{shown(target)} is no target: mark it with @gemmfuzz.target")
    module = inspect.getmodule(target)
    scope = getattr(target, "__globals__", None) or vars(module or object)
    name = next((name for name, value in scope.items() if value is target), None)
    if not name or not str(path := scope.get("__file__")).endswith(".py"):
        raise BadInput("a worker imports its target, so that must be defined at the top level of a .py file")
    return UserSpec("python", os.path.abspath(str(path)), name, declared.interface.device)
