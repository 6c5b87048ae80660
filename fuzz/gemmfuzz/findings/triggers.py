"""What a bug needs, in a form that can be taken out of any case.

Each trigger rests on a passing case one change away from the bug's shrunk one. Some are *plain*: a simpler case has
them, as k = 1 has a tail. Shrinking another bug's failure would run into those, and has to be kept off them.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from gemmfuzz.findings.finding import Experiment
from gemmfuzz.space.boundaries import TILES
from gemmfuzz.space.edit import Changes, change, congruent, is_large, reshape
from gemmfuzz.space.order import PLAIN
from gemmfuzz.space.region import Region
from gemmharness.model.call import FIELDS, OWN_FIELDS, SIZES, SWAPPED, Case, as_c, column_major
from gemmharness.model.dtypes import Types
from gemmharness.model.errors import BadInput
from gemmharness.model.placement import Placement
from gemmharness.model.units import round_up

_PLAINEST = PLAIN | {"alpha": 1}
_SETTINGS = ("transa", "transb", "alpha", "beta", "epilogue")


@dataclass(frozen=True)
class Trigger(ABC):
    order: str  # of the bug's own case. A row-major case meets a column-major bug as the same call turned round

    @property
    def is_plain(self) -> bool:
        return False

    def is_in(self, case: Case) -> bool:
        """Whether the case may have it."""
        return self._is_in(self._view(case))

    def is_absent(self, case: Case) -> bool:
        """Whether the case surely lacks it."""
        return not self.is_in(case)

    def cures(self, case: Case) -> list[Case]:
        """The case without it, in each way that may do. The first is the surest."""
        view, cured = self._view(case), []
        for changes in self._changes(view):
            with suppress(BadInput):
                named = changes if view is case else {SWAPPED.get(key, key): x for key, x in changes.items()}
                cured.append(self._apply(case, named))
        return list(dict.fromkeys(cured))

    def to_json(self) -> dict[str, Any]:
        fields = {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(self).items()}
        return {"kind": type(self).__name__.lower()} | fields

    def _view(self, case: Case) -> Case:
        return column_major(case) if self.order == "col" else case

    def _is_in(self, case: Case) -> bool:
        return any(self._apply(case, changes) != case for changes in self._changes(case))

    def _apply(self, case: Case, changes: Changes) -> Case:
        return reshape(case, changes)

    @abstractmethod
    def _changes(self, case: Case) -> Iterable[Changes]: ...


@dataclass(frozen=True)
class Bound(Trigger):
    """A size above one that passes."""

    size: str
    passing: int

    def _changes(self, case: Case) -> Iterable[Changes]:
        return [{self.size: min(getattr(case, self.size), self.passing)}]


@dataclass(frozen=True)
class Tail(Trigger):
    """A size that fails where a larger one passes. With a `period`, every remainder that fails was seen."""

    size: str
    failing: int
    passing: int
    period: int = 0
    remainders: tuple[int, ...] = ()
    dtype: str = ""  # in which they were seen: another type may have another tile

    @property
    def is_plain(self) -> bool:
        return True

    def is_absent(self, case: Case) -> bool:
        return bool(self.period) and case.dtype == self.dtype and not self.is_in(case)

    def _is_in(self, case: Case) -> bool:
        value: int = getattr(case, self.size)
        if self.period and case.dtype == self.dtype:
            return value >= self.failing and value % self.period in self.remainders
        return value >= self.failing and (value - self.passing) % self._least_period > 0

    @property
    def _least_period(self) -> int:
        return 1 << (self.passing - self.failing).bit_length()

    def _changes(self, case: Case) -> Iterable[Changes]:
        """The nearest sizes above, since a size further off might cure another bug as well."""
        value, step = getattr(case, self.size), self.passing - self.failing
        alike = value + 1 + (self.passing - value - 1) % self._least_period
        whole = (size for tile in TILES if (size := round_up(value + 1, tile)) <= value + step)
        return ({self.size: size} for size in (alike, value + step, *whole))


@dataclass(frozen=True)
class Tiles(Trigger):
    """A partial tile along any size."""

    tiles: tuple[int, ...]  # for each of SIZES

    @property
    def is_plain(self) -> bool:
        return True

    def _changes(self, case: Case) -> Iterable[Changes]:
        """Rounded up, or else down: a kernel may take nothing larger."""
        sizes = [(size, getattr(case, size), tile) for size, tile in zip(SIZES, self.tiles, strict=True)]
        yield {size: round_up(value, tile) for size, value, tile in sizes}
        yield {size: value - value % tile or round_up(value, tile) for size, value, tile in sizes}


@dataclass(frozen=True)
class Setting(Trigger):
    """A transpose, a scalar or an epilogue."""

    field: str
    failing: int | str
    passing: int | str

    @property
    def is_plain(self) -> bool:
        return self.failing == _PLAINEST.get(self.field)

    def _is_in(self, case: Case) -> bool:
        value: int | str = getattr(case, self.field)
        return value == self.failing if self.is_plain else value != self.passing

    def _changes(self, case: Case) -> Iterable[Changes]:
        return [{self.field: self.passing}]


@dataclass(frozen=True)
class Type(Trigger):
    passing: tuple[str, ...]  # the fields of `Types`

    def _changes(self, case: Case) -> Iterable[Changes]:
        return [Types(*self.passing)._asdict()]


@dataclass(frozen=True)
class Config(Trigger):
    """One of a user's tuning configurations, or a library's setting."""

    names: tuple[str, ...]
    passing: tuple[int, ...]

    @property
    def is_plain(self) -> bool:
        return True

    def _is_in(self, case: Case) -> bool:
        return case.algo.without("workspace") != dict(zip(self.names, self.passing, strict=True))

    def _changes(self, case: Case) -> Iterable[Changes]:
        return [{"algo": dict(zip(self.names, self.passing, strict=True))}]


@dataclass(frozen=True)
class Layout(Trigger):
    """An operand's padding, offset or strides."""

    operand: str

    def _changes(self, case: Case) -> Iterable[Changes]:
        fields = [field for x in case.operands if as_c(x.name) == self.operand for field in OWN_FIELDS[x.name]]
        return [{field: 1 if field == "ldd" else FIELDS[field] for field in fields}]  # which is raised to packed

    def _apply(self, case: Case, changes: Changes) -> Case:
        return change(case, changes)


