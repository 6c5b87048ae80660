"""What "simpler" means. Every shrink pass obeys it, which is also why shrinking ends."""

import math

from gemmharness.case import Case
from gemmharness.dtypes import ALL_TYPES, Types, plain
from gemmharness.units import GIB, MIB

ROOMY = 16 * GIB  # a reproducer that spans about this much still runs on most machines


def traits(case: Case) -> frozenset[str]:
    """How a case departs from the plainest one. What a shrunk case still has, its bug needs."""
    found = {
        f"type {case.types}": case.types != plain("f32"),
        "row-major order": case.order != "col",
        "A transposed": case.transa != "N",
        "B transposed": case.transb != "N",
        "alpha = 0" if case.alpha == 0 else "alpha ≠ 1": case.alpha != 1,
        "beta ≠ 0": case.beta != 0,
    }
    for operand in case.operands:
        name = operand.name.upper()
        side = case.placement.side(operand) if case.placement else None
        found[f"padding in {name}"] = operand.padding > 0
        found[f"a base offset in {name}"] = operand.offset > 0
        found[f"the {side} of {name} against unmapped memory"] = side is not None
    return frozenset(trait for trait, present in found.items() if present)


def type_rank(types: Types) -> int:
    return ALL_TYPES.index(types) if types in ALL_TYPES else len(ALL_TYPES)


def simplicity(case: Case) -> tuple[int, ...]:
    """Lower is simpler.

    Memory comes first while a plain allocation would take too much of it. Below that, elements do: they are what a
    reader checks by hand, and a fixed shape makes one bug's thresholds agree. Memory counts by powers of two, so that
    a few bytes outweigh neither the shape nor the type.
    """
    return (
        round(math.log2(max(case.span, ROOMY))),
        sum(operand.elements for operand in case.operands),
        case.m + case.n + case.k,
        case.order != "col",
        case.k,
        case.n,
        round(math.log2(max(case.span, MIB))),
        type_rank(case.types),
        len(traits(case)),
        case.span,
        sum(operand.offset for operand in case.operands),
        sum(2 * abs(scalar) + (scalar < 0) for scalar in (case.alpha - 1, case.beta)),
        case.placement is not None and case.placement.guard == "dense",
        case.placement is not None and case.placement.guard == "fence",
        (case.transa + case.transb).count("C"),
        case.seed,
    )
