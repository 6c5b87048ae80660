"""A kernel's tuning configurations as a case's `algo`."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gemmharness.model import Algo, BadInput, shown

MAX_CONFIGS = 10_000
VARIANT = "variant"  # numbers an autotuner's configurations that differ only in values that are no whole numbers


class Configs:
    def __init__(self, declared: object = None, tuners: Mapping[str, Any] | None = None) -> None:
        """Either those that are listed, or those of some autotuners, by their kernels' names.

        Several autotuners step through theirs together, and each setting is then named after its kernel.
        """
        self._settings: dict[Algo, Mapping[str, Any]] = {}
        self._choices: dict[Algo, dict[Any, Any]] = {}
        if tuners:
            self._of_tuners(tuners)
        else:
            self._settings = {Algo(_numbers(each)): each for each in _listed(declared)}
        self.algos = tuple(sorted(self._settings, key=lambda algo: (len(algo), sum(algo.values()))))

    def settings(self, algo: Algo) -> dict[str, Any]:
        """As the user wrote them."""
        return dict(self._settings[algo.without("workspace")])

    def choices(self, algo: Algo) -> dict[Any, Any]:
        """Each autotuner's configuration."""
        return self._choices.get(algo.without("workspace"), {})

    def _of_tuners(self, tuners: Mapping[str, Any]) -> None:
        numbered = {name: _numbered(tuner) for name, tuner in tuners.items()}
        for turn in range(max(map(len, numbered.values()))):
            picked = {name: each[turn % len(each)] for name, each in numbered.items()}
            settings = (
                (_prefix(name, tuners) + key, value)
                for name, (numbers, _) in picked.items()
                for key, value in numbers.items()
            )
            algo, (_, first) = Algo(dict(settings)), next(iter(picked.values()))
            self._settings[algo] = first.all_kwargs()
            self._choices[algo] = {tuners[name]: config for name, (_, config) in picked.items()}


def by_tuner(algo: Algo, tuners: Sequence[str]) -> dict[str, dict[str, int]]:
    prefixes = {name: _prefix(name, tuners) for name in tuners}
    settings = algo.without("workspace").items()
    return {
        name: {key.removeprefix(x): value for key, value in settings if key.startswith(x)}
        for name, x in prefixes.items()
    }


def _prefix(name: str, tuners: Sequence[str] | Mapping[str, Any]) -> str:
    return f"{name}." if len(tuners) > 1 else ""


def _numbered(tuner: Any) -> list[tuple[Algo, Any]]:
    found: dict[Algo, Any] = {}
    for config in tuner.configs:
        numbers = _numbers(config.all_kwargs())
        variants = (Algo(numbers | ({VARIANT: number} if number else {})) for number in itertools.count())
        found[next(each for each in variants if each not in found)] = config
    return list(found.items())


def _numbers(settings: Mapping[str, Any]) -> dict[str, int]:
    if "workspace" in settings:
        raise BadInput(f"the configuration {shown(settings)} has a workspace; give that setting another name")
    return {name: int(value) for name, value in settings.items() if _is_count(value)}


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
    for each in (each for each in listed if not all(map(_is_count, each.values()))):
        raise BadInput(
            f"the configuration {shown(each)} must hold only whole numbers from 0 and booleans; "
            "use an index for anything else"
        )
    return listed
