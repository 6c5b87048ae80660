"""Reproducers: one file that needs only the library."""

import os
import re
import shlex
import textwrap
from typing import Any

from gemmfuzz.conditions import edges
from gemmfuzz.finding import Finding
from gemmharness import data, device
from gemmharness.admission import DENSE_MARGIN
from gemmharness.case import Case
from gemmharness.dtypes import COMPUTES, DTYPES
from gemmharness.errors import BadInput
from gemmharness.placement import MOAT
from gemmharness.targets.nvidia import USUAL_WORKSPACE
from gemmharness.units import GIB, show_bytes

_TEMPLATES = {"cublas": "cublas.cu.j2", "openblas": "blas.c.j2", "blas": "blas.c.j2", "demo": "demo.c.j2"}
_ENTRY_POINT = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_SETTING = re.compile(r"(OPENBLAS|BLIS|MKL|OMP|NVIDIA|CUBLAS)_[A-Z0-9_]+")  # variables that steer a library
_MAX_MALLOC = 16 * GIB  # Linux refuses a plain allocation beyond the machine's memory, even one never touched
_HANG_SECONDS = 60


def file_name(finding: Finding) -> str:
    return "repro.cu" if finding.target.device == "cuda" else "repro.c"


def why_not(finding: Finding) -> str | None:
    if finding.target.name not in _TEMPLATES:
        return f"there is no C reproducer for the {finding.target.name} target"
    if finding.target.device == "cpu" and any(operand.dtype.size == 2 for operand in finding.case.operands):
        return f"C has no {finding.case.dtype} type on the host; shrink the finding first"
    case = finding.case
    beyond = {
        "a batch": case.batch > 1,
        "a complex type": DTYPES[case.dtype].kind == "complex",
        "a stated workspace": "workspace" in case.algo,
        "an operand across a 4 GiB line": any(side == "line" for _, side in edges(case)),
        "an intermittent failure": case.repeats > 1,
    }
    if needed := next((what for what, present in beyond.items() if present), None):
        return f"there is no C reproducer for a finding that needs {needed}"
    if not _ENTRY_POINT.fullmatch(finding.entry_point):
        return "the finding's entry_point is not the name of a function"
    return None


def build_command(finding: Finding) -> str:
    """Builds and runs the reproducer, in the folder that holds it."""
    library = finding.versions.get("library", "")
    search = f"LD_LIBRARY_PATH={shlex.quote(os.path.dirname(library))} " if os.path.isabs(library) else ""
    settings = (f"{name}={shlex.quote(value)} " for name, value in finding.versions.items() if _SETTING.fullmatch(name))
    run = f"{search}{''.join(settings)}./repro"
    if finding.target.device == "cuda":
        libraries = "-lcublas -lcuda" if _why_mapped(finding) else "-lcublas"
        return f"nvcc repro.cu -o repro {libraries} && {run}"
    name = os.path.basename(library)
    if search and not re.search(r"[\s:]", name):  # or the loader would look for its soname, which may be another file
        run = f"LD_PRELOAD={shlex.quote(name)} {run}"
    return f"cc repro.c -o repro{f' {shlex.quote(library)}' if search else ''} && {run}"


def as_c(finding: Finding) -> str:
    import jinja2  # only here, since most commands never need it

    if reason := why_not(finding):
        raise BadInput(reason)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gemmfuzz"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["comment"] = _comment
    case = finding.case
    runs = {
        "control": finding.control if finding.control and _same_call(finding.control, case) else None,
        "failing": case,
    }
    return environment.get_template(_TEMPLATES[finding.target.name]).render(
        finding=finding,
        case=case,
        runs={name: (each, data.recipe(each)) for name, each in runs.items() if each},
        sides={operand.name: case.placement and case.placement.side(operand) for operand in case.operands},
        dtype=DTYPES[case.dtype],
        out_dtype=DTYPES[case.out_dtype],
        compute=COMPUTES[case.compute],
        scalar=case.types.scalar,
        order="ab" if case.order == "col" else "ba",  # a row-major product is the transposed column-major one
        poison=data.poison(case),
        why_mapped=_why_mapped(finding),
        memory=show_bytes(case.span),
        margin=DENSE_MARGIN,
        moat=MOAT,
        workspace=USUAL_WORKSPACE,
        hang_seconds=_HANG_SECONDS if finding.kind == "hang" else 0,
        command=build_command(finding),
        data_source=device.source("data.h").strip(),
    )


def _same_call(control: Case, case: Case) -> bool:
    """Whether the two differ only in the numbers that a reproducer holds for each."""
    return all(getattr(control, field) == getattr(case, field) for field in ("transa", "transb", "algo", "batch"))


def _why_mapped(finding: Finding) -> str | None:
    """Why plain allocations will not do, if they will not."""
    dense, placement = finding.evidence.get("dense"), finding.case.placement
    if dense == "fails":
        return None
    if dense == "passes" or (placement and placement.flush):
        return "the stray access does no visible harm in a plain allocation"
    if finding.kind == "stray-write" or _field(finding.evidence, "observation", "fault", "access") == "write":
        return "the stray write lands too far away to be seen in a plain allocation"
    if finding.target.device == "cpu" and finding.case.span > _MAX_MALLOC:
        return "they span more than malloc is likely to give"
    return None


def _field(value: Any, *keys: str) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _comment(text: object, wrap: bool = True) -> str:
    """Any text as the inside of a C comment, which it can neither end nor continue."""
    safe = "".join(each if each.isprintable() else " " for each in str(text))
    safe = re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", safe)
    lines = textwrap.wrap(safe, 112, break_long_words=False, break_on_hyphens=False) if wrap else [safe]
    return "\n * ".join(line + "." if line.rstrip().endswith("\\") else line for line in lines)
