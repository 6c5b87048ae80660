"""Changing a case while keeping it valid."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gemmharness.case import Case
from gemmharness.dtypes import Types
from gemmharness.operand import Operand
from gemmharness.units import ceil_div

ALIGNMENT = 64  # lds that agree modulo this many elements are in the same alignment class
_FAR = 4096


def is_far(operand: Operand) -> bool:
    """Whether the ld is a value in its own right, rather than the rows and some padding."""
    return operand.padding > _FAR


def change(case: Case, changes: dict[str, Any]) -> Case:
    """`replace`, for fields whose names are worked out."""
    return replace(case, **changes)


def reshape(case: Case, changes: dict[str, Any], *, hold: bool = False) -> Case:
    """Changes dimensions or transposes. Padding follows the rows; a far ld stays, as all do with `hold`."""
    packed = change(case, changes | {operand.ld_field: None for operand in case.operands})
    lds = {
        old.ld_field: max(old.ld, new.ld) if hold or is_far(old) else new.ld + old.padding
        for old, new in zip(case.operands, packed.operands, strict=True)
    }
    return change(packed, lds)


def retype(case: Case, types: Types, *, keep_bytes: bool) -> Case:
    """Changes the types. With `keep_bytes`, each far ld keeps its length in bytes."""
    retyped = change(case, types._asdict())
    lds = {
        old.ld_field: max(ceil_div(old.ld * old.dtype.size, new.dtype.size), new.rows)
        for old, new in zip(case.operands, retyped.operands, strict=True)
        if keep_bytes and is_far(old)
    }
    return change(retyped, lds)


def congruent(least: int, like: int) -> int:
    """The first value from `least` on in the alignment class of `like`."""
    return least + (like - least) % ALIGNMENT


def relax(case: Case, names: Iterable[str]) -> Case:
    """Brings the named operands' columns close together, keeping their alignment and some padding."""
    operands = map(case.operand, names)
    return change(case, {op.ld_field: min(op.ld, congruent(op.rows + 1, op.ld)) for op in operands})
