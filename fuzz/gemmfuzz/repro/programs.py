"""The reproducers that are programs: one file that needs only the library or the framework."""

import math
import mmap
import os
import re
import shlex
from pathlib import Path
from typing import NamedTuple

from gemmfuzz.findings.finding import Finding, Reproducer
from gemmfuzz.repro.private import public, sendable
from gemmfuzz.repro.problem import Numbers
from gemmfuzz.repro.text import render
from gemmharness import operators
from gemmharness.backends import sources
from gemmharness.guard import data
from gemmharness.guard.admission import DENSE_MARGIN
from gemmharness.guard.gpu import GpuAdmission
from gemmharness.model import (
    COMPUTES,
    GIB,
    GPU,
    GUARD_REGION,
    KEPT_ALIGNMENT,
    MIB,
    BadInput,
    Call,
    Slot,
    column_major,
    printable,
    show_bytes,
)
from gemmharness.operators import OPERATORS
from gemmharness.targets import openblas_library
from gemmharness.targets.exceptions import LAUNCH_FAULTS, MISFITS
from gemmharness.targets.nvidia import USUAL_WORKSPACE
from gemmharness.targets.settings import STEERING
from gemmharness.user.configs import by_tuner
from gemmharness.user.given import strides
from gemmharness.user.loading import module_name
from gemmharness.user.spec import UserSpec

# For each target, the template of each form. The first is the one to send.
_TEMPLATES = {
    "cublas": {"c": "cublas"},
    "cublaslt": {"c": "cublaslt"},
    "openblas": {"c": "blas", "python": "blas"},
    "blas": {"c": "blas", "python": "blas"},
    "demo": {"c": "demo", "python": "demo"},
    "numpy": {"python": "numpy"},
    "cupy": {"python": "numpy"},
    "torch": {"python": "torch"},
    "python": {"python": "own"},
    "planted-cpu": {"c": "planted"},
    "planted-cuda": {"c": "planted"},
}
NOT_RUN = "it has not been run"
_ENTRY_POINT = re.compile(rf"\w*({'|'.join(OPERATORS)})\w*", re.ASCII | re.IGNORECASE)
_HERE_TOO = 'LD_LIBRARY_PATH=".:$LD_LIBRARY_PATH"'
_SONAME = re.compile(r"libcublas(Lt)?\.so\.\d+")
_PLAIN_NAME = re.compile(r"[\w.+-]+", re.ASCII)
_SLIPS = ("IndexError", "ZeroDivisionError", "NameError", "UnboundLocalError", "AttributeError")
_CUDA_FAULTS = ("illegal", "ILLEGAL", "isaligned", "MISALIGNED", "launch failure", "LAUNCH_FAILED")
_MAX_MALLOC = 16 * GIB  # Linux refuses a plain allocation beyond the machine's memory, even one never touched
_CHECKED_AT_ONCE = 1 << 22  # outputs, in Python, unless one row has more
_BYTES_TO_CHECK = 32  # for each of those
_USUAL_CALL = 10  # seconds, beyond its estimated work
_START_SECONDS = 10  # that an NVIDIA library may take to load its kernels


