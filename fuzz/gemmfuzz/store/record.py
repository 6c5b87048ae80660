"""The record that a campaign leaves in its corpus: what it could have tested, what it did, and how coverage grew."""

import json
import math
import re
import secrets
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from gemmfuzz.store import files
from gemmharness.model.call import MAX_INT
from gemmharness.model.domain import Description, Domain
from gemmharness.model.dtypes import DTYPES, Types
from gemmharness.model.errors import BadInput, shown, unknown
from gemmharness.operators import casefile
from gemmharness.targets import Spec

FOLDER, SUFFIX = "campaigns", ".record"  # not `.json`, which `replay` would take for a case
OUTCOMES = ("pass", "failed", "skipped", "refused", "avoided")
MAX_SAMPLES = 256

Grid = Counter[tuple[str, str, str, str]]  # by operand, band, dtype and outcome
T = TypeVar("T")


class Sample(NamedTuple):
    """Totals so far. Features and kernels include what the corpus already covered."""

    seconds: float
    cases: int
    features: int
    kernels: int
    findings: int


class Scope(NamedTuple):
    """As much of a domain as says which boundaries a case can reach."""

    sizes: dict[str, dict[str, list[int]]]  # by dtype and operand: the bytes that an element may take
    max_int: int
    max_batch: int

    @classmethod
    def of(cls, domain: Domain) -> Self:
        sizes: dict[str, dict[str, list[int]]] = {}
        for types in domain.types:
            operands = sizes.setdefault(types.dtype, {})
            for name, size in _operand_sizes(types, domain).items():
                operands[name] = sorted({*operands.get(name, ()), size})
        return cls(sizes, domain.max_int, domain.max_batch)


