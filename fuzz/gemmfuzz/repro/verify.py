"""Building and running a reproducer, without which it is not called verified."""

import hashlib
import os
import shutil
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from gemmfuzz.findings.finding import Finding, Reproducer
from gemmfuzz.repro.private import sendable
from gemmfuzz.repro.programs import NOT_RUN, Program, forms, why_mapped
from gemmharness.harness import Harness
from gemmharness.model import GIB, Budget, ceil_div, show_bytes
from gemmharness.process.child import Child

SHOWS, CLEAN = "The bug shows.", "The bug does not show."
_SECONDS = 300


def is_verified(program: Program) -> bool:
    """Whether this very text showed the bug."""
    return program.record.digest == _digest(program)


def status(program: Program) -> str:
    if is_verified(program):
        return f"{program.file} is verified: it was run, and showed the bug"
    outcome = program._replace(finding=sendable(program.finding)).record.outcome
    return f"{program.file} is not verified: {outcome or 'it has changed since it was run'}"


def best(finding: Finding) -> Program:
    """The one to send."""
    programs = [Program.of(finding, form) for form in forms(finding)]
    return next(filter(is_verified, programs), programs[0])


def verify(harness: Harness, finding: Finding) -> Finding:
    """Tries each form until one shows the bug: in plain allocations if they may do, and then in mapped memory."""
    reproducers, first = {}, why_mapped(finding)
    for form in forms(finding):
        for mapped in [first] if first else ["", "the bug did not show in plain allocations"]:
            program = Program(finding, form, mapped)
            if why := _why_not(harness, program):
                reproducers[form] = Reproducer(mapped, f"{NOT_RUN}, as {why}", tried=False)
                break
            outcome = _attempt(harness, program)
            reproducers[form] = Reproducer(mapped, outcome, "" if outcome else _digest(program))
            if not outcome:
                return replace(finding, reproducers=reproducers)
    return replace(finding, reproducers=reproducers)


def run(program: Program, budget: Budget) -> str:
    """The last line that its command prints, run word for word in an empty folder, after its `search_paths`.

    One that calls a user's function runs in this folder, as the function has so far.
    """
    with TemporaryDirectory(prefix="gemmfuzz-") as folder, Path(folder, "output").open("w+b") as output:
        Path(folder, program.file).write_text(program.source(), encoding="utf-8")
        with closing(Child("gemmharness.process.shell", [output.fileno()])) as shell:
            within, cwd = (folder, os.getcwd()) if program.finding.target.folder else ("", folder)
            shell.send((f"{program.search_paths}\n{program.command(sys.executable, within)}", cwd))
            if not _wait(shell, budget):
                return f"it did not end within {_SECONDS} s"
        output.seek(max(output.seek(0, os.SEEK_END) - (1 << 16), 0))
        lines = output.read().decode(errors="replace").strip().splitlines() or ["it printed nothing"]
    if lines[-1] in (SHOWS, CLEAN):
        return lines[-1]
    telling = (line for line in lines if "error" in line.lower() or " returned " in line or "alloc" in line)
    return next(telling, lines[-1]).strip()[:200]


def _wait(shell: Child, budget: Budget) -> bool:
    end = time.monotonic() + _SECONDS
    while time.monotonic() < end:
        budget.check()
        if shell.ready(0.05):
            return True
    return False


def _why_not(harness: Harness, program: Program) -> str:
    compiler = "nvcc" if program.on_gpu else "cc"
    if program.form == "c" and not harness.executor.beside(_is_on_path, compiler):
        return f"there is no {compiler} on PATH"
    if harness.out_of_faults:
        return "--max-faults was reached"
    needed = program.touched + program.held + harness.spec.device.worker_memory
    if needed > (most := min(harness.admission.memory, harness.search_memory)):
        return f"it needs --memory {ceil_div(needed, GIB)}GiB, and a reproducer may now take {show_bytes(most)}"
    return ""


def _is_on_path(program: str, _: Budget) -> bool:
    return shutil.which(program) is not None


def _attempt(harness: Harness, program: Program) -> str:
    """Why it is not verified, if it is not."""
    if program.on_gpu:
        harness.close()  # its workers' memory is needed; the next case starts another
        harness.budget.faults += 1  # as it may, since the guard regions that a fold fills are unmapped here
    said = harness.executor.beside(run, program)
    return "" if said == SHOWS else "it ran, but the bug did not show" if said == CLEAN else f"it failed: {said}"


def _digest(program: Program) -> str:
    return hashlib.sha256(program.source().encode()).hexdigest()[:16]
