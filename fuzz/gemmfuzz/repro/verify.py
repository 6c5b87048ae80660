"""Finding the plainest reproducer that shows the bug. Only one that has shown it is called verified."""

import importlib.util
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gemmfuzz.findings.finding import Finding, Reproducer
from gemmfuzz.repro import plan, running, sanitizer, standalone
from gemmfuzz.repro.plan import ReproPlan
from gemmfuzz.repro.private import sendable
from gemmfuzz.repro.programs import NOT_RUN, Program, forms
from gemmharness.harness import Harness
from gemmharness.model import GIB, Budget, ceil_div, show_bytes
from gemmharness.user.spec import UserSpec

_GPU_FAULT = re.compile("illegal|misaligned|launch.?fail|assert", re.IGNORECASE)


def is_verified(program: Program) -> bool:
    """Whether this very code showed the bug."""
    return program.record.digest == program.digest


def status(program: Program) -> str:
    if is_verified(program):
        return f"{program.file} is verified: it was run, and showed the bug"
    outcome = program._replace(finding=sendable(program.finding)).record.outcome
    return f"{program.file} is not verified: {outcome or 'it has changed since it was run'}"


def verified(finding: Finding) -> list[Program]:
    return [program for form in forms(finding) if is_verified(program := Program.of(finding, form))]


def best(finding: Finding) -> Program:
    """Never `standalone`, whose code comes from the finding's file."""
    shown = (each for each in verified(finding) if each.form != "standalone")
    return next(shown, None) or Program.of(finding, forms(finding)[0])


def to_send(finding: Finding) -> list[Program]:
    """A maintainer has neither gemmfuzz nor the user's file."""
    programs = verified(finding)
    return [each for each in programs if each.form == "standalone"] or programs or [best(finding)]


def verify(harness: Harness, finding: Finding, *, alone: bool = True) -> Finding:
    """Tries each form that adds something. A host library's Python form only stands in for its C form.

    If it has the harness `alone`, a GPU reproducer gets the memory of its workers, and the next case starts another.
    """
    if alone and not finding.target.device.is_host:
        harness.close()
    if isinstance(target := finding.target, UserSpec):
        by_reference = bool((wrong := finding.evidence.observation.wrong) and wrong.against == "reference")
        sources = standalone.sources(Path(target.argument), target.function, with_reference=by_reference)
        finding = replace(finding, sources=sources)
    finding = replace(finding, reproducers={})
    for form in forms(finding):
        shown = next(iter(verified(finding)), None)
        if not shown or not target.device.is_host or target.folder:
            record = _climb(harness, finding, form, _plans(finding, shown))
            finding = replace(finding, reproducers=finding.reproducers | {form: record})
    shown = next(iter(verified(finding)), None)
    return sanitizer.located(harness, shown) if shown and shown.on_gpu else finding


def _plans(finding: Finding, shown: Program | None) -> Iterator[ReproPlan]:
    """A form that follows a verified one needs no more than that did."""
    if not shown:
        return plan.ladder(finding)
    is_contiguous = finding.evidence.contiguous.case == finding.case and finding.target.name == "cublas"
    by_cupy = is_contiguous and (finding.case.product.alpha, finding.case.product.beta) == (1, 0)
    return iter([shown.plan, *([shown.plan.adding("cupy")] if by_cupy else [])])


def _climb(harness: Harness, finding: Finding, form: str, plans: Iterator[ReproPlan]) -> Reproducer:
    """If no plan shows the bug, the first one stands."""
    records: list[Reproducer] = []
    tried: set[str] = set()
    for each in plans:
        program = _fitted(harness, Program(finding, form, each))
        if why := _why_not(harness, program):
            records.append(_record(program, f"{NOT_RUN}, as {why}", tried=False))
        elif program.digest not in tried:
            tried.add(program.digest)
            ending = _attempt(harness, program)
            if remedy := plan.remedy(finding, ending.status, ending.output):
                ending = _attempt(harness, program := program._replace(plan=program.plan.adding(remedy)))
            if ending.status == 1:
                return replace(_record(program, ""), digest=program.digest)
            outcome = "it ran, but the bug did not show" if ending.status == 0 else f"it failed: {ending}"
            records.append(_record(program, outcome))
            if ending.status is None:
                break
    return records[0]


def _record(program: Program, outcome: str, *, tried: bool = True) -> Reproducer:
    return Reproducer(program.plan.mapped, outcome, tried=tried, parts=tuple(sorted(program.plan.parts)))


def _fitted(harness: Harness, program: Program) -> Program:
    if not program.on_gpu or program.plan.mapped or program.memory <= _room(harness):
        return program
    return program._replace(plan=program.plan._replace(mapped=plan.TOO_LARGE))


def _room(harness: Harness) -> int:
    """A search may be using the rest of what its user has allowed."""
    admission = harness.admission
    most = admission.memory if harness.options.memory else admission.default_memory(harness.description.free_memory)
    return most - harness.spec.device.worker_memory


def _why_not(harness: Harness, program: Program) -> str:
    if lacking := harness.executor.beside(_lacking, program):
        return lacking
    if harness.out_of_faults:
        return "no GPU fault was left for it"
    if program.memory > (room := _room(harness)):
        needed = ceil_div(program.memory + harness.spec.device.worker_memory, GIB)
        return f"it needs --memory {needed}GiB, and a reproducer may now take {show_bytes(room)}"
    return ""


def _lacking(program: Program, _: Budget) -> str:
    if program.form != "c":
        return "" if importlib.util.find_spec(program.module) else f"{program.module} is not installed"
    compiler = "nvcc" if program.on_gpu else "cc"
    return "" if shutil.which(compiler) else f"there is no {compiler} on PATH"


def _attempt(harness: Harness, program: Program) -> running.Ending:
    harness.wait_to_launch()
    ending = harness.executor.beside(running.run, program, "", 0)
    is_a_fault = ending.status != 0 and (program.finding.kind == "hang" or bool(_GPU_FAULT.search(ending.output)))
    harness.budget.faults += program.on_gpu and is_a_fault
    return ending
