"""Laying generated code out in lines of ordinary width."""

import re
from collections.abc import Iterable, Mapping

WIDTH = 120
_INDENT = "    "
_PIECE = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|  (?://|#) .*|.)""")
_HEADERS = {  # and what shows that a program needs each. nvcc includes the rest by itself
    "complex": r"std::complex", "set": r"std::set", "complex.h": r" complex\b", "math.h": r"ldexpf",
    "signal.h": r"psignal", "stdint.h": r"(?s)(?=.*mmap\().*int\d+_t", "stdio.h": r"", "stdlib.h": r"on_exit",
    "string.h": r"\bmemset", "sys/mman.h": r"mmap\(", "unistd.h": r"_exit", "cuda.h": r"cuMem",
}  # fmt: skip


def headers(code: str) -> list[str]:
    return [name for name, pattern in _HEADERS.items() if re.search(pattern, code)]


def modules(code: str, names: str) -> str:
    """Those of them that some Python uses."""
    return ", ".join(name for name in names.split() if re.search(rf"(?<![\w.]){name}\.", code))


def assignments(pairs: Iterable[tuple[str, str]]) -> str:
    """For Python, with as many on each line as fit."""
    groups: list[list[tuple[str, str]]] = []
    for pair in pairs:
        if not groups or sum(len(x) + 2 for each in (*groups[-1], pair) for x in each) > WIDTH - len(_INDENT):
            groups.append([])
        groups[-1].append(pair)
    return "\n".join(" = ".join(map(", ".join, zip(*group, strict=True))) for group in groups)


def definitions(values: Mapping[str, object], start: str, between: str, end: str) -> str:
    return start + between.join(f"{name} = {value}" for name, value in values.items()) + end if values else ""


def tidy(code: str) -> str:
    return "\n".join(line.rstrip() for line in code.splitlines() if line.strip())


def indented(code: str) -> str:
    return "\n".join(_INDENT + line for line in tidy(code).splitlines())


def packed(statements: Iterable[str]) -> str:
    """Short ones share a line. One in a loop has its own, where no other can be taken for part of it."""
    lines = [""]
    for each in statements:
        if "//" in lines[-1] or "FOR(" in lines[-1] + each or len(lines[-1]) + len(each) >= WIDTH - len(_INDENT):
            lines.append("")
        lines[-1] = f"{lines[-1]} {each}".strip()
    return "\n".join(lines)


def wrapped(code: str, *, only_in_brackets: bool = False) -> str:
    return "\n".join(piece for line in code.split("\n") for piece in _wrapped(line, only_in_brackets))


def _wrapped(line: str, only_in_brackets: bool) -> list[str]:
    """Breaks after a comma or an operator, as far outside the brackets as leaves the line half full."""
    indent, lines, depth = line[: len(line) - len(line.lstrip())], [], 0
    if only_in_brackets and len(line) > WIDTH and ": print(" in line:
        condition, _, rest = line.partition(": print(")
        return [*_wrapped(f"{condition}:", True), *_wrapped(f"{indent}{_INDENT}print({rest}", True)]
    ending = " \\" if line.startswith("#define") else ""
    while len(line) > WIDTH and not line.lstrip().startswith(("//", "# ")):
        breaks, at, level = [], 0, depth
        for piece in _PIECE.findall(line):
            level += (piece in "([{") - (piece in ")]}")
            follows = line[:at].endswith(
                (",", "||", "&&", " +") if only_in_brackets else (",", "||", "&&", " +", ";", ")")
            )
            if piece == " " and follows and at + len(ending) <= WIDTH and (level or not only_in_brackets):
                fits = len(indent + _INDENT) + len(line) - at <= WIDTH
                breaks.append((fits or at > WIDTH * 3 // 4, -level, at))
            at += len(piece)
        if not breaks:
            break
        _, outside, at = max(breaks)
        lines.append(line[:at] + ending)
        line, depth = indent + _INDENT + line[at + 1 :], -outside
    return [*lines, line]


FILTERS = (headers, modules, assignments, definitions, tidy, indented, packed, wrapped)
