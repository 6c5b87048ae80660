"""A kernel's tuning configurations as a case's `algo`, and holding Triton's autotuners to one of them."""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from types import CodeType, FunctionType
from typing import Any

from gemmharness.algo import Algo
from gemmharness.errors import BadInput, Refused, shown

MAX_CONFIGS = 10_000
VARIANT = "variant"  # numbers the configurations that differ only in values that are no whole numbers


class Configs:
    def __init__(self, declared: object) -> None:
        self.tuner = autotuner(declared)
        self._given: dict[Algo, Any] = {}
        for each in self.tuner.configs if self.tuner else _listed(declared):
            settings = each.all_kwargs() if self.tuner else each
            if "workspace" in settings or (not self.tuner and not all(map(_is_count, settings.values()))):
                raise BadInput(
                    f"the configuration {shown(settings)} must hold only whole numbers from 0 and booleans, "
                    "and no workspace; use an index for anything else"
                )
            numbers = {name: int(value) for name, value in settings.items() if _is_count(value)}
            variants = (Algo(numbers | ({VARIANT: number} if number else {})) for number in itertools.count())
            self._given[next(x for x in variants if not self.tuner or x not in self._given)] = each
        self.algos = tuple(sorted(self._given, key=lambda algo: (len(algo), sum(algo.values()))))

    def settings(self, algo: Algo) -> dict[str, Any]:
        """As the author wrote them."""
        given = self._given[algo.without("workspace")]
        return dict(given.all_kwargs() if self.tuner else given)

    def choice(self, algo: Algo) -> dict[Any, Any]:
        """For `pinned`."""
        return {self.tuner: self._given[algo.without("workspace")]} if self.tuner else {}


def _is_count(value: object) -> bool:
    return isinstance(value, int) and value >= 0


def _listed(declared: object) -> list[Any]:
    if isinstance(declared, Mapping):
        names, values = list(declared), (x if isinstance(x, Iterable) else [x] for x in declared.values())
        product = itertools.product(*(itertools.islice(each, MAX_CONFIGS + 1) for each in values))
        declared = (dict(zip(names, each, strict=True)) for each in product)
    listed = list(itertools.islice(declared, MAX_CONFIGS + 1)) if isinstance(declared, Iterable) else []
    if not listed or not all(isinstance(each, Mapping) and each for each in listed):
        raise BadInput("config must be a list of dicts, a dict of lists, or a Triton autotuner, and not empty")
    if len(listed) > MAX_CONFIGS:
        raise BadInput(f"config has more than {MAX_CONFIGS:,} configurations")
    return listed


def _tuner_class() -> Any:
    return getattr(sys.modules.get("triton.runtime.autotuner"), "Autotuner", None)


def autotuner(kernel: object) -> Any:
    """The one that a Triton kernel is, or has under its other decorators."""
    kind = _tuner_class()
    while kind and not isinstance(kernel, kind) and type(kernel).__module__.startswith("triton."):
        kernel = getattr(kernel, "fn", None)
    return kernel if kind and isinstance(kernel, kind) else None


def named_tuners(function: Callable[..., Any]) -> dict[str, Any]:
    """The autotuners that a function names, itself or through the other functions of its module."""
    scope: dict[str, Any] = getattr(function, "__globals__", {})
    found: dict[str, Any] = {}
    seen, waiting = set(), [getattr(function, "__code__", None)]
    while waiting:
        if isinstance(code := waiting.pop(), CodeType) and code not in seen:
            seen.add(code)
            named = {name: scope[name] for name in code.co_names if name in scope}
            found |= {name: tuner for name, value in named.items() if (tuner := autotuner(value))}
            waiting += (x.__code__ for x in named.values() if isinstance(x, FunctionType) and x.__globals__ is scope)
            waiting += code.co_consts
    return found


@contextmanager
def pinned(choices: Mapping[Any, Any]) -> Iterator[None]:
    """No autotuner times anything meanwhile. One with no choice made for it takes its first configuration."""
    if not (kind := _tuner_class()):
        yield
        return
    original = kind.run

    def run(tuner: Any, *arguments: object, **named: object) -> Any:
        every = suited = tuner.configs
        if tuner.early_config_prune and len(every) > 1:
            suited = list(tuner.early_config_prune(every, dict(zip(tuner.arg_names, arguments, strict=False)), **named))
        if not suited or choices.get(tuner, suited[0]) not in suited:
            raise Refused("early_config_prune rules the configuration out")
        tuner.configs = [choices.get(tuner, suited[0])]
        try:
            return original(tuner, *arguments, **named)
        finally:
            tuner.configs = every

    kind.run = run
    try:
        yield
    finally:
        kind.run = original