class Program(NamedTuple):
    finding: Finding
    form: str  # "c" or "python"
    mapped: str  # why plain allocations will not do, if they will not

    @classmethod
    def of(cls, finding: Finding, form: str) -> "Program":
        """With the kind of memory that was last tried, or else the likeliest."""
        if form not in (offered := forms(finding)):
            raise BadInput(f"there is no {form} reproducer for {finding.target.short}; use --as {offered[0]}")
        tried = finding.reproducers.get(form) or next(iter(finding.reproducers.values()), None)
        return cls(finding, form, tried.mapped if tried else why_mapped(finding))

    @property
    def on_gpu(self) -> bool:
        return not self.finding.target.device.is_host

    @property
    def file(self) -> str:
        return "repro.py" if self.form == "python" else "repro.cu" if self.on_gpu else "repro.c"

    @property
    def record(self) -> Reproducer:
        return self.finding.reproducers.get(self.form, Reproducer(self.mapped, NOT_RUN, tried=False))

    @property
    def touched(self) -> int:
        """Roughly the memory that its buffers take. A plain allocation on the host takes only what is written."""
        case = self.finding.case
        if self.on_gpu and not self.mapped:
            return case.span
        page = 2 * MIB if self.on_gpu else mmap.PAGESIZE
        sparse = ((x.span, x.runs(2 * page)) for x in case.tensors)
        return sum(min(span, runs.number * (runs.width + page)) + 3 * page for span, runs in sparse)

    @property
    def held(self) -> int:
        """Roughly what it takes besides: in Python, a copy of each matrix and the outputs that are being checked."""
        case = self.finding.case
        at_once = min(max(_CHECKED_AT_ONCE, case.batch * case.product.n), case.output.elements)
        copies = sum(x.elements * (x.dtype.size + 1) for x in case.operands)
        return _BYTES_TO_CHECK * at_once + copies if self.form == "python" else 0

    @property
    def memory(self) -> str:
        span, where = self.finding.case.span, "GPU memory" if self.on_gpu else "memory"
        if self.touched >= span:
            return f"It needs {show_bytes(max(span, MIB))} of {where}."
        return f"Its buffers span {show_bytes(span)}, but take about {show_bytes(max(self.touched, MIB))} of {where}."

    def command(self, python: str = "python", within: str = "") -> str:
        """Builds and runs it, in the folder that holds it. A Python one may instead be `within` another.

        It names no folder of this machine: `search_paths` has those.
        """
        target, name = self.finding.target, os.path.basename(self._library)
        steering = public(self.finding.versions).items()
        settings = [f"{key}={shlex.quote(printable(value))}" for key, value in steering if key in STEERING]
        if self.form == "python":
            settings += [_HERE_TOO] if target.name == "blas" else []
            return " ".join([*settings, shlex.quote(python), shlex.quote(os.path.join(within, self.file))])
        driver = " -lcuda" if self.mapped else ""
        if target.name == "planted-cuda":
            qualifiers = shlex.quote(f"-DANYWHERE={sources.ON_GPU.split(maxsplit=2)[2].strip()}")
            build = f"nvcc -c {qualifiers} {shlex.quote(self._library)} -o planted.o && nvcc repro.cu planted.o"
            return f"{build} -o repro{driver} && ./repro"
        linked = shlex.quote(f"-l:{printable(name)}")
        if self.on_gpu:  # a wheel has the library under no name without a version
            usual = "-lcublasLt" if target.name == "cublaslt" else "-lcublas"
            build = f"nvcc repro.cu -o repro {linked if _PLAIN_NAME.fullmatch(name) else usual}{driver}"
        elif target.name == "openblas":
            wheel = f"L=$({shlex.quote(python)} -c 'import scipy_openblas32 as p; print(p.get_lib_dir())')"
            build = f'{wheel} && cc -O1 repro.c -o repro -L"$L" {linked}'
            settings.append('LD_LIBRARY_PATH="$L"')
        elif name:
            build = f"cc -O1 repro.c -o repro -L. {linked}"
            # Without the preload, the loader would look for its soname, which may be another file.
            settings += [_HERE_TOO, f"LD_PRELOAD={name}"] if _PLAIN_NAME.fullmatch(name) else [_HERE_TOO]
        else:
            build = "cc -O1 repro.c -o repro"
        return " ".join([build, "&&", *settings, "./repro"])

    @property
    def search_paths(self) -> str:
        """The shell command that lets `command` find the very target that the finding was made with, if one must."""
        target, folder = self.finding.target, os.path.dirname(self._library)
        if target.folder:
            paths = {"PYTHONPATH": str(module_name(Path(target.argument))[0])}
        elif not folder or target.name in ("openblas", "planted-cuda"):
            return ""
        else:
            paths = {"LIBRARY_PATH": folder, "LD_LIBRARY_PATH": folder}
            headers = os.path.join(os.path.dirname(folder), "include")  # which a wheel holds too
            if self.on_gpu and headers != "/usr/include":  # to name that would upset the order of search
                paths["CPLUS_INCLUDE_PATH"] = headers
        return "export " + " ".join(f'{key}={shlex.quote(path)}"${{{key}:+:${key}}}"' for key, path in paths.items())

    @property
    def advice(self) -> str:
        """What a report says of it, before its command."""
        return " ".join(filter(None, (self.algorithm, self.memory, self.needs)))

    @property
    def algorithm(self) -> str:
        """Where it gets the algorithm from."""
        if self.finding.target.name != "cublaslt" or "id" not in self.finding.case.algo:
            return ""
        if limit := self.finding.recommended_within:
            return (
                f"It gets the algorithm from cublasLtMatmulAlgoGetHeuristic, allowing {show_bytes(limit)} to work in."
            )
        return "It sets up the algorithm itself, and cublasLtMatmulAlgoCheck accepts that."

    @property
    def needs(self) -> str:
        """Where it looks for a library or a file of the user's."""
        target = self.finding.target
        name = os.path.basename(target.argument)
        if target.folder:
            return f"Run it in the project that holds {name}, or with that on PYTHONPATH."
        return f"Put {name} beside it, or in LIBRARY_PATH and LD_LIBRARY_PATH." if target.name == "blas" else ""

    def source(self) -> str:
        finding, template = self.finding, _TEMPLATES[self.finding.target.name][self.form]
        if template in ("blas", "cublas") and not _ENTRY_POINT.fullmatch(finding.entry_point):
            raise BadInput("the finding's entry_point is not the name of a BLAS function")
        by_rows = template in ("cublaslt", "numpy", "torch", "own") or "cblas" in finding.entry_point
        case, control = (each and (each if by_rows else column_major(each)) for each in (finding.case, finding.control))
        assert case
        problem = Numbers(case, control, mapped=bool(self.mapped))
        dtypes = {x.dtype for x in case.tensors} | {case.types.scalar}
        return render(
            f"{self.form}/{template}.j2",
            finding=sendable(finding),
            case=case,
            problem=problem,
            header=self._header(problem),
            command=self.command(),
            library=os.path.basename(self._library),
            mapped=self.mapped,
            on_gpu=self.on_gpu,
            by_code=not self.on_gpu and any(each.kind == "float" and each.size < 4 for each in dtypes),
            c_types=" ".join(each.c_type for each in dtypes),
            compute=COMPUTES[case.compute],
            poison=data.poison(case),
            streams=list(case.operator.layouts),
            meaning=_meaning(case),
            source=lambda name: sources.source(name).strip(),
            faults=self._faults,
            own=_own(finding, finding.target) if isinstance(finding.target, UserSpec) else None,
            tuned=lambda algo: by_tuner(algo, finding.interface.tuners if finding.interface else ()),
            checked_at_once=_CHECKED_AT_ONCE,
            hang_seconds=self._hang_seconds(template),
            kept_alignment=_kept_alignment(case, on_gpu=self.on_gpu),
            margin=DENSE_MARGIN,
            guard_region=GUARD_REGION,
            page=mmap.PAGESIZE,
            usual_workspace=USUAL_WORKSPACE,
        )

    @property
    def _faults(self) -> tuple[str, ...]:
        """Texts that make an exception the bug, and no refusal."""
        fault, is_users = self.finding.evidence.observation.fault, self.finding.target.folder
        raised = dict.fromkeys((*_SLIPS, *([fault.what] if fault and fault.source else [])))
        slips = (*(f"{name}: " for name in raised), *MISFITS) if is_users else ()
        return (*LAUNCH_FAULTS, *_CUDA_FAULTS, *slips) if self.on_gpu else slips

    @property
    def _library(self) -> str:
        finding = self.finding
        library = finding.target.argument if "planted" in finding.target.name else finding.versions.get("library", "")
        if os.path.isabs(library):
            return library
        # A finding that is shared need not say where its library lay.
        return (
            openblas_library() if finding.target.name == "openblas" else library if _SONAME.fullmatch(library) else ""
        )

    def _header(self, problem: Numbers) -> list[str]:
        finding = sendable(self.finding)
        versions = "; ".join(value for key, value in finding.versions.items() if key not in STEERING)
        control = "the control is right and " if "control" in problem.runs else ""
        return [
            f"Seen: {finding.evidence.reason}",
            *filter(None, [versions and f"With: {versions}", self.algorithm]),
            f"Exits 1 if {control}the failing case fails, 0 if that is right, and otherwise 2. {self.memory}",
            *filter(None, [self.needs]),
        ]

    def _hang_seconds(self, template: str) -> int:
        """A library's GPU kernel that is wrong with one content of its workspace may never end with another."""
        seen = self.finding.evidence.observation.hung_for
        if self.finding.kind != "hang" or not seen or not 0 < seen < 1e6:
            if template not in ("cublas", "cublaslt"):
                return 0
            seen = _USUAL_CALL + GPU.slowest * GpuAdmission.estimate(self.finding.case)
        return math.ceil(seen) + (_START_SECONDS if self.on_gpu and template != "planted" else 0)


