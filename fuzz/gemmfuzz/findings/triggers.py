"""What a bug needs, in a form that can be taken out of any case.

Each trigger rests on a passing case one change away from the bug's shrunk one. Some are *plain*: a simpler case has
them, as k = 1 has a tail. Shrinking another bug's failure would run into those, and has to be kept off them.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Self

from msgspec import Struct, structs

from gemmfuzz.findings.evidence import Experiment
from gemmfuzz.space.boundaries import MAX_BLOCKS, TILES
from gemmfuzz.space.edit import aligned, congruent, is_large, is_least_aligned, reshape
from gemmfuzz.space.region import Region
from gemmharness.model import BadInput, Call, Changes, Types, ceil_div, change, column_major, parts_of, round_up
from gemmharness.operators import PARAMETERS


class Trigger(Struct, frozen=True, tag_field="kind", tag=str.lower):
    order: str  # of the bug's own case. A row-major case meets a column-major bug as the same call turned round

    @property
    def is_plain(self) -> bool:
        return False

    def is_in(self, case: Call) -> bool:
        """Whether the case may have it."""
        return self._is_in(self._view(case))

    def is_absent(self, case: Call) -> bool:
        """Whether the case surely lacks it."""
        return not self.is_in(case)

    def is_expected_in(self, case: Call) -> bool:
        """For a case that meets the rest of its bug's conditions. Most triggers add nothing to those."""
        return True

    def as_met_in(self, case: Call) -> Self | None:
        """In a form that is expected in a case that has shown its bug."""
        return self

    def cures(self, case: Call) -> list[Call]:
        """The case without it, in each way that may do. The first is the surest."""
        view, cured = self._view(case), []
        for changes in self._changes(view):
            with suppress(BadInput):
                cure = self._apply(view, changes)
                cured.append(cure if view is case else case.operator.mirrored(cure))
        return list(dict.fromkeys(cured))

    def _view(self, case: Call) -> Call:
        return column_major(case) if self.order == "col" else case

    def _is_in(self, case: Call) -> bool:
        return any(self._apply(case, changes) != case for changes in self._changes(case))

    def _apply(self, case: Call, changes: Changes) -> Call:
        return reshape(case, changes)

    def _changes(self, case: Call) -> Iterable[Changes]:
        raise NotImplementedError


class Bound(Trigger, frozen=True):
    """A size above one that passes."""

    size: str
    passing: int

    def _changes(self, case: Call) -> Iterable[Changes]:
        return [{self.size: min(getattr(case, self.size), self.passing)}]


class Tail(Trigger, frozen=True):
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

    def is_absent(self, case: Call) -> bool:
        return bool(self.period) and case.dtype == self.dtype and not self.is_in(case)

    def _is_in(self, case: Call) -> bool:
        value: int = getattr(case, self.size)
        if self.period and case.dtype == self.dtype:
            return value >= self.failing and value % self.period in self.remainders
        return value >= self.failing and (value - self.passing) % self._least_period > 0

    @property
    def _least_period(self) -> int:
        return 1 << (self.passing - self.failing).bit_length()

    def _changes(self, case: Call) -> Iterable[Changes]:
        """The nearest sizes above, since a size further off might cure another bug as well."""
        value, step = getattr(case, self.size), self.passing - self.failing
        alike = value + 1 + (self.passing - value - 1) % self._least_period
        whole = (size for tile in TILES if (size := round_up(value + 1, tile)) <= value + step)
        return ({self.size: size} for size in (alike, value + step, *whole))


class Tiles(Trigger, frozen=True):
    """A partial tile along any size."""

    tiles: tuple[int, ...]  # for each size, and then the batch

    @property
    def is_plain(self) -> bool:
        return True

    def _changes(self, case: Call) -> Iterable[Changes]:
        """Rounded up, or else down: a kernel may take nothing larger."""
        sizes = [(*size, tile) for size, tile in zip(case.sizes.items(), self.tiles, strict=True)]
        yield {size: round_up(value, tile) for size, value, tile in sizes}
        yield {size: value - value % tile or round_up(value, tile) for size, value, tile in sizes}


