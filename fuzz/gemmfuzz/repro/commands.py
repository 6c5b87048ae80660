"""How a reproducer is built and run: as its library's maintainer would, and with the very library that was tested."""

import os
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from gemmfuzz.findings.finding import Finding
from gemmfuzz.repro.private import public
from gemmharness.backends import sources
from gemmharness.model import printable
from gemmharness.targets import openblas_library
from gemmharness.targets.settings import STEERING
from gemmharness.user.loading import module_name

_SONAME = re.compile(r"libcublas(Lt)?\.so\.\d+")
_PLAIN_NAME = re.compile(r"[\w.+-]+", re.ASCII)
_USUAL_NAME = re.compile(r"lib([\w+-]+)\.so[.\d]*", re.ASCII)


class Command(NamedTuple):
    build: str
    settings: str  # of variables
    run: str

    def __str__(self) -> str:
        return " && ".join(filter(None, (self.build, f"{self.settings} {self.run}".strip())))


class Commands:
    def __init__(self, finding: Finding, file: str, flags: str) -> None:
        """`flags` are what the program itself asks of the compiler."""
        self._finding, self._target, self._file, self._flags = finding, finding.target, file, flags
        self._compiler = {".c": "cc", ".cu": "nvcc"}.get(Path(file).suffix)
        self._name = printable(os.path.basename(library(finding)))

    @property
    def usual(self) -> Command:
        """It names no folder of this machine."""
        if not self._compiler:
            return self._command("", f"python {self._file}")
        stem = _USUAL_NAME.fullmatch(self._name)
        if self._target.name in ("openblas", "cublas", "cublaslt"):
            return self._command(f"-l{self._target.name.replace('lt', 'Lt')}")
        if self._target.name == "planted-cuda":
            return self._planted(self._name)
        return self._command(f"-l{stem[1]}" if stem else self._name and shlex.quote(f"./{self._name}"))

    def with_the_wheel(self, python: str = "python") -> Command | None:
        """For OpenBLAS, whose functions have other names in SciPy's build."""
        if self._target.name != "openblas" or not self._compiler:
            return None
        name = shlex.quote(printable(self._finding.entry_point.removeprefix("scipy_")))
        folder = f"F={name} W=$({shlex.quote(python)} -c 'import scipy_openblas32 as w; print(*w.__path__)')"
        linked = f'-D$F=scipy_$F -I"$W/include" "$W/lib/"{shlex.quote(self._name)}'
        command = self._command(linked, paths={"LD_LIBRARY_PATH": '"$W/lib"'})
        return command._replace(build=f"{folder} && {command.build}")

    def here(self, python: str, within: str = "") -> Command:
        """With the very target that the finding was made with. A Python one may lie `within` another folder."""
        target, path = self._target, library(self._finding)
        folder, script = os.path.dirname(path), shlex.join([python, os.path.join(within, self._file)])
        paths = _search("LD_LIBRARY_PATH", folder) if folder else {}
        if not self._compiler:
            if target.folder and self._file == "repro.py":
                paths = _search("PYTHONPATH", str(module_name(Path(target.argument))[0]))
            return self._command("", script, paths if target.name in ("blas", "python") else {})
        if wheel := self.with_the_wheel(python):
            return wheel
        if target.name == "planted-cuda":
            return self._planted(path)
        if not folder:
            return self.usual
        linked = shlex.join([f"-L{folder}", f"-l:{self._name}"])
        headers = os.path.join(os.path.dirname(folder), "include")  # which a wheel holds too
        if self._compiler == "nvcc" and headers != "/usr/include":  # to name that would upset the order of search
            linked += f" {shlex.quote(f'-I{headers}')}"
        elif self._compiler == "cc" and _PLAIN_NAME.fullmatch(self._name):
            paths["LD_PRELOAD"] = self._name  # or the loader would look for its soname, which may be another file
        return self._command(linked, paths=paths)

    def _planted(self, path: str) -> Command:
        qualifiers = shlex.quote(f"-DANYWHERE={sources.ON_GPU.split(maxsplit=2)[2].strip()}")
        command = self._command("planted.o")
        return command._replace(build=f"nvcc -c {qualifiers} {shlex.quote(path)} -o planted.o && {command.build}")

    def _command(self, linked: str, run: str = "./repro", paths: dict[str, str] | None = None) -> Command:
        steering = public(self._finding.versions).items()
        settings = {key: shlex.quote(printable(value)) for key, value in steering if key in STEERING} | (paths or {})
        build = " ".join(filter(None, (self._compiler, self._file, linked, self._flags, "-o repro")))
        return Command(build if self._compiler else "", " ".join(map("=".join, settings.items())), run)


def library(finding: Finding) -> str:
    """Its path. A finding that is shared need not say where its library lay."""
    path = finding.target.argument if "planted" in finding.target.name else finding.versions.get("library", "")
    if os.path.isabs(path):
        return path
    return openblas_library() if finding.target.name == "openblas" else path if _SONAME.fullmatch(path) else ""


def _search(variable: str, folder: str) -> dict[str, str]:
    return {variable: f'{shlex.quote(folder)}"${{{variable}:+:${variable}}}"'}
