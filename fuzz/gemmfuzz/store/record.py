"""The record that a campaign leaves in its corpus: what it could have tested, what it did, and how coverage grew."""

import json
import math
import re
import secrets
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import msgspec
from msgspec import Struct

from gemmfuzz.findings.checklist import RowResult
from gemmfuzz.space.bands import Band, place_of
from gemmfuzz.store import files, format1
from gemmfuzz.store.finding_file import format_of
from gemmharness.model import (
    MAX_INT,
    BadInput,
    Call,
    Description,
    Domain,
    Domains,
    change,
    least_call,
)
from gemmharness.targets import Spec

FOLDER, SUFFIX = "campaigns", ".record"  # not `.json`, which `replay` would take for a case
MAX_SAMPLES = 256

FORMAT = 2
Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_INT)]
Seconds = Annotated[float, msgspec.Meta(ge=0, lt=1e10)]
Sizes = Annotated[list[Annotated[int, msgspec.Meta(ge=1)]], msgspec.Meta(min_length=1)]
Grid = Counter[tuple[str, Band, str, str]]  # by tensor, band, dtype and outcome


class Sample(NamedTuple):
    """Totals so far. Features and kernels include what the corpus already covered."""

    seconds: Seconds
    cases: Count
    features: Count
    kernels: Count
    findings: Count


class Scope(Struct):
    """What a target's domains take, in brief."""

    sizes: dict[str, dict[str, Sizes]]  # by dtype and tensor: the bytes that an element may take
    max_int: Count
    max_batch: Count

    @classmethod
    def of(cls, domains: Domains) -> Self:
        scope = cls({}, max(x.max_int for x in domains), max(x.max_batch for x in domains))
        for domain in domains:
            for case in _with_every_tensor(domain):
                for x in (each for each in case.tensors if each.axes):
                    place, sizes = place_of(case.operator, x.name), scope.sizes.setdefault(case.dtype, {})
                    sizes[place] = sorted({*sizes.get(place, ()), x.dtype.size})
        return scope


class _Cell(Struct, array_like=True):
    tensor: str
    band: Band
    dtype: str
    outcome: Literal["pass", "failed", "skipped", "refused", "avoided"]
    number: Count


@dataclass(kw_only=True)
class Record:
    name: str  # of its file
    target: str
    label: str  # the target, less what differs from one machine to the next
    started: datetime
    seed: Count
    versions: dict[str, str]
    takes: Scope  # the target's whole domain
    searched: Scope  # what `--only` left of it
    stop_reason: str = ""  # empty while the campaign runs, and if it was killed
    checklist: list[RowResult] = field(default_factory=list)
    history: list[Sample] = field(default_factory=list)
    stages: dict[str, Seconds] = field(default_factory=dict)
    grid: Any = field(default_factory=Counter)  # a Grid

    @classmethod
    def begin(cls, spec: Spec, description: Description, domains: Domains, seed: int) -> Self:
        started, target = datetime.now(UTC), re.sub(r"[^a-zA-Z0-9]+", "-", spec.name)[:40]
        return cls(
            name=f"{started:%Y%m%dT%H%M%SZ}-{target}-{secrets.token_hex(4)}{SUFFIX}",
            target=str(spec),
            label=spec.label,
            started=started,
            seed=seed,
            versions=dict(description.versions),
            takes=Scope.of(description.domains),
            searched=Scope.of(domains),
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
        grid = [(*place, number) for place, number in sorted(self.grid.items(), key=str)]
        data: dict[str, Any] = msgspec.to_builtins(replace(self, grid=grid))
        return {"format": FORMAT} | {key: value for key, value in data.items() if key != "name"}


def thin(history: list[Sample], parts: int) -> list[Sample]:
    """The last sample, and the first in each of at most so many equal parts of the time."""
    *earlier, last = history
    width = 2 ** math.frexp(last.seconds / parts)[1]  # powers of two nest, so thinning again opens no wider gaps
    return [*(next(part) for _, part in groupby(earlier, lambda each: each.seconds // width)), last]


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
        return _from_json(path.name, msgspec.convert(json.loads(path.read_bytes()), dict))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise BadInput(f"{path}: cannot be read as a campaign's record: {error}") from None


def _with_every_tensor(domain: Domain) -> Iterator[Call]:
    optional = [{x.name: value} for x in domain.operator.parameters if x.optional for value in domain.values(x)]
    for types in domain.types:
        for changes in optional or [{}]:
            yield change(least_call(domain.operator), types._asdict() | changes | {"batch": 2})


def _from_json(name: str, data: dict[str, Any]) -> Record:
    if format_of(data, FORMAT) == 1:
        data = format1.record(data)
    record = msgspec.convert(data | {"name": name}, Record)
    if record.history != sorted(record.history, key=lambda each: each.seconds):
        raise BadInput("its history goes back in time")
    cells = msgspec.convert(data.get("grid"), list[_Cell])
    grid = Counter({(x.tensor, x.band, x.dtype, x.outcome): x.number for x in cells})
    started = record.started.astimezone(UTC) if record.started.tzinfo else record.started.replace(tzinfo=UTC)
    return replace(record, started=started, grid=grid)
