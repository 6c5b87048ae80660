"""Where an ld starts to fail, and what moves that point."""

from typing import NamedTuple

from gemmfuzz.edit import change, congruent, reshape, retype
from gemmfuzz.kernels import family
from gemmfuzz.shrink.shrinker import Shrinker
from gemmharness.case import Case
from gemmharness.operand import Operand


class Threshold(NamedTuple):
    operand: Operand  # at the first failing ld
    scope: str  # "extent" if more columns lower the threshold, else "stride"
    units: tuple[str, ...] = ("bytes", "elements")  # what it may be counted in

    def measure(self, operand: Operand) -> int:
        return operand.ld * (max(operand.columns - 1, 1) if self.scope == "extent" else 1)

    def reached(self, case: Case) -> bool:
        """In every unit that it may be counted in."""
        operand, least = case.operand(self.operand.name), self.measure(self.operand)
        value = self.measure(operand)
        return (
            operand.outer == self.operand.outer
            and ("elements" not in self.units or value >= least)
            and ("bytes" not in self.units or value * operand.dtype.size >= least * self.operand.dtype.size)
        )


def measure_threshold(shrinker: Shrinker) -> Threshold | None:
    """For a case at its threshold: does a smaller ld fail too, given more columns?"""
    if not shrinker.far:
        return None
    case = shrinker.case
    operand = case.operand(shrinker.far[0])
    lower = change(case, {operand.ld_field: max(congruent(operand.ld * 3 // 4, operand.ld), operand.rows)})
    wider = (shrinker.admit(reshape(lower, {operand.columns_field: operand.columns * times})) for times in (2, 3, 4))
    return Threshold(operand, "extent" if any(each and shrinker.same_bug(each) for each in wider) else "stride")


def settle_unit(shrinker: Shrinker, threshold: Threshold) -> Threshold:
    """Tells bytes from elements, if the bug also shows with an element of another size."""
    case, name = shrinker.case, threshold.operand.name
    for types in shrinker.harness.description.domain.types:
        options = {"elements": retype(case, types, keep_bytes=False), "bytes": retype(case, types, keep_bytes=True)}
        if options["elements"].operand(name).dtype.size == threshold.operand.dtype.size:
            continue
        for unit, each in sorted(options.items(), key=lambda option: option[1].operand(name).ld):
            placed = shrinker.admit(each)
            if placed and shrinker.same_bug(placed):
                return threshold._replace(units=(unit,))
            if not placed or family(shrinker.harness.probe(placed)) != shrinker.best.family:
                break  # the higher ld would fail in either unit, so it says nothing unless the lower has passed
    return threshold