@dataclass(kw_only=True)
class Record:
    name: str  # of its file
    target: str
    label: str  # the target, less what differs from one machine to the next
    started: datetime
    seed: int
    versions: dict[str, str]
    takes: Scope  # the target's whole domain
    searched: Scope  # what `--only` left of it
    stop_reason: str = ""  # empty while the campaign runs, and if it was killed
    history: list[Sample] = field(default_factory=list)
    grid: Grid = field(default_factory=Counter)

    @classmethod
    def begin(cls, spec: Spec, description: Description, domain: Domain, seed: int) -> Self:
        started, target = datetime.now(UTC), re.sub(r"[^a-zA-Z0-9]+", "-", spec.name)[:40]
        return cls(
            name=f"{started:%Y%m%dT%H%M%SZ}-{target}-{secrets.token_hex(4)}{SUFFIX}",
            target=str(spec),
            label=spec.label,
            started=started,
            seed=seed,
            versions=dict(description.versions),
            takes=Scope.of(description.domain),
            searched=Scope.of(domain),
        )

    def sample(self, seconds: float, cases: int, features: int, kernels: int, findings: int) -> None:
        self.history.append(Sample(round(seconds, 3), cases, features, kernels, findings))
        if len(self.history) > MAX_SAMPLES:
            self.history = thin(self.history, MAX_SAMPLES // 2)

    def save(self, root: Path) -> Path:
        path = root / FOLDER / self.name
        lines = (f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in self._json().items())
        files.write(path, "{\n" + ",\n".join(lines) + "\n}\n")
        return path

    def _json(self) -> dict[str, Any]:
        grid: dict[str, Any] = {}
        for (operand, band, dtype, outcome), number in sorted(self.grid.items()):
            grid.setdefault(operand, {}).setdefault(band, {}).setdefault(dtype, {})[outcome] = number
        return {
            "format": casefile.FORMAT,
            "target": self.target,
            "label": self.label,
            "started": self.started.isoformat(),
            "seed": self.seed,
            "stop_reason": self.stop_reason,
            "versions": self.versions,
            "takes": self.takes._asdict(),
            "searched": self.searched._asdict(),
            "history": self.history,
            "grid": grid,
        }


def thin(history: list[Sample], parts: int) -> list[Sample]:
    """The last sample, and the first in each of at most so many equal parts of the time."""
    *earlier, last = history
    width = 2 ** math.frexp(last.seconds / parts)[1]  # powers of two nest, so thinning again opens no wider gaps
    return [*(next(part) for _, part in groupby(earlier, lambda each: each.seconds // width)), last]


def load_records(root: Path) -> list[Record]:
    """Oldest first."""
    return sorted(each_record(root), key=lambda record: (record.started, record.name))


def each_record(root: Path) -> Iterator[Record]:
    """One at a time, since the grids of thousands would fill the memory."""
    try:
        paths = sorted((root / FOLDER).iterdir())
    except FileNotFoundError:
        return
    except OSError as error:
        raise BadInput(f"{root / FOLDER}: {error.strerror}") from None
    yield from (read(path) for path in paths if path.suffix == SUFFIX and not path.name.startswith("."))


def read(path: Path) -> Record:
    try:
        return _from_json(path.name, _as(dict, "the file", json.loads(path.read_bytes())))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise BadInput(f"{path}: cannot be read as a campaign's record: {error}") from None


def _operand_sizes(types: Types, domain: Domain) -> dict[str, int]:
    """Of the operands that can lie at a boundary."""
    dtype, output, epilogues = DTYPES[types.dtype], DTYPES[types.out_dtype], " ".join(domain.epilogues)
    sizes = {"a": dtype.size, "b": DTYPES[types.dtype_b or types.dtype].size, "c": types.c.size}
    if domain.separate_d:
        sizes["d"] = output.size
    if dtype.kind != "complex":
        sizes |= {name: size for name, size in (("bias", types.bias.size), ("aux", 1)) if name in epilogues}
    return sizes


def _from_json(name: str, data: dict[str, Any]) -> Record:
    casefile.check_format(data)
    started = datetime.fromisoformat(_as(str, "started", data.get("started")))
    history = [_sample(each) for each in _as(list, "history", data.get("history"))]
    if history != sorted(history, key=lambda each: each.seconds):
        raise BadInput("its history goes back in time")
    return Record(
        name=name,
        target=_as(str, "target", data.get("target")),
        label=_as(str, "label", data.get("label")),
        started=started.astimezone(UTC) if started.tzinfo else started.replace(tzinfo=UTC),
        seed=_count("seed", data.get("seed")),
        versions={key: str(value) for key, value in _as(dict, "versions", data.get("versions")).items()},
        takes=_scope(_as(dict, "takes", data.get("takes"))),
        searched=_scope(_as(dict, "searched", data.get("searched"))),
        stop_reason=_as(str, "stop_reason", data.get("stop_reason")),
        history=history,
        grid=_grid(data.get("grid")),
    )


def _sample(data: object) -> Sample:
    if not isinstance(data, list) or len(data) != len(Sample._fields):
        raise BadInput(f"a sample is {shown(data)}, but must list {', '.join(Sample._fields)}")
    seconds, *counts = data
    if type(seconds) not in (int, float) or not 0 <= seconds < 1e10:
        raise BadInput(f"a sample's seconds are {shown(seconds)}")
    return Sample(seconds, *(_count("a number in a sample", each) for each in counts))


def _scope(data: dict[str, Any]) -> Scope:
    sizes = _as(dict, "sizes", data.get("sizes"))
    for operands in sizes.values():
        for each in _as(dict, "a dtype in sizes", operands).values():
            if not _as(list, "an operand in sizes", each) or not all(_count("a size", size) for size in each):
                raise BadInput(f"an operand's sizes are {shown(each)}")
    return Scope(sizes, _count("max_int", data.get("max_int")), _count("max_batch", data.get("max_batch")))


def _grid(data: object) -> Grid:
    grid: Grid = Counter()
    for operand, bands in _as(dict, "grid", data).items():
        for band, dtypes in _as(dict, "an operand in grid", bands).items():
            for dtype, outcomes in _as(dict, "a band in grid", dtypes).items():
                for outcome, number in _as(dict, "a dtype in grid", outcomes).items():
                    if outcome not in OUTCOMES:
                        raise unknown("outcome", outcome, OUTCOMES)
                    grid[operand, band, dtype, outcome] = _count("a count in grid", number)
    return grid


def _as(kind: type[T], what: str, value: object) -> T:
    if not isinstance(value, kind):
        wanted = {"dict": "an object", "list": "a list", "str": "text"}[kind.__name__]
        raise BadInput(f"{what} is {shown(value)}, but must be {wanted}")
    return value


def _count(what: str, value: object) -> int:
    if type(value) is not int or not 0 <= value <= MAX_INT:
        raise BadInput(f"{what} is {shown(value)}, but must be a whole number from 0 to 2^63 - 1")
    return value
