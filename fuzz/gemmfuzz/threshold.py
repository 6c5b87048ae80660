"""Where an ld or a batch stride starts to fail, and what moves that point."""

from typing import NamedTuple

from gemmfuzz.edit import congruent, move, reshape, retype
from gemmfuzz.kernels import family
from gemmfuzz.shrink.shrinker import Shrinker
from gemmharness.case import Case
from gemmharness.operand import Axis

AS_C = {"d": "c"}


class Threshold(NamedTuple):
    axis: Axis  # at the first failing stride
    scope: str  # "extent" if a larger count lowers the threshold, else "stride"
    units: tuple[str, ...] = ("bytes", "elements")  # what it may be counted in

    def measure(self, axis: Axis) -> int:
        return axis.stride * (max(axis.number - 1, 1) if self.scope == "extent" else 1)

    @property
    def region(self) -> "Region":
        """C and D stand for each other."""
        own, least = self.axis, self.measure(self.axis)
        return Region(
            "c" if own.operand.name == "d" else own.operand.name, own.count_field, self.scope == "extent",
            least * ("elements" in self.units), least * own.size * ("bytes" in self.units),
        )  # fmt: skip


class Region(NamedTuple):
    """The cases at or past a threshold, in every unit that it may be counted in."""

    operand: str
    count_field: str
    by_extent: bool
    elements: int
    bytes: int
    whole: bool = False  # an extent counts the last column too

    def holds(self, case: Case) -> bool:
        for axis in case.axes:
            if axis.count_field == self.count_field and self.operand == AS_C.get(name := axis.operand.name, name):
                measure = axis.stride * (max(axis.number - (not self.whole), 1) if self.by_extent else 1)
                if measure >= self.elements and measure * axis.size >= self.bytes:
                    return True
        return False


def measure_threshold(shrinker: Shrinker) -> Threshold | None:
    """For a case at its threshold: does a smaller stride fail too, given more columns or members?"""
    case = shrinker.case
    if not shrinker.far or not (axis := case.axis(shrinker.far[0])):
        return None
    lower = move(case, axis.field, max(congruent(axis.stride * 3 // 4, axis.stride), axis.width))
    wider = (shrinker.admit(reshape(lower, {axis.count_field: axis.number * times})) for times in (2, 3, 4))
    return Threshold(axis, "extent" if any(each and shrinker.same_bug(each) for each in wider) else "stride")


def settle_unit(shrinker: Shrinker, threshold: Threshold) -> Threshold:
    """Tells bytes from elements, if the bug also shows with an element of another size."""
    case, own = shrinker.case, threshold.axis
    for types in shrinker.harness.description.domain.types:
        options = {"elements": retype(case, types, keep_bytes=False), "bytes": retype(case, types, keep_bytes=True)}
        size = (options["elements"].axis(own.field) or own).size
        if size == own.size:
            continue
        for unit in ("bytes", "elements") if size > own.size else ("elements", "bytes"):  # the lower stride first
            admitted = shrinker.admit(options[unit])
            if admitted and shrinker.same_bug(admitted):
                return threshold._replace(units=(unit,))
            if not admitted or family(admitted.kernels) != shrinker.best.family:
                break  # the higher stride would fail in either unit, so it says nothing unless the lower has passed
    return threshold