class Blocks(Trigger, frozen=True):
    """More blocks than a grid takes, where their number is a product over several sizes."""

    tiles: tuple[int, ...]  # for each size, and then the batch; 0 for one that is no factor

    @property
    def is_plain(self) -> bool:
        """Any of the sizes can bring it about, so the bug's conditions cannot ask for it."""
        return True

    def factors(self, case: Call) -> dict[str, int]:
        """The tile of each size in the product."""
        return {size: tile for size, tile in zip(case.sizes, self.tiles, strict=True) if tile}

    def _changes(self, case: Call) -> Iterable[Changes]:
        tiles = self.factors(case)
        sizes = {size: case.sizes[size] for size in tiles}
        while math.prod(ceil_div(sizes[size], tile) for size, tile in tiles.items()) > MAX_BLOCKS:
            sizes[max(tiles, key=lambda size: sizes[size] / tiles[size])] //= 2
        return [sizes]


_Written = int | str | tuple[int, int]  # the last for a complex number


def _written(value: Any) -> _Written:
    return parts_of(value) if isinstance(value, complex) else value


def _read(value: _Written) -> complex | str:
    return complex(*value) if isinstance(value, tuple) else value


class Setting(Trigger, frozen=True):
    """A parameter's value, or a size of 0."""

    field: str
    failing: _Written
    passing: _Written

    @property
    def is_plain(self) -> bool:
        parameter = PARAMETERS.get(self.field)
        return parameter is not None and not parameter.optional and self.failing == parameter.values[0]

    def _is_in(self, case: Call) -> bool:
        """It has a departure that the failing value has and the passing one lacks, where they differ in one."""
        value, failing, passing = getattr(case, self.field), _read(self.failing), _read(self.passing)
        if self.is_plain:
            return bool(value == failing)
        parameter = PARAMETERS.get(self.field)
        if parameter and (needed := parameter.departures_of(failing) - parameter.departures_of(passing)):
            return bool(needed & parameter.departures_of(value))
        return bool(value != passing)

    def _changes(self, case: Call) -> Iterable[Changes]:
        return [{self.field: _read(self.passing)}]


class Type(Trigger, frozen=True):
    passing: tuple[str, ...]  # the fields of `Types`

    def _changes(self, case: Call) -> Iterable[Changes]:
        return [Types(*self.passing)._asdict()]


class Config(Trigger, frozen=True):
    """One of a user's tuning configurations, or a library's setting."""

    names: tuple[str, ...]
    passing: tuple[int, ...]

    @property
    def is_plain(self) -> bool:
        return True

    def _is_in(self, case: Call) -> bool:
        return case.algo.without("workspace") != dict(zip(self.names, self.passing, strict=True))

    def _changes(self, case: Call) -> Iterable[Changes]:
        return [{"algo": dict(zip(self.names, self.passing, strict=True))}]


class Layout(Trigger, frozen=True):
    """An operand's padding, offset or strides."""

    operand: str

    def _changes(self, case: Call) -> Iterable[Changes]:
        layouts = (case.operator.layouts[x.name] for x in case.tensors if x.known_as == self.operand)
        return [{field: value for layout in layouts for field, value in layout.items()}]

    def _apply(self, case: Call, changes: Changes) -> Call:
        return change(case, changes)


class Misaligned(Trigger, frozen=True):
    """An operand's padding or offset, of which an aligned amount does no harm."""

    operand: str
    alone: bool = False  # the others are better aligned, as where a library chooses its kernel by them

    def is_expected_in(self, case: Call) -> bool:
        return self.is_in(case) and (not self.alone or is_least_aligned(self._view(case), self.operand))

    def as_met_in(self, case: Call) -> Self | None:
        return next((each for each in (self, structs.replace(self, alone=False)) if each.is_expected_in(case)), None)

    def _changes(self, case: Call) -> Iterable[Changes]:
        return [{}]

    def _apply(self, case: Call, changes: Changes) -> Call:
        return aligned(case, self.operand)


