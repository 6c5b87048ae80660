"""The length of a declared dimension: a size's name, a whole number, or + - * // on them.

A length is held as its text, in brackets unless it is one word. That text also serves as a field of the call.
"""

import ast
import operator
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

from gemmharness.model import MAX_INT, BadInput

Sizes = Mapping[str, int]

_OPERATIONS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda above, below: above // below if below else 0,
}


def checked(node: ast.expr) -> str:
    for part in _parts(node):
        is_a_number = isinstance(part, ast.Constant) and type(part.value) is int and 0 < part.value <= MAX_INT
        is_arithmetic = isinstance(part, ast.BinOp) and type(part.op) in _OPERATIONS
        if not (is_a_number or is_arithmetic or isinstance(part, ast.Name)):
            raise BadInput(f"{ast.unparse(part)} is no size: use names, whole numbers from 1, and + - * //")
    return f"({ast.unparse(node)})" if isinstance(node, ast.BinOp) else ast.unparse(node)


def is_derived(field: str) -> bool:
    return field[:1] == "(" or field.isdigit()


def bare(length: str) -> str:
    return ast.unparse(_tree(length))


def renamed(length: str, name: Callable[[str], str]) -> str:
    return re.sub(r"[A-Za-z]\w*", lambda found: name(found[0]), length)


def value(length: str, sizes: Sizes) -> int:
    return _value(_tree(length), sizes) if is_derived(length) else sizes[length]


@lru_cache(1024)
def names(length: str) -> tuple[str, ...]:
    """From left to right."""
    return tuple(dict.fromkeys(part.id for part in _parts(_tree(length)) if isinstance(part, ast.Name)))


def divisors(length: str, size: str, *, exact: bool = False) -> list[int]:
    """The numbers by which something with that size in it is divided; if `exact`, by which the size alone is."""
    quotients = (x for x in _parts(_tree(length)) if isinstance(x, ast.BinOp) and isinstance(x.op, ast.FloorDiv))
    texts = ((ast.unparse(each.left), ast.unparse(each.right)) for each in quotients)
    return [int(below) for above, below in texts if below.isdigit() and size in ([above] if exact else names(above))]


def solved(length: str, wanted: int, sizes: Sizes) -> dict[str, int]:
    """The least value of its first size that can make it so long. Nothing, if it is that long or no size can."""
    for name in names(length) if value(length, sizes) != wanted else ():
        candidates = range(1, 1 << 40)
        at = bisect_left(candidates, wanted, key=lambda each: value(length, {**sizes, name: each}))
        if at < len(candidates):
            return {name: candidates[at]}
    return {}


@lru_cache(1024)
def _tree(length: str) -> ast.expr:
    return ast.parse(length, mode="eval").body


def _parts(node: ast.expr) -> Iterator[ast.expr]:
    yield node
    for side in (node.left, node.right) if isinstance(node, ast.BinOp) else ():
        yield from _parts(side)


def _value(node: ast.expr, sizes: Sizes) -> int:
    if isinstance(node, ast.BinOp):
        return _OPERATIONS[type(node.op)](_value(node.left, sizes), _value(node.right, sizes))
    number = sizes[node.id] if isinstance(node, ast.Name) else ast.literal_eval(node)
    return int(number)
