"""Saying why a shrunk case fails, claiming no more than it and its control show."""

import re
from typing import NamedTuple

from gemmfuzz import boundaries
from gemmfuzz.edit import is_far
from gemmfuzz.failure import WRONG, Failure
from gemmfuzz.shrink.order import traits
from gemmfuzz.threshold import Threshold
from gemmharness.case import SIZES, Case
from gemmharness.operand import Axis

_MAX_MULTIPLIER = 1024


class Explanation(NamedTuple):
    title: str
    cause: str


class Crossing(NamedTuple):
    """A product that lies on one side of an edge in the control, and on the other in the failing case."""

    product: boundaries.Product
    axis: Axis
    edge: boundaries.Edge
    tile: int
    verb: str

    def __str__(self) -> str:
        if self.edge.unit == "blocks" and self.tile == 1:
            return f"{self.product.field(self.axis)} {self.verb} {self.edge}"
        size = f" × {self.axis.size} bytes" if self.edge.unit == "bytes" else ""
        return f"{self.product.spell(self.axis, self.tile)}{size} {self.verb} {str(self.edge).removesuffix(' bytes')}"


def explain(failure: Failure, control: Case | None, threshold: Threshold | None, *, only_with_nan: bool) -> Explanation:
    if control and (found := crossings(control, failure.case, threshold)):
        found.sort(key=lambda crossing: not _fits_the_shape(crossing, failure))
        first, *others = dict.fromkeys([*_narrow_integer(threshold), *map(str, found)])
        what = "Grid limit" if found[0].edge.unit == "blocks" else "Overflow"
        also = f" The same pair also fits: {'; '.join(others[:3])}." if others else ""
        notes = _scope(threshold) + _other_strides(failure.case, threshold) + also
        cause = f"{what}: {first} in the failing case and not in the control.{notes}"
        return Explanation(f"{what}{_in_family(failure)}: {first}", cause)
    if threshold:
        start = f"{threshold.axis.field} = {threshold.axis.stride:,}"
        return Explanation(
            f"Failure{_in_family(failure)} from {start}",
            f"It fails from {start}, where no product that was tried meets a 32-bit edge.{_scope(threshold)}",
        )
    return _by_symptom(failure, only_with_nan)


def unshrunk(failure: Failure, why: str) -> Explanation:
    return Explanation(f"Not shrunk: {failure.symptom}{_in_family(failure)}", f"Unknown: {why}.")


def crossings(control: Case, case: Case, threshold: Threshold | None) -> list[Crossing]:
    """Those of the threshold's own scope if there are any, and those that reach an edge rather than pass it."""
    units = (*(threshold.units if threshold else ("bytes", "elements")), "blocks")
    for scope in (threshold.scope, "stride") if threshold else ("shape", "extent", "stride"):
        for verb in ("reaches", "exceeds"):
            found = [
                Crossing(product, new, edge, tile, verb)
                for product in boundaries.PRODUCTS
                for edge in product.edges
                if product.scope == scope and edge.unit in units
                for new in case.axes
                if (old := control.axis(new.field))
                for tile in (range(1 + (scope == "stride"), _MAX_MULTIPLIER + 1) if product.tiled else (1,))
                if product.of(old, tile) < edge.count(new) + (verb == "exceeds") <= product.of(new, tile)
            ]
            if found:
                return found
    return []


def _fits_the_shape(crossing: Crossing, failure: Failure) -> bool:
    """A step of t columns is first taken with t + 1 of them. If unsigned, it wraps onto data and not into poison."""
    unsigned = crossing.edge.value > 1 << 31
    first_step = crossing.product.scope == "stride" and crossing.tile == crossing.axis.number - 1
    return first_step and (not unsigned or failure.symptom == WRONG)


def _by_symptom(failure: Failure, only_with_nan: bool) -> Explanation:
    case = failure.case
    symptom = re.sub(r"^[a-z]+\b", lambda word: word[0].title(), failure.symptom)  # but not a function's name
    needs = [f"{field} = {getattr(case, field):,}" for field in SIZES if getattr(case, field) > 1]
    needs += sorted(traits(case))
    sentences = [f"{symptom}."]
    if not boundaries.case_bands(case):
        sentences.append("No size or stride is near a 32-bit edge.")
    if needs:
        sentences.append(f"Shrinking could not do without: {'; '.join(needs)}.")
    if only_with_nan:
        source = "padding" if case.beta else "padding or the old C"
        sentences.append(f"It is right with finite poison and wrong with NaN, so {source} is multiplied by zero.")
    shape = "" if failure.stray else f" at {case.m:,} × {case.n:,} × {case.k:,}"
    return Explanation(f"{symptom}{_in_family(failure)}{shape}", " ".join(sentences))


def _in_family(failure: Failure) -> str:
    return f" in {failure.family}" if failure.family else ""


def _narrow_integer(threshold: Threshold | None) -> list[str]:
    """A multiplier larger than the number of columns is no better a guess than an ld held in fewer bits."""
    if threshold is None or threshold.scope != "stride" or "elements" not in threshold.units:
        return []
    axis = threshold.axis
    edge = min(edge.count(axis) for edge in boundaries.EDGES if edge.unit in threshold.units)
    if axis.stride.bit_count() == 1 and axis.stride * axis.number < edge:
        return [f"{axis.field} reaches 2^{axis.stride.bit_length() - 1} elements"]
    return []


def _other_strides(case: Case, threshold: Threshold | None) -> str:
    others = (each for each in case.axes if threshold and is_far(each) and each.field != threshold.axis.field)
    return "".join(f" It also needs {each.field} = {each.stride:,}." for each in others)


def _scope(threshold: Threshold | None) -> str:
    if not threshold:
        return ""
    field = threshold.axis.count_field
    if threshold.scope == "extent":
        return f" A smaller {threshold.axis.field} fails too when {field} is larger."
    return f" A larger {field} did not lower the threshold."
