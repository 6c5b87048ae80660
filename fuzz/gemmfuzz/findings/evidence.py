"""What was seen of a bug, and the runs that its cause rests on."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import msgspec
from msgspec import Struct, structs

from gemmharness.model import MAX_REPEATS, Call, Observation, Site
from gemmharness.operators import casefile

Dense = Literal["fails", "passes", "not run"]
_MISSED = 0.01  # the chance that a failing case passes all its repeats, if its rate is half of what was measured
_ALWAYS_WRITTEN = ("reason", "kernels", "observation", "dense", "plain", "steps")


class Rate(Struct, frozen=True):
    failures: int
    runs: int

    def __str__(self) -> str:
        return f"{self.failures:,} of {self.runs:,} runs failed"

    @property
    def recurs(self) -> bool:
        """One failure more could be what the first left behind."""
        return self.failures > 1

    @property
    def repeats(self) -> int:
        if self.failures == self.runs:
            return 1
        return min(math.ceil(math.log(_MISSED) / math.log1p(-self.failures / self.runs / 2)), MAX_REPEATS)


class Spread(Struct, frozen=True):
    """How far a bug reaches among the algorithms for its case."""

    affected: int
    tried: int
    offered: int  # the recommended ones, and the case's own
    recommended: bool  # whether the library itself would offer the case's own
    default: bool | None = None  # whether its first choice is affected, if that was tried

    def __str__(self) -> str:
        untried = f" ({self.offered - self.tried:,} more were not)" if self.offered > self.tried else ""
        standing = "the library's heuristic recommends it" if self.recommended else "accepted, but not recommended"
        default = "" if self.default is None else f", {'including' if self.default else 'but not'} the default"
        return f"{standing}; {self.affected:,} of the {self.tried:,} tried are affected{untried}{default}"


class Contiguous(Struct, frozen=True):
    """What came of looking for the bug in tensors with no padding."""

    case: Call | None = None  # the smallest that was found to show it
    kind: str = ""  # of its failure
    passed: int = 0  # calls
    why_not: str = ""  # the others were not run


@dataclass(frozen=True)
class Evidence:
    reason: str = ""
    kernels: tuple[str, ...] = ()
    observation: Observation = field(default_factory=Observation)
    dense: Dense = "not run"  # in plain allocations
    plain: tuple[str, ...] = ()  # the parameters whose simplest value it needs
    steps: int = 0  # of shrinking
    rate: Rate | None = None  # of a failure that does not show in every run
    algorithms: Spread | None = None
    workspace_limit: int | None = None  # under which the library recommends its configuration
    folder: str = ""  # from which a user's file is imported
    site: Site | None = None  # of the bad access
    contiguous: Contiguous = field(default_factory=Contiguous)
    history: Literal["", "fixed", "regression"] = ""  # since it was made or marked: seen to pass, and to fail again

    def as_builtins(self) -> dict[str, Any]:
        case = self.contiguous.case
        data: dict[str, Any] = msgspec.to_builtins(
            replace(self, contiguous=structs.replace(self.contiguous, case=None))
        )
        data["contiguous"]["case"] = case and casefile.to_json(case)
        return data

    def to_json(self) -> dict[str, Any]:
        data = _strict(self.as_builtins())
        for part in ("observation", "contiguous", "site"):
            data[part] = {key: value for key, value in (data[part] or {}).items() if value}
        written = {*_ALWAYS_WRITTEN, *(["workspace_limit"] if self.workspace_limit == 0 else [])}  # 0 is a limit too
        return {key: value for key, value in data.items() if value or key in written}


@dataclass(frozen=True)
class Experiment:
    shows: str
    case: Call
    verdict: str


def _strict(value: Any) -> Any:
    """JSON has no NaN, no infinity and no tuples."""
    if isinstance(value, dict):
        return {key: _strict(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [_strict(each) for each in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
