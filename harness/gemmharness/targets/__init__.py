"""Naming a target, which loads nothing, and loading one, which only a worker does."""

import importlib
import os
import re
from contextlib import suppress
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gemmharness.model.domain import Device
from gemmharness.model.errors import BadInput, unknown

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
USER = "python"  # the name in the Spec of a user's file, which is written FILE.py[:NAME]

_FILE = re.compile(r"(.+\.py)(?::([^:/]*))?", re.DOTALL)


class Spec(NamedTuple):
    name: str
    argument: str = ""
    function: str = ""  # these two are for a user's file: the function in it, and that function's device
    on: str = ""

    def __str__(self) -> str:
        if self.is_user:
            return f"{self.argument}:{self.function}".removesuffix(":")
        return f"{self.name}:{self.argument}" if self.argument else self.name

    @property
    def is_user(self) -> bool:
        return self.name == USER

    @property
    def device(self) -> Device:
        if self.is_user:
            return "cuda" if self.on == "cuda" else "cpu"
        return KINDS[self.name].device or ("cuda" if self.argument == "cuda" else "cpu")

    @property
    def names_a_file(self) -> bool:
        return self.is_user or bool(self.argument and KINDS[self.name].device)

    @property
    def short(self) -> str:
        return self.function or self.name

    @property
    def label(self) -> str:
        """The target without a library's folder and version, which differ from one machine to the next."""
        if self.is_user:
            return str(self._replace(argument=os.path.basename(self.argument)))
        if KINDS[self.name].path == "optional":
            return self.name
        return str(Spec(self.name, re.split(r"\.so\b|[-.]r?\d+\.\d", os.path.basename(self.argument))[0]))


def user_file(text: str) -> Spec | None:
    """As far as it is known without reading the file."""
    match = _FILE.fullmatch(text)
    return Spec(USER, match[1], match[2] or "") if match else None


def parse(text: str) -> Spec:
    if spec := user_file(text):
        from gemmharness.pool.handle import survey  # which imports this module

        return survey(spec._replace(argument=_existing(spec.argument, "Python file")))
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
        if colon and argument not in ("cuda", "cpu"):
            raise unknown(f"device for {name}", argument, ("cuda", "cpu"))
        return Spec(name, argument or ("cuda" if gpu_present() else "cpu"))
    if colon and public[name].path == "never":
        raise BadInput(f"target {name} takes no path")
    if not argument and (colon or public[name].path == "required"):
        raise BadInput(f"target {name} needs the library's path: {name}:PATH")
    return Spec(name, argument and _existing(argument, "library"))


def _existing(path: str, what: str) -> str:
    whole = os.path.abspath(os.path.expanduser(path))
    if not os.path.isfile(whole):
        raise BadInput(f"{path!r} is a folder, not a {what}" if os.path.isdir(whole) else f"no {what} at {path!r}")
    return whole


def imported_ahead(spec: Spec) -> list[str]:
    """The slow imports that all its workers can share. None for a file that may set variables before them."""
    if not spec.is_user:
        return ["torch"] * (spec.name == "torch")
    with suppress(OSError), open(spec.argument, encoding="utf-8", errors="replace") as file:
        if "environ" not in (text := file.read(1 << 20)):
            return [name for name in ("torch", "triton") if re.search(rf"^(import|from) {name}\b", text, re.MULTILINE)]
    return []


def load(spec: Spec) -> "Target":
    module, function = KINDS[spec.name].loader.split(":")
    target: Target = getattr(importlib.import_module(f"{__name__}.{module}"), function)(spec.argument)
    return target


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
