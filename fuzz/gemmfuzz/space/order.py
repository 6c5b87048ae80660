"""What "simpler" means. Every move obeys it, but for one to a recommended algorithm, so shrinking ends."""

import math
import re
from collections.abc import Iterator

from gemmfuzz.space.edit import is_large
from gemmharness.model.call import DIMENSIONS, Case
from gemmharness.model.dtypes import plain, type_rank
from gemmharness.model.tensor import Tensor
from gemmharness.model.units import GIB, MIB

ROOMY = 16 * GIB  # a reproducer that spans about this much still runs on most machines

TAIL = "a partial tile"  # what a bug needs if only whole tiles along every size cure it

# The traits for which a kernel has code of its own.
PATHS = ("split-K", "alpha = 0", "k = 0", "an empty output")

# Plain values that select code of their own, so that a bug may need one.
PLAIN: dict[str, int | str] = {"beta": 0, "transa": "N", "transb": "N"}


def traits(case: Case) -> frozenset[str]:
    """How a case departs from the plainest one. What a shrunk case still has, its bug needs."""
    found = {
        f"type {case.types}": case.types not in plain("f32"),
        "row-major order": case.order != "col",
        "A transposed": case.transa != "N",
        "B transposed": case.transb != "N",
        "alpha = 0" if case.alpha == 0 else "alpha ≠ 1": case.alpha != 1,
        "beta ≠ 0": case.beta != 0,
        "beta ≠ 1": case.beta not in (0, 1),
        "D apart from C": case.ldd is not None,
        "a bias": "bias" in case.epilogue,
        "ReLU": "relu" in case.epilogue,
        "an auxiliary output": "aux" in case.epilogue,
        "split-K": case.algo.get("splitk", 1) > 1,
        "the 64-bit entry point": bool(case.algo.get("wide")),
        "an empty output": not case.m or not case.n,
        "k = 0": not case.k,
    }
    of_operands = (trait for operand in case.operands for trait in _operand_traits(case, operand))
    return frozenset((*(trait for trait, present in found.items() if present), *of_operands))


def shown_name(operand: str) -> str:
    """C and D go by one name, since a bug in the output shows in whichever the case has."""
    return {"d": "C", "aux": "the auxiliary output"}.get(operand) or (
        f"the {operand}" if operand[1:] else operand.upper()
    )


def told_apart(trait: str, case: Case) -> str:
    """For a reader of this very case: a trait of its D that is none of its C's is said of D."""
    if case.ldd is None or trait in _operand_traits(case, case.operand("c")):
        return trait
    return re.sub(r"\bC\b", "D", trait) if trait in _operand_traits(case, case.output) else trait


def _operand_traits(case: Case, operand: Tensor) -> Iterator[str]:
    name = shown_name(operand.name)
    if side := case.placement and case.placement.side(operand):
        yield (
            f"{name} across a 4 GiB address line" if side == "line" else f"the {side} of {name} against unmapped memory"
        )
    if operand.offset:
        yield f"a base offset in {name}"
    if abs(operand.step) != 1:
        yield f"a step {'between the rows' if operand.step else 'of 0'} in {name}"
    if min(operand.strides) < 0:
        yield f"a negative stride in {name}"
    for axis in operand.axes if operand.elements else ():
        if axis.padding > 0:
            yield f"a gap between the members of {name}" if axis.is_batch else f"padding in {name}"
        elif axis.padding:
            yield f"{'an overlapping stride' if axis.stride else 'a stride of 0'} in {name}"


def simplicity(case: Case) -> tuple[int, ...]:
    """Lower is simpler.

    Memory comes first while a plain allocation would take too much of it. Below that, elements do: they are what a
    reader checks by hand, and a fixed shape makes one bug's thresholds agree. Memory counts by powers of two, so that
    a few bytes outweigh neither the shape nor the type. An empty dimension counts as 1, and as a trait.
    """
    m, n, k = (max(getattr(case, field), 1) for field in DIMENSIONS)
    given = [operand for operand in case.operands if operand.role != "scratch"]
    span = sum(operand.span for operand in given)
    return (
        round(math.log2(max(span, ROOMY))),
        case.batch * (m * k + k * n + m * n),
        m + n + k,
        case.order != "col",
        k,
        n,
        case.ldd is not None,
        sum(is_large(axis) for axis in case.axes if not axis.is_batch),
        round(math.log2(max(span, MIB))),
        *type_rank(case.types),
        len(traits(case)),
        sum(side == "line" for _, side in (case.placement.flush if case.placement else ())),
        sum(axis.stride for axis in case.axes),
        sum(operand.offset + 2 * abs(operand.step) + sum(x < 0 for x in operand.strides) for operand in given),
        sum(getattr(case, f"step_{operand.name}") is not None for operand in case.matrices),
        sum(2 * abs(scalar) + (scalar < 0) for scalar in (case.alpha - 1, case.beta)),
        case.placement is not None and case.placement.guard == "dense",
        case.placement is not None and case.placement.guard == "fence",
        (case.transa + case.transb).count("C"),
        len(case.algo.without("workspace") if "id" in case.algo else case.algo),
        *(case.algo.get(name, 0) for name in ("id", "splitk")),
        sum(case.algo.without("workspace").values()),
        case.seed,
    )
