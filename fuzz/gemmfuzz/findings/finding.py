"""A finding: one confirmed bug, as it is stored."""

import hashlib
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, TypeVar

from gemmfuzz.findings.failure import Failure
from gemmfuzz.rerun.algorithms import Spread
from gemmfuzz.rerun.rate import Rate
from gemmharness.model.call import MAX_INT, Case
from gemmharness.model.domain import Interface
from gemmharness.model.errors import BadInput, shown, unknown
from gemmharness.model.verdict import FAILURES
from gemmharness.operators import casefile
from gemmharness.targets import KINDS, Spec, user_file
from gemmharness.targets.nvidia import USUAL_WORKSPACE
from gemmharness.user.declaration import ARRAYS, PARAMETERS

Record = TypeVar("Record", Rate, Spread)

NOT_RUN = "it has not been run"  # starts the outcome of a reproducer that could not be tried

_ID = re.compile(r"[A-Za-z0-9][\w.+-]{0,99}", re.ASCII)
_PLAIN_KEYS = {"id": str, "title": str, "kind": str, "cause": str, "shrunk": bool, "entry_point": str}
_OTHER_KEYS = {"target": str, "signatures": list, "evidence": dict, "versions": dict}
_OPTIONAL_KEYS = {"known": bool, "link": str, "experiments": list, "instances": list, "reproducers": dict}
_OPTIONAL_KEYS |= {"conditions": list}
_READ_APART = ("format", "case", "control", "original", "interface")


class Experiment(NamedTuple):
    """A run that the cause rests on."""

    shows: str
    case: Case
    verdict: str


class Instance(NamedTuple):
    """The bug as it shows with another tile or type."""

    cause: str
    case: Case
    kernels: tuple[str, ...]
    kind: str = ""  # of failure, if that was stored

    def to_json(self) -> dict[str, Any]:
        written = {"cause": self.cause, "case": casefile.to_json(self.case), "kernels": list(self.kernels)}
        return written | ({"kind": self.kind} if self.kind else {})


class Reproducer(NamedTuple):
    """What came of running one form of the reproducer."""

    mapped: str = ""  # why plain allocations will not do
    outcome: str = ""  # why it is not verified
    digest: str = ""  # of the text that showed the bug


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
    evidence: dict[str, Any]  # reason, kernels, observation, dense, plain, steps, rate and algorithms
    versions: dict[str, str]
    known: bool = False
    link: str = ""
    experiments: tuple[Experiment, ...] = ()
    instances: tuple[Instance, ...] = ()
    reproducers: dict[str, Reproducer] = field(default_factory=dict)  # by form
    conditions: tuple[Any, ...] = ()  # by which later runs know the bug without an experiment
    interface: Interface | None = None  # of a user's function
    others: dict[str, Any] = field(default_factory=dict)  # keys of the user's, or of a later release

    @property
    def kernels(self) -> tuple[str, ...]:
        return _texts(self.evidence.get("kernels"))

    @property
    def every_instance(self) -> tuple[Instance, ...]:
        """Its own first. It is fixed only when all of them pass."""
        return (Instance(self.cause, self.case, self.kernels, self.kind), *self.instances)

    @property
    def rate(self) -> Rate | None:
        """For a failure that does not show in every run."""
        return _record(Rate, self.evidence.get("rate"))

    @property
    def spread(self) -> Spread | None:
        """For a target with several algorithms."""
        return _record(Spread, self.evidence.get("algorithms"))

    @property
    def recommended_within(self) -> int | None:
        """If the library's heuristic recommends its configuration, the limit on the workspace under which it does."""
        if not (self.spread and self.spread.recommended and "id" in self.case.algo):
            return None
        limit = self.evidence.get("workspace_limit")
        return limit if type(limit) is int and limit > 0 else max(USUAL_WORKSPACE, self.case.algo.get("workspace", 0))

    @property
    def status(self) -> str:
        """While it fails."""
        return "known" if self.known else "new"

    @property
    def history(self) -> str:
        """Since it was made or marked: "fixed" once a run has seen it pass, and "regression" if it then fails."""
        return seen if (seen := self.evidence.get("history")) in ("fixed", "regression") else ""

    def evidence_with(self, history: str) -> dict[str, Any]:
        rest = {key: value for key, value in self.evidence.items() if key != "history"}
        return rest | {"history": history} if history else rest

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
            "known": self.known,
            "link": self.link,
            "experiments": [each._asdict() | {"case": casefile.to_json(each.case)} for each in self.experiments],
            "instances": [each.to_json() for each in self.instances],
            "reproducers": {form: each._asdict() for form, each in self.reproducers.items()},
            "conditions": list(self.conditions),
            **({"interface": self.interface._asdict()} if self.interface else {}),
            **self.others,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Finding":
        casefile.check_format(data)
        data = {key: kind() for key, kind in _OPTIONAL_KEYS.items()} | data
        kinds = _PLAIN_KEYS | _OTHER_KEYS | _OPTIONAL_KEYS
        for key, kind in kinds.items():
            if not isinstance(data.get(key), kind):
                raise BadInput(f"a finding needs {key!r} as {kind.__name__}, not {shown(data.get(key))}")
        target, interface = _target(data)
        if data["kind"] not in FAILURES:
            raise unknown("kind", data["kind"], FAILURES)
        if not _ID.fullmatch(data["id"]):
            raise BadInput(f"id is {shown(data['id'])}, but must be a plain file name")
        return cls(
            **{key: data[key] for key in _PLAIN_KEYS},
            target=target,
            interface=interface,
            case=casefile.from_json(data.get("case")),
            control=None if data.get("control") is None else casefile.from_json(data["control"]),
            original=casefile.from_json(data.get("original")),
            signatures=tuple(map(str, data["signatures"])),
            evidence=data["evidence"],
            versions={str(key): str(value) for key, value in data["versions"].items()},
            known=data["known"],
            link=data["link"],
            experiments=tuple(
                Experiment(str(each.get("shows")), casefile.from_json(each.get("case")), str(each.get("verdict")))
                for each in _objects("experiments", data["experiments"])
            ),
            instances=tuple(
                Instance(
                    str(each.get("cause")),
                    casefile.from_json(each.get("case")),
                    _texts(each.get("kernels")),
                    str(each.get("kind", "")),
                )
                for each in _objects("instances", data["instances"])
            ),
            reproducers={
                form: Reproducer(*(str(each.get(key, "")) for key in Reproducer._fields))
                for form, each in zip(
                    data["reproducers"], _objects("reproducers", data["reproducers"].values()), strict=True
                )
            },
            conditions=tuple(data["conditions"]),
            others={key: data[key] for key in data if key not in (*kinds, *_READ_APART)},
        )


