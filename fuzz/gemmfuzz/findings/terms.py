"""From the words of a BLAS to those of a user whose function is given arrays."""

import re

from gemmharness.model import Call, Interface, Matrix

_MATRIX = re.compile(r"(?<![\w=])([ABC])\b")


def operands_of(case: Call) -> tuple[Matrix, ...]:
    return case.product.matrices[: len(case.operands)]


def layout_of(x: Matrix) -> str:
    return "column-major" if x.outer else "row-major"


def in_own_terms(text: str, case: Call, interface: Interface | None) -> str:
    """For a text about the case: `lda` becomes `a.stride(0)`, and `A transposed` becomes `a column-major`."""
    if not interface:
        return text
    for x in operands_of(case):
        text = text.replace(f"ld{x.name} × columns", f"ld{x.name} × {x.dims[1].size}")
    if interface.arrays == "pointers":
        return text
    plain, turned = ("row-major", "column-major")[:: 1 if case.order == "row" else -1]
    for x in operands_of(case):
        name, upper, first = x.name, x.title, int(interface.batched)
        words = {
            f"ld{name}": f"{name}.stride({first + x.outer})",
            f"step_{name}": f"{name}.stride({first + 1 - x.outer})",
            f"stride_{name}": f"{name}.stride(0)",
            f"offset_{name}": f"{name}.storage_offset()",
            f"(?:{upper} not transposed|trans{name}=N)": f"{name} {plain}",
            f"(?:{upper} transposed|trans{name}=T)": f"{name} {turned}",
        }
        for ours, theirs in words.items():
            text = re.sub(rf"\b{ours}\b", theirs, text)
    return _MATRIX.sub(lambda found: found[1].lower(), text).replace("algo ", "config ")
