"""The planted kernels that `gemmfuzz selftest` hunts in: what each holds, and building it for the host."""

import os
import shlex
import subprocess
from pathlib import Path
from typing import NamedTuple

from gemmharness import device
from gemmharness.errors import CannotTest
from gemmharness.targets import Spec


class Planted(NamedTuple):
    name: str
    defines: str
    shrinks_to: dict[str, int] | None  # None for a correct kernel

    def source(self, entry: str) -> str:
        defines = "".join(f"#define {each.replace('=', ' ')}\n" for each in self.defines.split())
        return defines + device.source("elements.h", "planted.h", entry)


PLANTED = {
    row.name: row
    for row in (
        Planted("correct", "DEPTH=8 SIGNED_STAGGER=0", None),
        Planted("origin-8", "DEPTH=8 SIGNED_STAGGER=1", {"m": 1, "n": 65, "k": 32, "lda": 67_108_864}),
        Planted("origin-24", "DEPTH=24 SIGNED_STAGGER=1", {"m": 1, "n": 65, "k": 96, "lda": 22_369_622}),
        Planted("origin-32", "DEPTH=32 SIGNED_STAGGER=1", {"m": 1, "n": 65, "k": 128, "lda": 16_777_216}),
    )
}


def build(planted: Planted, on: str, folder: Path) -> Spec:
    """The target for a planted kernel. The GPU's is compiled by its worker; the host's goes into `folder`."""
    if on == "cuda":
        return Spec("planted", planted.name)
    library = folder / f"lib{planted.name}.so"
    compiler = shlex.split(os.environ.get("CC") or "cc")
    command = [*compiler, "-x", "c", "-O2", "-shared", "-fPIC", "-o", str(library), "-"]
    try:
        done = subprocess.run(command, input=device.ON_HOST + planted.source("planted.c"), text=True, capture_output=True)
    except OSError:
        raise CannotTest(f"the planted kernels need a C compiler, and {compiler[0]!r} cannot be run") from None
    if done.returncode:
        raise CannotTest(f"{compiler[0]} could not build the planted kernels: {done.stderr.strip().partition(chr(10))[0]}")
    return Spec("blas", str(library))
