"""Builds C for this very processor, once, into the user's cache."""

import ctypes
import hashlib
import os
import shlex
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from gemmharness.backends.cache import cache_folders

_FLAGS = ("-x", "c", "-O3", "-fno-strict-aliasing", "-shared", "-fPIC")
_TUNINGS = (("-march=native",), ())
_SECONDS = 45  # both tries must end before a silent worker is given up


def c_compiler() -> list[str]:
    return shlex.split(os.environ.get("CC", "")) or ["cc"]


def library(source: str) -> ctypes.CDLL | None:
    """None if there is no compiler, or nowhere to keep what it makes."""
    # A home may be shared by machines with different processors.
    name = hashlib.sha256(repr((source, c_compiler(), _FLAGS, _features())).encode()).hexdigest()[:32]
    for folder in cache_folders():
        path = folder / f"{name}.so"
        with suppress(OSError):
            return ctypes.CDLL(str(path)) if path.exists() or _compile(source, path) else None
    return None


def _compile(source: str, path: Path) -> bool:
    """Several workers may do so at once: the file appears whole or not at all."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        built = Path(scratch, path.name)
        for tuning in _TUNINGS:
            command = [*c_compiler(), *_FLAGS, *tuning, "-o", str(built), "-"]
            try:
                for text in ("", source):  # each new worker tries again, so a broken toolchain must fail quickly
                    subprocess.run(command, input=text.encode(), capture_output=True, timeout=_SECONDS, check=True)
            except (OSError, subprocess.SubprocessError):
                continue
            built.replace(path)
            return True
    return False


def _features() -> str:
    with Path("/proc/cpuinfo").open(encoding="utf-8", errors="replace") as lines:
        return os.uname().machine + next((line for line in lines if line.startswith(("flags", "Features"))), "")
