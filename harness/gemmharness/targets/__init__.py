"""Naming a target, which loads nothing, and loading one, which only a worker does."""

import importlib
import os
import re
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gemmharness.domain import Device
from gemmharness.errors import BadInput, unknown

if TYPE_CHECKING:
    from gemmharness.targets.base import Target


class Kind(NamedTuple):
    device: Device | None  # None where the argument names it
    loader: str  # module:function, called with the argument
    path: str = "never"  # whether `:PATH` follows the name: "never", "optional" or "required"
    public: bool = True


KINDS = {
    "cublas": Kind("cuda", "cublas:Cublas", path="optional"),
    "cublaslt": Kind("cuda", "cublaslt:CublasLt", path="optional"),
    "cupy": Kind("cuda", "frameworks:Cupy"),
    "torch": Kind(None, "frameworks:Torch"),
    "numpy": Kind("cpu", "frameworks:Numpy"),
    "openblas": Kind("cpu", "blas:openblas"),
    "blas": Kind("cpu", "blas:Blas", path="required"),
    "demo": Kind("cpu", "demo:Demo"),
    "planted-cuda": Kind("cuda", "planted:OnGpu", path="required", public=False),
    "planted-cpu": Kind("cpu", "planted:OnHost", path="required", public=False),
}


class Spec(NamedTuple):
    name: str
    argument: str = ""

    def __str__(self) -> str:
        return f"{self.name}:{self.argument}" if self.argument else self.name

    @property
    def device(self) -> Device:
        return KINDS[self.name].device or ("cuda" if self.argument == "cuda" else "cpu")

    @property
    def names_a_file(self) -> bool:
        return bool(self.argument and KINDS[self.name].device)

    @property
    def label(self) -> str:
        """The target without a library's folder and version, which differ from one machine to the next."""
        if KINDS[self.name].path == "optional":
            return self.name
        return str(Spec(self.name, re.split(r"\.so\b|[-.]r?\d+\.\d", os.path.basename(self.argument))[0]))


def parse(text: str) -> Spec:
    name, colon, argument = text.partition(":")
    public = {key: kind for key, kind in KINDS.items() if kind.public}
    if name not in public:
        if ".so" in Path(text).name:
            raise BadInput(
                f"{text!r} is a library, not a target; say which interface it has: "
                "blas:PATH, cublas:PATH or cublaslt:PATH"
            )
        raise unknown("target", name, public)
    if not public[name].device:
        if colon and argument not in ("cuda", "cpu"):
            raise unknown(f"device for {name}", argument, ("cuda", "cpu"))
        return Spec(name, argument or ("cuda" if gpu_present() else "cpu"))
    if colon and public[name].path == "never":
        raise BadInput(f"target {name} takes no path")
    if not argument and (colon or public[name].path == "required"):
        raise BadInput(f"target {name} needs the library's path: {name}:PATH")
    return Spec(name, argument and _library(argument))


def _library(path: str) -> str:
    library = os.path.abspath(os.path.expanduser(path))
    if not os.path.isfile(library):
        raise BadInput(f"{path!r} is a folder, not a library" if os.path.isdir(library) else f"no library at {path!r}")
    return library


def load(spec: Spec) -> "Target":
    module, function = KINDS[spec.name].loader.split(":")
    target: Target = getattr(importlib.import_module(f"{__name__}.{module}"), function)(spec.argument)
    return target


def gpu_present() -> bool:
    """Whether this machine shows an NVIDIA GPU, usable or not."""
    return bool(visible_gpus() and _installed_gpus())


def visible_gpus() -> list[str]:
    """Each as CUDA_VISIBLE_DEVICES would name it."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return [str(number) for number in range(_installed_gpus())]
    return list(takewhile(lambda name: name not in ("", "-1"), map(str.strip, listed.split(","))))


def _installed_gpus() -> int:
    return len(list(Path("/dev").glob("nvidia[0-9]*"))) or int(Path("/usr/lib/wsl/lib/libcuda.so.1").exists())


def default() -> tuple[Spec, str]:
    """The target when none is named, and why."""
    if gpu_present():
        return Spec("cublas"), "an NVIDIA GPU is present"
    return Spec("openblas"), "no NVIDIA GPU is present"
