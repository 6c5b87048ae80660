"""What the verbs print."""

import contextlib
import json
import os
import sys
import textwrap
import threading
from collections.abc import Callable
from typing import Any

from gemmfuzz.findings.command import command
from gemmfuzz.findings.facts import Facts
from gemmfuzz.findings.show import describe
from gemmfuzz.repro import verify
from gemmfuzz.triage.bugs import Bug
from gemmharness.guard.rings import MAX_SPAN
from gemmharness.harness import Harness
from gemmharness.model import printable, show_bytes
from gemmharness.operators import casefile

_WIDTH = 108


class Console:
    def __init__(self, as_json: bool = False) -> None:
        self._as_json = as_json
        self.lock = threading.Lock()  # triage prints from a thread of its own
        self.make_room: Callable[[], None] = lambda: None  # by clearing a live view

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
        if not (span := harness.description.max_span):
            self.say("This GPU has too little virtual memory for fold and fence, so every case runs under dense")
        elif span < MAX_SPAN:
            self.say(f"This GPU has few addresses to spare, so an operand may span only {show_bytes(span)}")

    def bug(self, bug: Bug) -> None:
        finding = bug.finding
        link = f" ({finding.link})" if finding.link else ""
        if bug.status != "new":
            self.say("", f"{bug.status.upper()} {finding.id}: {finding.title}{link}", "")
            return
        folder = bug.path.parent
        if finding.shrunk:
            following = command("repro", folder, "--as", "markdown")
        else:
            following = command("shrink", folder, "--target", finding.target, "--corpus", folder.parent.parent)
        facts = Facts.of(finding)
        program = verify.best(finding)
        others = (each.file for each in verify.verified(finding) if each.form != program.form)
        rows = facts._asdict() | {
            "cause": textwrap.wrap(finding.cause, _WIDTH),
            "partly": bug.failing_index
            and f"that case is fixed, but not {describe(bug.instance.case, finding.interface)}",
            "status": bug.note,
            "repro": ("; so is " if verify.is_verified(program) else "; verified instead: ").join(
                [verify.status(program), *others]
            ),
            "next": following,
        }
        if not bug.path.exists():
            rows |= {"repro": "none, as the finding could not be saved", "next": None}
            rows["keep"] = casefile.to_line(finding.case)
        lines = (
            f"  {'' if index else key:8} {line}"
            for key, value in rows.items()
            if value
            for index, line in enumerate(value if isinstance(value, list) else [value])
        )
        self.say("", f"{'REGRESSION' if finding.history else 'FINDING'} {finding.id}: {finding.title}", *lines, "")

    def _write(self, text: str, *, to_stderr: bool) -> None:
        stream = sys.stderr if to_stderr else sys.stdout
        try:
            with self.lock:
                self.make_room()
                print(text, file=stream, flush=True)
        except BrokenPipeError:  # a reader that has left must not change the outcome
            with contextlib.suppress(OSError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
