"""Where on the GPU a bad access is made, as compute-sanitizer says of a verified reproducer."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from gemmfuzz.findings.finding import Finding
from gemmfuzz.repro import running
from gemmfuzz.repro.programs import Program
from gemmfuzz.space.family import short_name
from gemmharness.harness import Harness
from gemmharness.model import Budget, Site

_TOOL = "compute-sanitizer"
_UNDER = f"PYTORCH_NO_CUDA_MEMORY_CACHING=1 {_TOOL} --print-limit 1 --show-backtrace device --report-api-errors no"
_SECONDS = 60
_MOST_WORK = 1 << 36  # products, which it checks a hundred times slower than they run
_ACCESS = re.compile(
    r"Invalid __\w+__ (?:read|write|atomic).*\n=+\s+at (?P<kernel>.+)\+(?P<offset>0x[0-9a-f]+)"
    r"(?: in (?P<file>.+):(?P<line>\d+))?\n"
)


def located(harness: Harness, program: Program) -> Finding:
    """Its finding, with the site if the tool is installed and sees a bad access. The control is left out."""
    finding, alone = program.finding, program._replace(plan=program.plan.adding("alone"))
    if finding.kind == "hang" or finding.evidence.site or finding.case.work > _MOST_WORK or harness.out_of_faults:
        return finding
    site = harness.executor.beside(_site, alone)
    return replace(finding, evidence=replace(finding.evidence, site=site))


def _site(program: Program, budget: Budget) -> Site | None:
    if not shutil.which(_TOOL):
        return None
    folder = program.finding.target.folder
    names = [*program.finding.sources] if folder else []
    return parse(running.run(program, _UNDER, _SECONDS, budget).output, [folder / x for x in names] if folder else [])


def parse(output: str, sources: list[Path]) -> Site | None:
    """The tool names a file without its folder, so it is looked for among the `sources`."""
    if not (found := _ACCESS.search(output)):
        return None
    file = os.path.basename(found["file"] or "")
    site = Site("", short_name(found["kernel"]), int(found["offset"], 16), file, int(found["line"] or 0))
    return next((site.quoting(each) for each in sources if each.name == file), site)
