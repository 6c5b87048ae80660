"""The steps from line to line that a call takes through the user's Python."""

import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from types import CodeType, FrameType
from typing import Any

from gemmharness.model import Site

_MOST_EVENTS = 5000  # in one call, after which a loop runs at full speed
_LIBRARIES = {
    *sys.stdlib_module_names,
    *("gemmfuzz", "gemmharness", "numpy", "ml_dtypes", "scipy", "torch", "triton", "cupy", "cupyx", "cuda"),
    *("cupy_backends", "numba", "llvmlite", "jax", "jaxlib", "sympy", "cutlass", "setuptools"),
}


def is_a_library(module: object) -> bool:
    """By the module's name."""
    return str(module).partition(".")[0] in _LIBRARIES


def last_line(frames: Iterable[tuple[FrameType, int]]) -> Site | None:
    """Of the user's own, in frames that go from the outermost to the innermost."""
    named = ((str(frame.f_globals.get("__name__")), frame.f_code.co_filename, line) for frame, line in frames)
    own = [Site(file=file, line=line) for name, file, line in named if not is_a_library(name) and name[:2] != "__"]
    return own[-1] if own else None


@contextmanager
def traced(steps: set[int], user_file: str) -> Iterator[None]:
    """Adds a number for each step, which is the same in every process."""
    left = _MOST_EVENTS

    def on_call(frame: FrameType, event: str, argument: object) -> Any:
        file = frame.f_code.co_filename
        if (is_a_library(frame.f_globals.get("__name__")) and file != user_file) or file[:1] == "<":
            return None
        function, last = _number(frame.f_code), 0

        def on_line(frame: FrameType, event: str, argument: object) -> Any:
            nonlocal left, last
            line = 0 if event == "return" else (frame.f_lineno or 0) & 0x3FFF
            steps.add(function << 28 | last << 14 | line)
            left, last = left - 1, line
            if left < 0:
                sys.settrace(None)
            return on_line

        return on_line

    before = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(before)


@cache
def _number(code: CodeType) -> int:
    name = f"{code.co_filename.rpartition('/')[2]} {code.co_qualname}"
    return zlib.crc32(name.encode(errors="replace"))
