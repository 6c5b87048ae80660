"""Building a user's CUDA source as a shared library, once for all workers and runs."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from gemmharness.backends.cache import cache_folders
from gemmharness.model import BadInput, CannotTest

# Whatever the exported functions do not reach is dropped, so that a `main` which calls other libraries does no harm.
_FLAGS = ("-shared", "-O3", "-std=c++17", "-lineinfo", "-Xcompiler=-fPIC,-ffunction-sections", "-Xlinker=--gc-sections")


def find() -> str | None:
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    return shutil.which("nvcc") or shutil.which("nvcc", path=os.path.join(home, "bin"))


def build(source: Path, options: Sequence[str], architecture: str, appended: str = "", exports: str = "") -> Path:
    """`appended` is code to follow the source, and `exports` the one function to keep, if there is just one.

    A library is built again once any file that it includes has changed.
    """
    if not (compiler := find()):
        raise CannotTest(f"{source.name} needs nvcc, which is not on PATH or under CUDA_HOME")
    chosen = any(each.startswith(("-arch", "--gpu-", "-gencode", "--generate-code")) for each in options)
    flags = [*(x for x in _FLAGS if x[:4] != "-std" or not any(each[:4] == "-std" for each in options)), *options]
    flags += [] if chosen else [f"-gencode=arch=compute_{architecture},code=sm_{architecture}"]
    key = repr((os.path.realpath(compiler), str(source), flags, appended, exports)).encode(errors="replace")
    if not (cache := next((each for each in cache_folders() if os.access(each, os.W_OK)), None)):
        raise CannotTest("there is no folder of your own to build in; set XDG_CACHE_HOME")
    folder = cache / f"nvcc-{hashlib.sha256(key).hexdigest()[:16]}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (state := _state(folder, source)) and (library := folder / f"{state}.so").exists():
            return library
        return _compile([compiler, *flags], source, folder, appended, exports)


def _compile(command: list[str], source: Path, folder: Path, appended: str, exports: str) -> Path:
    (folder / "source.cu").unlink(missing_ok=True)
    (folder / "source.cu").symlink_to(source)  # whatever its suffix, and whatever characters its path holds
    (folder / "main.cu").write_text(f'#include "source.cu"\n{appended}\n', encoding="utf-8")
    (folder / "exports").write_text(f"{{ global: {exports}; local: *; }};", encoding="utf-8")
    (folder / "home").unlink(missing_ok=True)
    (folder / "home").symlink_to(source.parent)
    for old in folder.glob("*.so"):
        old.unlink()
    ours = [f"-I{folder}/home", "-MD", "-MF", f"{folder}/included"]
    ours += [f"-Xlinker=--version-script={folder}/exports"] if exports else []
    done = subprocess.run(
        [*command, *ours, f"{folder}/main.cu", "-o", f"{folder}/built"],
        cwd=source.parent, capture_output=True, text=True, errors="replace",
    )  # fmt: skip
    if done.returncode:
        lines = (done.stderr + done.stdout).replace(f"{folder}/source.cu", source.name).strip().splitlines()
        first = next((line for line in lines if "error" in line or "fatal" in line), "".join(lines[-1:]))
        raise BadInput(f"{source.name} does not compile: {first.replace(f'{folder}/', '').strip()[:300]}")
    return (folder / "built").rename(folder / f"{_state(folder, source) or 'once'}.so")


def _state(folder: Path, source: Path) -> str | None:
    """Of the files that the last build read, if they can all be found."""
    try:
        listed = (folder / "included").read_text(errors="surrogateescape").partition(": ")[2]
        names = (name.replace("\\ ", " ") for name in re.findall(r"(?:\\ |[^\s\\])+", listed))
        stamps = [(each.st_mtime_ns, each.st_size) for each in (os.stat(source.parent / name) for name in names)]
    except OSError:
        return None
    return hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]