def identify(target: Spec, title: str) -> str:
    """The same on every machine that finds this bug in a library of this name."""
    name = re.sub(r"\W", "", target.short, flags=re.ASCII).strip("_")[:40] if target.is_user else target.name
    return f"{name or target.name}-{hashlib.sha256(f'{target.label} {title}'.encode(errors='replace')).hexdigest()[:8]}"


def evidence(failure: Failure, dense: str) -> dict[str, Any]:
    seen = {key: value for key, value in asdict(failure.verdict.observation).items() if value}
    return {
        "reason": failure.verdict.reason,
        "kernels": list(failure.kernels),
        "observation": _strict(seen),
        "dense": dense,
    }


def _target(data: dict[str, Any]) -> tuple[Spec, Interface | None]:
    name, _, argument = data["target"].partition(":")
    if name in KINDS and "interface" not in data:
        return Spec(name, argument), None
    if not (spec := user_file(data["target"])):
        raise unknown("target", name, KINDS)
    (given,) = _objects("interface", [data.get("interface")])
    device, arrays, names = given.get("device"), given.get("arrays"), _texts(given.get("parameters"))
    if device not in ("cpu", "cuda") or arrays not in ARRAYS or not {"a", "b"} <= {*names} <= {*PARAMETERS}:
        raise BadInput(f"a finding's interface needs a device, arrays and parameters, not {shown(given)}")
    largest, tuners = given.get("max_int"), _texts(given.get("tuners"))
    largest = largest if type(largest) is int else MAX_INT
    interface = Interface(device, str(arrays), names, bool(given.get("batched")), largest, tuners)
    return spec._replace(on=device), interface


def _objects(key: str, values: Iterable[object]) -> Iterator[dict[str, Any]]:
    for each in values:
        if not isinstance(each, dict):
            raise BadInput(f"each of a finding's {key} is a JSON object, not {shown(each)}")
        yield each


def _texts(values: object) -> tuple[str, ...]:
    return tuple(map(str, values)) if isinstance(values, list) else ()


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
