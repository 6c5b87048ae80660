"""JUnit XML, for CI. It holds a failure or an error whenever the exit status is not 0."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from gemmfuzz.bugs import Bug
from gemmfuzz.facts import Facts
from gemmfuzz.finding import Finding
from gemmfuzz.output import write_output
from gemmharness.budget import Stopped
from gemmharness.errors import BadInput, CannotTest, printable
from gemmharness.verdict import Verdict

Result = Literal["pass", "failure", "error", "skipped"]

COULD_NOT_TEST, OWN_ERROR = "could-not-test", "own-error"
_LONGEST_LINE, _LONGEST_TEXT = 1000, 50_000
_OF_A_STATUS: dict[str, Result] = {"new": "failure", "known": "skipped", "fixed": "pass"}
_OF_A_VERDICT: dict[str, tuple[Result, str]] = {
    "pass": ("pass", ""),
    "refused": ("skipped", ""),
    "skipped": ("error", COULD_NOT_TEST),
    "error": ("error", OWN_ERROR),
}


class Check(NamedTuple):
    """One `testcase`."""

    target: str
    name: str
    result: Result = "pass"
    kind: str = ""
    message: str = ""
    text: str = ""
    seconds: float = 0


class Suite:
    def __init__(self, verb: str) -> None:
        self.verb = verb
        self.checks: list[Check] = []
        self._started, self._clock = datetime.now(UTC), time.monotonic()

    @property
    def is_red(self) -> bool:
        return any(each.result in ("failure", "error") for each in self.checks)

    def add_campaign(
        self, target: object, bugs: Iterable[Bug], seconds: float, summary: str, *,
        could_not_test: Iterable[str] = (), errors: Iterable[str] = (),
    ) -> None:  # fmt: skip
        """A check for each bug, and one for the work as a whole, which holds what makes the exit status 3 or 4."""
        for bug in bugs:
            self.add_finding(target, bug.finding, bug.path, _OF_A_STATUS[bug.status], bug.status)
        own = list(errors)
        problems = [*own, *could_not_test]
        text = "\n".join([*problems, summary])
        kind = OWN_ERROR if own else COULD_NOT_TEST
        self.checks.append(
            Check(str(target), self.verb, "error" if problems else "pass", kind, "; ".join(problems), text, seconds)
        )

    def add_finding(self, target: object, finding: Finding, path: Path | None, result: Result, status: str) -> None:
        text = _details(finding) + f"\nfile: {path}" * bool(path)
        name = f"{finding.id}: {finding.title}"
        self.checks.append(Check(str(target), name, result, finding.kind, _headline(finding, status), text))

    def add_replayed(
        self, target: object, path: Path, verdict: Verdict, finding: Finding | None, seconds: float
    ) -> None:
        result, kind = _OF_A_VERDICT.get(verdict.kind, ("failure", verdict.kind))
        message = ": ".join(filter(None, (verdict.kind, verdict.reason)))
        text = "\n".join([message, _details(finding)]) if finding else message
        if finding and finding.known and result == "failure":
            result, message = "skipped", _headline(finding, "known")
        self.checks.append(Check(str(target), str(path), result, kind, message, text, seconds))

    def add_problem(self, kind: str, message: str) -> None:
        """For what belongs to no one target."""
        self.checks.append(Check("", self.verb, "error", kind, message, message))

    def xml(self) -> str:
        results = Counter(each.result for each in self.checks)
        totals = {
            "name": f"gemmfuzz {self.verb}",
            "tests": str(len(self.checks)),
            "failures": str(results["failure"]),
            "errors": str(results["error"]),
            "time": f"{time.monotonic() - self._clock:.3f}",
        }
        root = ElementTree.Element("testsuites", totals)
        timestamp = f"{self._started:%Y-%m-%dT%H:%M:%S}"
        suite = ElementTree.SubElement(root, "testsuite", totals, skipped=str(results["skipped"]), timestamp=timestamp)
        seen = Counter[tuple[str, str]]()
        for check in self.checks:
            seen[check.target, check.name] += 1  # GitLab keeps only one of those that share a name
            number = seen[check.target, check.name]
            suite.append(_element(check._replace(name=check.name + f" ({number})" * (number > 1))))
        ElementTree.indent(root)
        return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


@contextmanager
def writing(path: Path | None, verb: str) -> Iterator[Suite]:
    """The file is first written as an error. That tries the path, and a killed process leaves no older, green file."""
    suite = Suite(verb)
    if path is None:
        yield suite
        return
    unfinished = Suite(verb)
    unfinished.add_problem(COULD_NOT_TEST, "gemmfuzz is still running, or was killed")
    write_output(path, unfinished.xml(), "JUnit XML")
    try:
        yield suite
    except BaseException as error:
        suite.add_problem(*_problem(error))
        raise
    finally:
        try:
            write_output(path, suite.xml(), "JUnit XML")
        except BadInput as error:  # the path was good, so the disk is at fault
            raise CannotTest(str(error)) from None


def _problem(error: BaseException) -> tuple[str, str]:
    if isinstance(error, BadInput):
        return "bad-input", str(error)
    if isinstance(error, Stopped | KeyboardInterrupt):
        return COULD_NOT_TEST, f"stopped before the work was done ({str(error) or 'interrupted'})"
    return (COULD_NOT_TEST, str(error)) if isinstance(error, CannotTest | OSError) else (OWN_ERROR, repr(error))


def _headline(finding: Finding, status: str) -> str:
    return f"{status}: {finding.title}" + f" ({finding.link})" * bool(finding.link)


def _details(finding: Finding) -> str:
    facts = Facts.of(finding)
    rows = facts._asdict() | {"also": "; ".join(facts.also), "cause": finding.cause}
    return "\n".join(f"{key}: {value}" for key, value in rows.items() if value)


def _element(check: Check) -> ElementTree.Element:
    # Jenkins takes what follows the last dot for the class, and a library's path has dots.
    classname = ".".join(filter(None, ("gemmfuzz", check.target.replace(".", "_"))))
    element = ElementTree.Element(
        "testcase", classname=_line(classname), name=_line(check.name), time=f"{check.seconds:.3f}"
    )
    text = "\n".join(map(printable, check.text[:_LONGEST_TEXT].split("\n")))
    if check.result in ("failure", "error"):
        ElementTree.SubElement(element, check.result, type=_line(check.kind), message=_line(check.message)).text = text
        return element
    if check.result == "skipped":
        ElementTree.SubElement(element, "skipped", message=_line(check.message))
    if text not in ("", "pass"):
        ElementTree.SubElement(element, "system-out").text = text
    return element


def _line(text: str) -> str:
    return printable(text[:_LONGEST_LINE])
