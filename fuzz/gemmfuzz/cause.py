"""Saying why a shrunk case fails, claiming no more than it and its control show."""

from collections.abc import Iterator
from typing import NamedTuple

from gemmfuzz import boundaries
from gemmfuzz.failure import Failure
from gemmfuzz.shrink.order import traits
from gemmfuzz.threshold import Threshold
from gemmharness.case import Case

_MAX_MULTIPLIER = 1024


class Explanation(NamedTuple):
    title: str
    cause: str


def explain(failure: Failure, control: Case | None, threshold: Threshold | None, *, only_with_nan: bool) -> Explanation:
    case = failure.case
    family = f" in {failure.family}" if failure.family else ""
    if control and (fitting := formulas(control, case, threshold)):
        first, *others = fitting
        what = "Grid limit" if "blocks" in first else "Overflow"
        also = f" The same pair also fits: {'; '.join(others[:3])}." if others else ""
        cause = f"{what}: {first} in the failing case and not in the control.{_scope(threshold)}{also}"
        return Explanation(f"{what}{family}: {first}", cause)
    if threshold:
        start = f"{threshold.operand.ld_field} = {threshold.operand.ld:,}"
        return Explanation(
            f"Failure{family} from {start}",
            f"It fails from {start}, where no product that was tried meets a 32-bit edge.{_scope(threshold)}",
        )
    symptom = failure.symptom[0].upper() + failure.symptom[1:]
    needs = sorted(traits(case))
    sentences = [f"{symptom}."]
    if not boundaries.case_bands(case):
        sentences.append("No size or stride is near a 32-bit edge.")
    if needs:
        sentences.append(f"Shrinking could not remove: {'; '.join(needs)}.")
    if only_with_nan:
        source = "padding" if case.beta else "padding, or the old C,"
        sentences.append(f"The result is right when {source} is finite and wrong when NaN: it is multiplied by zero.")
    return Explanation(f"{symptom}{family}", " ".join(sentences))


def unshrunk(failure: Failure, why: str) -> Explanation:
    family = f" in {failure.family}" if failure.family else ""
    return Explanation(f"Not shrunk: {failure.symptom}{family}", f"Unknown: {why}.")


def formulas(control: Case, case: Case, threshold: Threshold | None) -> list[str]:
    """What crosses an edge between the two: best of the threshold's own scope, and best by reaching the edge."""
    units = (*(threshold.units if threshold else ("bytes", "elements")), "blocks")
    for scope in (threshold.scope, "stride") if threshold else ("shape", "extent", "stride"):
        for verb in ("reaches", "exceeds"):
            crossings = (
                formula
                for product in boundaries.PRODUCTS
                for edge in product.edges
                if product.scope == scope and edge.unit in units
                for formula in _crossings(control, case, product, edge, verb)
            )
            if found := list(dict.fromkeys(crossings)):
                return _narrow_integer(threshold) + found
    return []


def _narrow_integer(threshold: Threshold | None) -> list[str]:
    """A multiplier larger than the number of columns is no better a guess than an ld held in fewer bits."""
    if threshold is None or threshold.scope != "stride" or "elements" not in threshold.units:
        return []
    operand = threshold.operand
    edge = min(edge.count(operand) for edge in boundaries.EDGES if edge.unit in threshold.units)
    if operand.ld.bit_count() == 1 and operand.ld * operand.columns < edge:
        return [f"{operand.ld_field} reaches 2^{operand.ld.bit_length() - 1} elements"]
    return []


def _crossings(
    control: Case, case: Case, product: boundaries.Product, edge: boundaries.Edge, verb: str
) -> Iterator[str]:
    least = 1 if product.edges is boundaries.GRID else 2
    for old, new in zip(control.operands, case.operands, strict=True):
        for tile in range(least, _MAX_MULTIPLIER + 1) if product.tiled else (1,):
            if product.of(old, tile) < edge.count(new) + (verb == "exceeds") <= product.of(new, tile):
                size = f" × {new.dtype.size} bytes" if edge.unit == "bytes" else ""
                yield f"{product.spell(new, tile)}{size} {verb} {str(edge).removesuffix(' bytes')}"


def _scope(threshold: Threshold | None) -> str:
    if not threshold:
        return ""
    field = threshold.operand.columns_field
    if threshold.scope == "extent":
        return f" A smaller {threshold.operand.ld_field} fails too when {field} is larger."
    return f" A larger {field} did not lower the threshold."
