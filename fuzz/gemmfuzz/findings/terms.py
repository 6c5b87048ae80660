"""From the words of a BLAS to those of a user whose function is given arrays."""

import re

from gemmharness.model import Call, Interface, Matrix
from gemmharness.operators.declared import DeclaredCall

_MATRIX = re.compile(r"(?<![\w=])([ABC])\b")


def operands_of(case: Call) -> tuple[Matrix, ...]:
    return case.product.matrices[: len(case.operands)]


def layout_of(x: Matrix) -> str:
    return "column-major" if x.outer else "row-major"


def in_own_terms(text: str, case: Call, interface: Interface | None) -> str:
    """For a text about the case: `lda` becomes `a.stride(0)`, and `A transposed` becomes `a column-major`."""
    if not interface:
        return text
    if isinstance(case, DeclaredCall):
        return _of_tensors(text, case)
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


def _of_tensors(text: str, case: DeclaredCall) -> str:
    """Its fields number a tensor's strides as if that were row-major."""
    words = {"algo": "config"} if "algo " in text else {}
    for x in case.tensors:
        words |= {x.offset_field: f"{x.name}.storage_offset()", "the auxiliary output": "aux"}
        if x.title != x.name and x.title not in (*case.sizes, *case.operator.layouts):
            words |= {x.title: x.name, f"the {x.name}": x.name}
        last_two = [f"{x.name}.stride({at})" for at in range(len(x.shape))][-2:]
        words |= dict(zip(last_two, reversed(last_two), strict=True)) if x.is_turned else {}
    return re.sub(rf"(?<![\w.])(?:{'|'.join(map(re.escape, words))})(?!\w)", lambda found: words[found[0]], text)
