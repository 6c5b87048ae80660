"""A finding: one confirmed bug, as it is stored."""

import hashlib
import math
import re
from dataclasses import asdict, dataclass
from typing import Any, TypeVar

from gemmfuzz.algorithms import Spread
from gemmfuzz.failure import Failure
from gemmfuzz.rate import Rate
from gemmharness import casefile
from gemmharness.case import Case
from gemmharness.errors import BadInput, shown, unknown
from gemmharness.targets import KINDS, Spec
from gemmharness.verdict import FAILURES

Record = TypeVar("Record", Rate, Spread)

_ID = re.compile(r"[A-Za-z0-9][\w.+-]{0,99}", re.ASCII)
_PLAIN_KEYS = {"id": str, "title": str, "kind": str, "cause": str, "shrunk": bool, "entry_point": str}
_OTHER_KEYS = {"target": str, "signatures": list, "evidence": dict, "versions": dict}


@dataclass(frozen=True, kw_only=True)
class Finding:
    id: str
    title: str
    kind: str
    cause: str
    target: Spec
    entry_point: str
    case: Case
    control: Case | None
    original: Case
    shrunk: bool
    signatures: tuple[str, ...]
    evidence: dict[str, Any]  # reason, kernels, observation, dense, steps, rate and algorithms
    versions: dict[str, str]

    @property
    def kernels(self) -> tuple[str, ...]:
        kernels = self.evidence.get("kernels")
        return tuple(map(str, kernels)) if isinstance(kernels, list) else ()

    @property
    def rate(self) -> Rate | None:
        """For a failure that does not show in every run."""
        return _record(Rate, self.evidence.get("rate"))

    @property
    def spread(self) -> Spread | None:
        """For a target with several algorithms."""
        return _record(Spread, self.evidence.get("algorithms"))

    def to_json(self) -> dict[str, Any]:
        return {
            "format": casefile.FORMAT,
            **{key: getattr(self, key) for key in _PLAIN_KEYS},
            "target": str(self.target),
            "case": casefile.to_json(self.case),
            "control": self.control and casefile.to_json(self.control),
            "original": casefile.to_json(self.original),
            "signatures": list(self.signatures),
            "evidence": self.evidence,
            "versions": self.versions,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Finding":
        """Keys that it does not know are passed over."""
        casefile.check_format(data)
        for key, kind in (_PLAIN_KEYS | _OTHER_KEYS).items():
            if not isinstance(data.get(key), kind):
                raise BadInput(f"a finding needs {key!r} as {kind.__name__}, not {shown(data.get(key))}")
        name, _, argument = data["target"].partition(":")
        if name not in KINDS:
            raise unknown("target", name, KINDS)
        if data["kind"] not in FAILURES:
            raise unknown("kind", data["kind"], FAILURES)
        if not _ID.fullmatch(data["id"]):
            raise BadInput(f"id is {shown(data['id'])}, but must be a plain file name")
        return cls(
            **{key: data[key] for key in _PLAIN_KEYS},
            target=Spec(name, argument),
            case=casefile.from_json(data.get("case")),
            control=None if data.get("control") is None else casefile.from_json(data["control"]),
            original=casefile.from_json(data.get("original")),
            signatures=tuple(map(str, data["signatures"])),
            evidence=data["evidence"],
            versions={str(key): str(value) for key, value in data["versions"].items()},
        )


def identify(target: Spec, signature: str) -> str:
    """The same on every machine that finds this bug in a library of this name."""
    return f"{target.name}-{hashlib.sha256(f'{target.label} {signature}'.encode(errors='replace')).hexdigest()[:8]}"


def evidence(failure: Failure, dense: str) -> dict[str, Any]:
    seen = {key: value for key, value in asdict(failure.verdict.observation).items() if value}
    return {
        "reason": failure.verdict.reason,
        "kernels": list(failure.kernels),
        "observation": _strict(seen),
        "dense": dense,
    }


def _record(kind: type[Record], data: object) -> Record | None:
    values: list[Any] = [data.get(field) for field in kind._fields] if isinstance(data, dict) else [None]
    return kind(*values) if all(isinstance(value, int) for value in values) else None


def _strict(value: Any) -> Any:
    """JSON has no NaN, no infinity and no tuples."""
    if isinstance(value, dict):
        return {key: _strict(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [_strict(each) for each in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
