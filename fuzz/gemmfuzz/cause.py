"""Saying why a shrunk case fails, claiming no more than it and its control show."""

from collections.abc import Iterator
from typing import NamedTuple

from gemmfuzz import boundaries
from gemmfuzz.failure import Failure
from gemmfuzz.shrink.order import traits
from gemmfuzz.signature import Threshold
from gemmharness.case import Case

_MAX_MULTIPLIER = 1024


class Explanation(NamedTuple):
    title: str
    cause: str


def explain(failure: Failure, control: Case | None, threshold: Threshold | None, *, only_with_nan: bool) -> Explanation:
    case = failure.case
    family = f" in {failure.family}" if failure.family else ""
    formulas = list(dict.fromkeys(_crossings(control, case, threshold))) if control else []
    if formulas:
        first, *others = formulas
        what = "Grid limit" if "blocks" in first else "32-bit overflow"
        cause = f"{what}: {first} in the failing case and not in the control."
        if others:
            cause += f" The same pair also fits: {'; '.join(others[:3])}."
        return Explanation(f"{what}{family}: {first}", cause + _scope(threshold))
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


def _crossings(control: Case, case: Case, threshold: Threshold | None) -> Iterator[str]:
    """The products that are below an edge in the control and not in the case, or on it and then past it."""
    products = [each for each in boundaries.PRODUCTS if not threshold or each.scope == threshold.scope]
    if not threshold:
        products.sort(key=lambda each: each.scope != "shape")
    for verb, slack in (("reaches", 0), ("exceeds", 1)):
        crossings = [
            (product, new, edge, tile)
            for product in products
            for edge in product.edges
            for old, new in zip(control.operands, case.operands, strict=True)
            for tile in (range(1 + (product.scope == "stride"), _MAX_MULTIPLIER + 1) if product.tiled else (1,))
            if product.of(old, tile) < edge.count(new) + slack <= product.of(new, tile)
        ]
        for product, operand, edge, tile in crossings:
            formula = product.spell(operand, tile)
            if edge.unit == "bytes":
                yield f"{formula} × {operand.dtype.size} bytes {verb} {str(edge).removesuffix(' bytes')}"
            else:
                yield f"{formula} {verb} {edge}"
        if crossings:
            return


def _scope(threshold: Threshold | None) -> str:
    if not threshold:
        return ""
    field = threshold.operand.columns_field
    if threshold.scope == "extent":
        return f" A smaller {threshold.operand.ld_field} fails too when {field} is larger."
    return f" A larger {field} did not lower the threshold."
