"""Building a planted target, which loads nothing."""

import subprocess
from pathlib import Path

from gemmharness.backends import sources
from gemmharness.backends.cpu.build import c_compiler
from gemmharness.model import CannotTest
from gemmharness.targets import Spec


def build(function: str, on: str, folder: Path, source: str = "") -> Spec:
    """A target in `folder`, around a function of `faults.h` or of `source`."""
    source = f"{sources.source('elements.h', 'planted.h', 'faults.h')}{source}\n#define PLANTED {function}\n"
    if on == "cuda":
        path = folder / f"{function}.cu"
        path.write_text(source + sources.source("planted.cu"), encoding="utf-8")
        return Spec("planted-cuda", str(path))
    path = folder / f"{function}.so"
    compile_c(sources.ON_HOST + source + sources.source("planted.c"), path, "-O1")
    return Spec("planted-cpu", str(path))


def compile_c(source: str, library: Path, *flags: str) -> None:
    command = [*c_compiler(), "-x", "c", *flags, "-shared", "-fPIC", "-o", str(library), "-"]
    try:
        done = subprocess.run(command, input=source, text=True, capture_output=True)
    except OSError:
        raise CannotTest(f"the planted kernels need a C compiler, and {command[0]!r} cannot be run") from None
    if done.returncode:
        raise CannotTest(f"{command[0]} could not build the planted kernels: {' '.join(done.stderr.split())[:200]}")