def forms(finding: Finding) -> list[str]:
    return list(_TEMPLATES[finding.target.name])


def _own(finding: Finding, target: UserSpec) -> dict[str, object]:
    if not target.function.isidentifier():
        raise BadInput("the finding's target does not name a Python function")
    folder, module = module_name(path := Path(finding.target.argument))
    place = {"file": str(path.relative_to(folder)), "module": module, "in_package": folder != path.parent}
    return {**place, "folder": finding.evidence.folder or ".", "function": target.function, "strides": strides}


def why_mapped(finding: Finding) -> str:
    """Why plain allocations will not do, as far as the finding's evidence tells."""
    dense, placement = finding.evidence.dense, finding.case.placement
    if dense == "fails":
        return ""
    if placement and any(side == "line" for _, side in placement.flush):
        return "an operand must lie across a 4 GiB address line"
    if dense == "passes" or (placement and placement.flush):
        return "the stray access does no visible harm in a plain allocation"
    if not finding.target.device.is_host or finding.case.span > _MAX_MALLOC:
        return f"plain allocations of {show_bytes(finding.case.span)} may not fit"
    return ""


def _kept_alignment(case: Call, *, on_gpu: bool) -> str:
    """In C: what an operand's base keeps when its end is put against unmapped memory."""
    kept = str(KEPT_ALIGNMENT) if on_gpu else "x->size"
    scratch = case.tensors[-1]
    return f"x->name == WORKSPACE ? {scratch.alignment} : {kept}" if scratch.role == "scratch" else kept


def _meaning(case: Call) -> str:
    """The oracles' own header, less the functions that the case has no use for."""
    used = {
        "sign_of": case.output.dtype.parts == 2,
        "activated": case.product.relu,
        "mask_bit": case.product.find(Slot.AUX),
    }
    parts = operators.header().strip().split("\n\n")
    return "\n\n".join(part for part in parts if all(used[name] for name in used if f" {name}(" in part))