@dataclass(frozen=True)
class Edges(Trigger):
    """An operand against unmapped memory or across an address line."""

    def _changes(self, case: Case) -> Iterable[Changes]:
        return [{"placement": case.placement and Placement(case.placement.guard)}]


@dataclass(frozen=True)
class Overflow(Trigger):
    region: Region

    def _changes(self, case: Case) -> Iterable[Changes]:
        """A large stride is brought close. Where the sizes alone reach the edge, there are fewer columns."""
        changes: Changes = {}
        for axis in self.region.axes(case):
            if is_large(axis):
                axis = axis._replace(stride=congruent(axis.width + 1, axis.stride))
                changes |= axis.at(axis.stride)
            while self.region.reached_by(axis) and axis.number > 1:
                axis = axis._replace(number=axis.number // 2)
                changes[axis.count_field] = axis.number
        return [changes]


def derive(case: Case, control: Case | None, experiments: Iterable[Experiment]) -> tuple[Trigger, ...]:
    """From a shrunk case, and the experiments on it. Those that are plain come first."""
    passing, failing = [control] if control else [], list[Case]()
    for each in experiments:
        (passing if each.verdict == "pass" else failing).append(each.case)
    found = [*_of_sizes(case, passing, failing), *(each for other in passing for each in _of_the_rest(case, other))]
    return tuple(sorted(dict.fromkeys(found), key=lambda each: not each.is_plain))


def _of_sizes(case: Case, passing: Sequence[Case], failing: Sequence[Case]) -> Iterator[Trigger]:
    resized = [(other, [x for x in SIZES if getattr(other, x) != getattr(case, x)]) for other in passing]
    has_a_tail = False
    for size in SIZES:
        own, values = getattr(case, size), [getattr(other, size) for other, sizes in resized if sizes == [size]]
        if above := [each for each in values if each > own]:
            has_a_tail = True
            yield Tail(case.order, size, own, min(above)) if own else Setting(case.order, size, 0, min(above))
        below = max((each for each in values if each < own), default=None)
        if below is not None and all(getattr(other, size) > below for other in failing):  # or another makes up for it
            yield Bound(case.order, size, below)
    for other, sizes in () if has_a_tail else resized:
        if len(sizes) > 1 and all(getattr(other, size) > getattr(case, size) for size in sizes):
            yield Tiles(case.order, tuple(getattr(other, size) if size in sizes else 1 for size in SIZES))
            return


def _of_the_rest(case: Case, other: Case) -> Iterator[Trigger]:
    if any(getattr(case, field) != getattr(other, field) for field in (*SIZES, "order")):
        return
    if (config := other.algo.without("workspace")) != case.algo.without("workspace"):
        if "id" not in config:  # an algorithm that suits one shape need not suit another
            yield Config(case.order, tuple(config), tuple(config.values()))
        return
    settings = [field for field in _SETTINGS if getattr(case, field) != getattr(other, field)]
    moved = [x.name for x in case.matrices if any(getattr(case, f) != getattr(other, f) for f in OWN_FIELDS[x.name])]
    if case.types != other.types:
        yield Type(case.order, tuple(filter(None, other.types)))
    elif len(settings) == 1:
        yield Setting(case.order, settings[0], getattr(case, settings[0]), getattr(other, settings[0]))
    elif not settings and len(moved) == 1 and case.placement == other.placement:
        yield Layout(case.order, as_c(moved[0]))


def with_period(tail: Tail, case: Case, fails: Sequence[bool]) -> Tail:
    """`fails` is for each size from the tail's own on. Failures that never recur there get half of that range."""
    periods = (x for x in range(2, len(fails) // 2 + 1) if list(fails[x:]) == list(fails[:-x]))
    period = next(periods, 0 if any(fails[len(fails) // 2 :]) else len(fails) // 2)
    remainders = sorted((tail.failing + step) % period for step in range(period) if fails[step])
    return replace(tail, period=period, remainders=tuple(remainders), dtype=case.dtype) if period else tail


_STORED: dict[str, Any] = {x.__name__.lower(): x for x in (Bound, Tail, Tiles, Setting, Type, Config, Layout)}


def from_json(data: Any) -> Trigger:
    """Raises if it is damaged, which trying it on a case shows."""
    fields = {key: tuple(value) if isinstance(value, list) else value for key, value in data.items() if key != "kind"}
    trigger: Trigger = _STORED[data["kind"]](**fields)
    hash(trigger), trigger.is_absent(tried := Case(m=9, n=9, k=9)), trigger.cures(tried)
    return trigger
