"""Naming a target, which loads nothing, and loading one, which only a worker does."""

import importlib
import os
import re
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from gemmharness.model import DEVICES, GPU, HOST, BadInput, Device, unknown
from gemmharness.process.status import Status

if TYPE_CHECKING:
    from gemmharness.targets.base import Target


class Kind(NamedTuple):
    device: Device | None  # None where the argument names it
    loader: str  # module:function, called with the argument
    path: str = "never"  # whether `:PATH` follows the name: "never", "optional" or "required"
    public: bool = True


KINDS = {
    "cublas": Kind(GPU, "cublas:Cublas", path="optional"),
    "cublaslt": Kind(GPU, "cublaslt:CublasLt", path="optional"),
    "cupy": Kind(GPU, "frameworks:Cupy"),
    "torch": Kind(None, "frameworks:Torch"),
    "numpy": Kind(HOST, "frameworks:Numpy"),
    "openblas": Kind(HOST, "blas:openblas"),
    "blas": Kind(HOST, "blas:Blas", path="required"),
    "demo": Kind(HOST, "demo:Demo"),
    "planted-cuda": Kind(GPU, "planted:OnGpu", path="required", public=False),
    "planted-cpu": Kind(HOST, "planted:OnHost", path="required", public=False),
}


@dataclass(frozen=True)
class Spec:
    """A built-in target. `UserSpec` is a user's own function."""

    name: str
    argument: str = ""

    def __str__(self) -> str:
        return f"{self.name}:{self.argument}" if self.argument else self.name

    @property
    def device(self) -> Device:
        return KINDS[self.name].device or DEVICES.get(self.argument, HOST)

    @property
    def names_a_file(self) -> bool:
        return bool(self.argument and KINDS[self.name].device)

    @property
    def folder(self) -> Path | None:
        """That of the target's source, where its user has that."""
        return None

    @property
    def short(self) -> str:
        return self.name

    @property
    def label(self) -> str:
        """The target without a library's folder and version, which differ from one machine to the next."""
        if KINDS[self.name].path == "optional":
            return self.name
        return str(Spec(self.name, re.split(r"\.so\b|[-.]r?\d+\.\d", os.path.basename(self.argument))[0]))

    @property
    def is_cheap_to_load(self) -> bool:
        return self.device.is_host

    @property
    def imported_ahead(self) -> list[str]:
        """The slow imports that all its workers can share."""
        return ["torch"] if self.name == "torch" else []

    def load(self, status: Status | None = None) -> "Target[Any]":
        module, function = KINDS[self.name].loader.split(":")
        target: Target[Any] = getattr(importlib.import_module(f"{__name__}.{module}"), function)(self.argument)
        return target


def parse(text: str) -> Spec:
    name, colon, argument = text.partition(":")
    public = {key: kind for key, kind in KINDS.items() if kind.public}
    if name not in public:
        if ".so" in Path(text).name:
            raise BadInput(
                f"{text!r} is a library, not a target; say which interface it has: "
                "blas:PATH, cublas:PATH or cublaslt:PATH"
            )
        if os.path.isfile(f"{name}.py"):
            raise unknown("target", name, [f"{name}.py"])
        raise unknown("target", name, [*public, "FILE.py"])
    if not public[name].device:
        if colon and argument not in DEVICES:
            raise unknown(f"device for {name}", argument, DEVICES)
        return Spec(name, argument or ("cuda" if gpu_present() else "cpu"))
    if colon and public[name].path == "never":
        raise BadInput(f"target {name} takes no path")
    if not argument and (colon or public[name].path == "required"):
        raise BadInput(f"target {name} needs the library's path: {name}:PATH")
    return Spec(name, argument and existing(argument, "library"))


def existing(path: str, what: str) -> str:
    whole = os.path.abspath(os.path.expanduser(path))
    if not os.path.isfile(whole):
        raise BadInput(f"{path!r} is a folder, not a {what}" if os.path.isdir(whole) else f"no {what} at {path!r}")
    return whole


def openblas_library() -> str:
    """The build in the scipy-openblas32 wheel, if that is installed."""
    package = find_spec("scipy_openblas32")
    found = Path(package.origin).parent.glob("lib/libscipy_openblas*.so") if package and package.origin else ()
    return str(min(found, default=""))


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
