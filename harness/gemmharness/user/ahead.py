"""Compiling the Triton kernels of a batch side by side, where each call would wait for its own."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from gemmharness.model import Deferred
from gemmharness.process.compiling import compiled

_MOST_THREADS = 12


class Ahead:
    """A call is put off only before its first Triton launch: between two, its state might be half made."""

    def __init__(self, triton: Any) -> None:
        self._triton, self._compile, run = triton, triton.compiler.compile, triton.JITFunction.run
        self._threads = ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MOST_THREADS))
        self._kernels: dict[tuple[str, str], Future[Any]] = {}
        self._is_allowed = self._has_launched = False

        def launch(*arguments: object, **named: object) -> Any:
            kernel = run(*arguments, **named)
            self._has_launched = True
            return kernel

        triton.compiler.compile, triton.JITFunction.run = self._kernel, launch

    @classmethod
    def if_imported(cls) -> "Ahead | None":
        return cls(triton) if (triton := sys.modules.get("triton")) else None

    @contextmanager
    def allowed(self) -> Iterator[None]:
        self._is_allowed = True
        try:
            yield
        finally:
            self._is_allowed = False

    def begin_call(self) -> None:
        self._has_launched = False

    def _kernel(self, source: Any, *arguments: object, **named: object) -> Any:
        if not isinstance(source, self._triton.compiler.ASTSource):
            return self._compile(source, *arguments, **named)
        key = source.hash(), repr((arguments, named))
        if self._is_allowed and not self._has_launched:
            if is_new := key not in self._kernels:
                self._kernels[key] = self._threads.submit(self._built, source, arguments, named)
            if is_new or not self._kernels[key].done():
                raise Deferred
        ahead = self._kernels.pop(key, None)
        return ahead.result() if ahead and compiled(ahead) else self._compile(source, *arguments, **named)

    def _built(self, source: Any, arguments: tuple[object, ...], named: dict[str, object]) -> Any:
        kernel = self._compile(source, *arguments, **named)
        with suppress(Exception):  # the launch meets it again. Its launcher is C, and is kept on disk
            self._triton.runtime.driver.active.launcher_cls(source, kernel.metadata)
        return kernel
