"""What the verbs print."""

import contextlib
import json
import os
import sys
from typing import Any

from gemmfuzz import repro
from gemmfuzz.cli import printable
from gemmfuzz.command import command
from gemmfuzz.triage import Bug
from gemmharness import casefile
from gemmharness.case import Case
from gemmharness.dtypes import Types
from gemmharness.harness import Harness
from gemmharness.units import show_bytes

_IN_WORDS = ("format", "order", "transa", "transb", *Types._fields, "algo", "placement", "repeats", "seed")


class Console:
    def __init__(self, as_json: bool = False) -> None:
        self._as_json = as_json

    def say(self, *lines: str) -> None:
        self._write("\n".join(map(printable, lines)), to_stderr=self._as_json)

    def progress(self, line: str) -> None:
        self._write(line, to_stderr=True)

    def result(self, data: dict[str, Any]) -> None:
        if self._as_json:
            self._write(json.dumps({"format": casefile.FORMAT, **data}, indent=2), to_stderr=False)

    def target(self, harness: Harness, why: str = "") -> None:
        versions = harness.description.versions
        version = f": {versions['version']}" if "version" in versions else ""
        because = f" (the default, since {why})" if why else ""
        self.say(f"Target {harness.spec}{because}{version}, on {versions['device']}")

    def bug(self, bug: Bug) -> None:
        finding = bug.finding
        if bug.status == "fixed":
            self.say("", f"FIXED {finding.id}: {finding.title}", "")
            return
        folder = bug.path.parent
        if finding.shrunk and repro.why_not(finding) is None:
            following = command("repro", folder, "--as", "c")
        elif finding.shrunk:
            following = command("replay", folder, "--target", finding.target)
        else:
            following = command("shrink", folder, "--target", finding.target, "--corpus", folder.parent.parent)
        rows = {
            "case": describe(finding.case),
            "control": finding.control and f"{difference(finding.case, finding.control)} passes",
            "seen": f"{finding.kind}: {finding.evidence.get('reason')}",
            "rate": finding.rate and str(finding.rate),
            "algo": finding.spread and f"{finding.case.algo}; {finding.spread}",
            "kernel": finding.kernels and finding.kernels[0][:110],
            "cause": finding.cause,
            "next": following,
        }
        self.say("", f"FINDING {finding.id}: {finding.title}", *(f"  {k:8} {v}" for k, v in rows.items() if v), "")

    def _write(self, text: str, *, to_stderr: bool) -> None:
        stream = sys.stderr if to_stderr else sys.stdout
        try:
            print(text, file=stream, flush=True)
        except BrokenPipeError:  # a reader that has left must not change the outcome
            with contextlib.suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def describe(case: Case) -> str:
    written = casefile.to_json(case)
    shown = [key for key in written if key not in _IN_WORDS and (key, written[key]) != ("batch", 1)]
    fields = [_field(key, written[key]) for key in shown] + [str(case.algo)] * bool(case.algo and "id" not in case.algo)
    order = " row-major" if case.order == "row" else ""
    return f"{case.types} {case.transa}{case.transb}{order} {' '.join(fields)} (spans {show_bytes(case.span)})"


def difference(case: Case, control: Case) -> str:
    """A workspace that only follows the sizes is left out."""
    changed = {key: value for key, value in control.fields().items() if value != getattr(case, key)}
    if "id" in case.algo and control.algo.without("workspace") == case.algo.without("workspace"):
        changed.pop("algo", None)
    return " ".join(_field(key, value) for key, value in changed.items())


def _field(key: str, value: object) -> str:
    return f"{key}={value:,}" if isinstance(value, int) else f"{key}={value}" if value else f"the default {key}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
