"""A kernel's name as a person reads it, and its family: the name without tile sizes, types and architecture."""

import re
from functools import lru_cache
from itertools import takewhile

_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)| \[clone [^]]*]")
_NOISE = re.compile(r"|sm\d+\w?|maxwell|pascal|volta|turing|ampere|hopper|blackwell|internal|detail|[Kk]ernel\d*")


def short_name(kernel: str) -> str:
    """Without its return type, template arguments and parameters. CUTLASS's launcher has the name as its argument."""
    if launched := re.search(r"\bKernel\d*<(\w+)>", kernel):
        return launched[1]
    outermost = _bare(kernel.replace("(anonymous namespace)::", "")).partition("::{lambda")[0].removesuffix(" const")
    return (outermost.split() or [kernel])[-1].removeprefix("internal::")


def _bare(kernel: str) -> str:
    name, removed = kernel, 1
    while removed:
        name, removed = _BRACKETS.subn("", name)
    return name


def families(kernels: tuple[str, ...]) -> set[str]:
    """Of every kernel of a call."""
    return {family((each,)) for each in kernels} or {""}


@lru_cache(1 << 14)
def family(kernels: tuple[str, ...]) -> str:
    """The family of the first kernel of a call, or "" where kernels have no names."""
    if not kernels:
        return ""
    name = _bare(kernels[0])
    words = re.split(r"::|_", (name.split() or [""])[-1])
    start = next((index for index, word in enumerate(words) if not _NOISE.fullmatch(word)), len(words) - 1)
    if name == kernels[0]:  # a generated name, in which every later word is a parameter
        return words[start]
    rest = takewhile(lambda word: word.isalpha() and word.islower() and not _NOISE.fullmatch(word), words[start + 1 :])
    return "_".join((words[start], *rest))
