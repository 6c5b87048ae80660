"""Finding the Triton autotuners that a function reaches, and holding each to one configuration."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from gemmharness.model import Refused
from gemmharness.user.lines import is_a_library

_MOST_OBJECTS = 20_000  # to look through


def _tuner_class() -> Any:
    return getattr(sys.modules.get("triton.runtime.autotuner"), "Autotuner", None)


def autotuner(kernel: object) -> Any:
    """The one that a Triton kernel is, or has under its other decorators."""
    kind = _tuner_class()
    while kind and not isinstance(kernel, kind) and str(type(kernel).__module__).startswith("triton."):
        kernel = getattr(kernel, "fn", None)
    return kernel if kind and isinstance(kernel, kind) else None


def name_of(tuner: Any) -> str:
    while hasattr(tuner, "fn"):
        tuner = tuner.fn
    return str(tuner.__name__)


def reached(function: Callable[..., Any]) -> dict[str, Any]:
    """By their kernels' names: those that the function names, itself or through other code of the user's."""
    found: dict[str, Any] = {}
    seen: dict[int, object] = {}  # which keeps each alive, and so its id its own
    waiting: list[object] = [function] if _tuner_class() else []
    while waiting and len(seen) < _MOST_OBJECTS:
        if id(thing := waiting.pop()) not in seen:
            seen[id(thing)] = thing
            if tuner := autotuner(thing):
                found.setdefault(name_of(tuner), tuner)
            else:
                waiting += _leads(thing, is_user=thing is function)
    return dict(sorted(found.items()))


def _leads(thing: object, *, is_user: bool) -> Iterator[object]:
    if isinstance(thing, dict | list | tuple):
        yield from filter(_may_launch, thing.values() if isinstance(thing, dict) else thing)
    elif isinstance(thing, MethodType | staticmethod | classmethod):
        yield from (thing.__func__, getattr(thing, "__self__", None))
    elif isinstance(thing, partial):
        yield from (thing.func, thing.args, thing.keywords)
    elif isinstance(thing, FunctionType):
        for cell in thing.__closure__ or ():  # where a decorator keeps what it wraps
            with suppress(ValueError):
                yield cell.cell_contents
        yield from (thing.__defaults__, thing.__kwdefaults__)
        if is_user or not is_a_library(thing.__globals__.get("__name__")):
            yield from _named(thing.__globals__, set(_names(thing.__code__)))
    elif not isinstance(thing, ModuleType):
        kind = thing if isinstance(thing, type) else type(thing)
        yield from (vars(each).copy() for each in kind.__mro__ if not is_a_library(each.__module__))
        attributes = getattr(thing, "__dict__", {}) if thing is not kind else {}
        yield attributes.get("__wrapped__") if is_a_library(kind.__module__) else attributes


def _may_launch(thing: object) -> bool:
    return callable(thing) or bool(autotuner(thing))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        yield from _names(inner) if isinstance(inner, CodeType) else ()


def _named(scope: Mapping[str, Any], names: set[str]) -> Iterator[object]:
    """What the names stand for there, and in the user's modules that they lead to."""
    scopes, modules = [scope], set()
    while scopes:
        for value in [value for name, value in scopes.pop().items() if name in names]:
            if not isinstance(value, ModuleType):
                yield value
            elif value not in modules and not is_a_library(value.__name__):
                modules.add(value)
                scopes.append(vars(value))


@contextmanager
def pinned(choices: Mapping[Any, Any], unheld: set[str]) -> Iterator[None]:
    """No autotuner times anything meanwhile. One with no choice takes its first, and its name joins `unheld`."""
    if not (kind := _tuner_class()):
        yield
        return
    original = kind.run

    def run(tuner: Any, *arguments: object, **named: object) -> Any:
        every = suited = tuner.configs
        if tuner.early_config_prune and len(every) > 1:
            suited = list(tuner.early_config_prune(every, dict(zip(tuner.arg_names, arguments, strict=False)), **named))
        if (choice := choices.get(tuner)) is None:
            unheld.update([name_of(tuner)] if len(every) > 1 else [])
        elif choice in suited:
            suited = [choice]
        else:  # a pruner may return adjusted copies
            suited = [each for each in suited if each.kwargs == choice.kwargs and each not in every]
        if not suited:
            raise Refused("early_config_prune rules the configuration out")
        tuner.configs = suited[:1]
        try:
            return original(tuner, *arguments, **named)
        finally:
            tuner.configs = every

    kind.run = run
    try:
        yield
    finally:
        kind.run = original
