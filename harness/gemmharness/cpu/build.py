"""Builds C for this very processor, once, into the user's cache."""

import ctypes
import hashlib
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_FLAGS = ("-x", "c", "-O3", "-fno-strict-aliasing", "-shared", "-fPIC")
_TUNINGS = (("-march=native",), ())
_SECONDS = 45  # both tries must end before a silent worker is given up
_WRITABLE_BY_OTHERS = 0o022


def c_compiler() -> list[str]:
    return shlex.split(os.environ.get("CC", "")) or ["cc"]


def library(source: str) -> ctypes.CDLL | None:
    """None if there is no compiler, or nowhere to keep what it makes."""
    # A home may be shared by machines with different processors.
    name = hashlib.sha256(repr((source, c_compiler(), _FLAGS, _features())).encode()).hexdigest()[:32]
    for folder in _folders():
        path = folder / f"{name}.so"
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            if not _is_private(folder):
                continue
            return ctypes.CDLL(str(path)) if path.exists() or _compile(source, path) else None
    return None


def _folders() -> Iterator[Path]:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    if cache.is_absolute():
        yield cache / "gemmfuzz"
    yield Path(os.environ.get("TMPDIR") or "/tmp").absolute() / f"gemmfuzz-cache-{os.getuid()}"


def _is_private(folder: Path) -> bool:
    """Code is loaded from it, so nobody else may have put any there, or be able to point a link elsewhere."""
    status = folder.stat()
    return folder.lstat().st_uid == status.st_uid == os.getuid() and not status.st_mode & _WRITABLE_BY_OTHERS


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
