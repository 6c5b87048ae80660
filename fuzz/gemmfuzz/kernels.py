"""A kernel's family: its name without tile sizes, types and architecture."""

import re

_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)")
_SAYS_NOTHING = re.compile(r"|sm\d+\w?|maxwell|pascal|volta|turing|ampere|hopper|blackwell|internal|detail|kernel\d*", re.I)


def family(kernels: tuple[str, ...]) -> str:
    """The family of the first kernel of a call, or "" where kernels have no names."""
    if not kernels:
        return ""
    name, removed = kernels[0], 1
    while removed:
        name, removed = _BRACKETS.subn("", name)
    words = re.split(r"::|_", (name.split() or [""])[-1])
    return next((word for word in words if not _SAYS_NOTHING.fullmatch(word)), words[-1])