class Edges(Trigger, frozen=True):
    """An operand against unmapped memory or across an address line."""

    def _changes(self, case: Call) -> Iterable[Changes]:
        return [{"placement": case.placement and case.placement.only(())}]


class Overflow(Trigger, frozen=True):
    region: Region

    def _changes(self, case: Call) -> Iterable[Changes]:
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


# The other two follow from their conditions.
Stored = Bound | Tail | Tiles | Blocks | Setting | Type | Config | Layout | Misaligned


def derive(case: Call, control: Call | None, experiments: Iterable[Experiment]) -> tuple[Stored, ...]:
    """From a shrunk case, and the experiments on it. Those that are plain come first."""
    passing, failing = [control] if control else [], list[Call]()
    for each in experiments:
        (passing if each.verdict == "pass" else failing).append(each.case)
    found = [*_of_sizes(case, passing, failing), *(each for other in passing for each in _of_the_rest(case, other))]
    return tuple(sorted(dict.fromkeys(found), key=lambda each: not each.is_plain))


def _of_sizes(case: Call, passing: Sequence[Call], failing: Sequence[Call]) -> Iterator[Stored]:
    resized = [(other, [x for x in case.sizes if getattr(other, x) != getattr(case, x)]) for other in passing]
    has_a_tail = False
    for size in case.sizes:
        own, values = getattr(case, size), [getattr(other, size) for other, sizes in resized if sizes == [size]]
        if above := [each for each in values if each > own]:
            has_a_tail = True
            yield Tail(case.order, size, own, min(above)) if own else Setting(case.order, size, 0, min(above))
        below = max((each for each in values if each < own), default=None)
        if below is not None and all(getattr(other, size) > below for other in failing):  # or another makes up for it
            yield Bound(case.order, size, below)
    for other, sizes in () if has_a_tail else resized:
        if len(sizes) > 1 and all(getattr(other, size) > getattr(case, size) for size in sizes):
            yield Tiles(case.order, tuple(getattr(other, size) if size in sizes else 1 for size in case.sizes))
            return


def _of_the_rest(case: Call, other: Call) -> Iterator[Stored]:
    if any(getattr(case, field) != getattr(other, field) for field in (*case.sizes, "order")):
        return
    if (config := other.algo.without("workspace")) != case.algo.without("workspace"):
        if "id" not in config:  # an algorithm that suits one shape need not suit another
            yield Config(case.order, tuple(config), tuple(config.values()))
        return
    differing = {field for field, value in case.fields().items() if value != getattr(other, field)}
    settings = [each.name for each in case.operator.parameters if each.name in differing]
    moved = [x.known_as for x in case.operands if differing & case.operator.layouts[x.name].keys()]
    if case.types != other.types:
        yield Type(case.order, tuple(filter(None, other.types)))
    elif len(settings) == 1:
        yield Setting(case.order, settings[0], *(_written(getattr(each, settings[0])) for each in (case, other)))
    elif moved and other == aligned(case, moved[0]).but(seed=other.seed):
        yield Misaligned(case.order, moved[0], is_least_aligned(case, moved[0]))
    elif not settings and len(moved) == 1 and case.placement == other.placement:
        yield Layout(case.order, moved[0])


def with_period(tail: Tail, case: Call, fails: Sequence[bool]) -> Tail:
    """`fails` is for each size from the tail's own on. Failures that never recur there get half of that range."""
    periods = (x for x in range(2, len(fails) // 2 + 1) if list(fails[x:]) == list(fails[:-x]))
    period = next(periods, 0 if any(fails[len(fails) // 2 :]) else len(fails) // 2)
    remainders = sorted((tail.failing + step) % period for step in range(period) if fails[step])
    return structs.replace(tail, period=period, remainders=tuple(remainders), dtype=case.dtype) if period else tail
