"""Telling a call that is compiling its kernel from one that hangs."""

import sys
import threading
import time
import traceback
from concurrent.futures import Future
from typing import Any

from gemmharness.process.status import Status

_TICK = 0.05
_MOST_SECONDS = 900  # of one call
_COMPILERS = (
    *("triton.compiler", "triton.runtime.build", "cupy.cuda.compiler", "numba.core", "numba.cuda.compiler"),
    *("torch._dynamo.convert_frame", "torch._inductor.compile_fx", "torch.utils.cpp_extension", "jax._src.compiler"),
    *("gemmharness.user.nvcc", __name__, "subprocess", "importlib._bootstrap"),
)


def compiled(kernel: Future[Any]) -> bool:
    """Waits for another thread's compiler, with the target's clock stopped."""
    return kernel.exception() is None


class CompilerWatch:
    """Looks at the main thread's stack now and then, and stops the target's clock while a compiler is on it.

    The clock stays stopped until the next look, so a compiler that holds the interpreter's lock is covered too.
    """

    def __init__(self, status: Status) -> None:
        self._status, self._main = status, threading.get_ident()
        self.sightings = 0
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        was_compiling = False
        while True:
            time.sleep(_TICK)
            since, _ = self._status.in_hand()
            if is_compiling := bool(since) and self._in_a_compiler():
                self.sightings += 1
                self._status.excuse(since + _MOST_SECONDS)
            elif was_compiling:
                self._status.excuse(time.monotonic())
            was_compiling = is_compiling

    def _in_a_compiler(self) -> bool:
        frames = traceback.walk_stack(sys._current_frames()[self._main])
        return any(str(frame.f_globals.get("__name__")).startswith(_COMPILERS) for frame, _ in frames)
