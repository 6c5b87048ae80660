"""Where on the GPU a bad access is made, as compute-sanitizer says of a verified reproducer."""

import os
import re
import shutil
from dataclasses import replace

from gemmfuzz.findings.finding import Finding
from gemmfuzz.findings.terms import in_own_terms
from gemmfuzz.repro import running
from gemmfuzz.repro.programs import Program
from gemmfuzz.space.edit import NEARLY_AN_EDGE
from gemmfuzz.space.family import short_name
from gemmharness.harness import Harness
from gemmharness.model import Budget, Call, Location, Site, count, locate

_TOOL = "compute-sanitizer"
_UNDER = f"PYTORCH_NO_CUDA_MEMORY_CACHING=1 {_TOOL} --print-limit 1 --show-backtrace no --report-api-errors no"
_SECONDS = 60
_MOST_WORK = 1 << 36  # products, since it slows a kernel many times over
_ACCESS = re.compile(
    r"Invalid __\w+__ (?P<kind>\w+) of size (?P<bytes>\d+).*\n"
    r"=+ +at (?P<kernel>.+)\+(?P<offset>0x[0-9a-f]+)(?: in (?P<file>.+):(?P<line>\d+))?\n"
    r".*\n.* (?P<address>0x[0-9a-f]+) is (?P<how>out of bounds|misaligned)"
)
_ALLOCATION = re.compile(r"allocation at (0x[0-9a-f]+) of size ([\d,]+)")  # the tool names one, and a C program all
_NEAR = 4096


def located(harness: Harness, program: Program) -> Finding:
    """Its finding, with the site if the tool is installed and sees a bad access. The control is left out."""
    finding, alone = program.finding, program._replace(plan=program.plan.adding("alone", "addresses"))
    if finding.kind == "hang" or finding.evidence.site or finding.case.work > _MOST_WORK or harness.out_of_faults:
        return finding
    harness.wait_to_launch()
    return replace(finding, evidence=replace(finding.evidence, site=harness.executor.beside(_site, alone)))


def _site(program: Program, budget: Budget) -> Site | None:
    return (
        parse(running.run(program, _UNDER, _SECONDS, budget).output, program.finding) if shutil.which(_TOOL) else None
    )


def parse(output: str, finding: Finding) -> Site | None:
    """The tool names a file without its folder, so it is looked for among the finding's sources."""
    if not (found := _ACCESS.search(output)):
        return None
    if finding.kernels and short_name(found["kernel"]) not in map(short_name, finding.kernels):
        return None  # another bug's place, by which the two would be merged
    size, landing = count(int(found["bytes"]), "byte"), _landing(int(found["address"], 16), output, finding.case)
    access = f"a {found['kind']} of {size}, {landing or found['how']}"
    site = Site(
        symbol=short_name(found["kernel"]), offset=int(found["offset"], 16), file=os.path.basename(found["file"] or ""),
        line=int(found["line"] or 0), access=in_own_terms(access, finding.case, finding.interface),
    )  # fmt: skip
    folder, names = finding.target.folder, [name for name in finding.sources if os.path.basename(name) == site.file]
    paths = (path for name in names if folder for path in (folder / name, folder / site.file) if path.is_file())
    return next(map(site.quoting, paths), site)


def _landing(address: int, output: str, case: Call) -> Location | None:
    """From the one tensor that is long enough to overflow, or else from one close by. Each is known by its size."""
    long, places = [x for x in case.tensors if x.span >= NEARLY_AN_EDGE], []
    for start, size in _ALLOCATION.findall(output):
        alike = [x for x in long or case.tensors if int(size.replace(",", "")) in (x.span, (x.last + 1) * x.dtype.size)]
        places += [locate(x, address - int(start, 16)) for x in alike if len(alike) == 1]
    return min((x for x in places if len(long) == 1 or x.distance < _NEAR), key=lambda x: x.distance, default=None)
