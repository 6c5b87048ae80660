"""A finding as the page shows it. Its evidence may have been edited, so no part of that is taken on trust."""

import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from gemmfuzz.findings.facts import Facts
from gemmfuzz.findings.finding import Finding
from gemmfuzz.report.elements import ElementMap, element_map
from gemmfuzz.report.landing import Landing, landing
from gemmfuzz.repro import markdown, verify
from gemmfuzz.repro.private import nearby, sendable

_WEB_LINK = re.compile(r"(?i:https?)://[^\s/]\S*")


class Handover(NamedTuple):
    """What a maintainer gets."""

    file: str
    verified: bool
    status: str
    memory: str
    command: str
    source: str
    markdown: str


class Article(NamedTuple):
    finding: Finding
    anchor: str
    folder: Path
    href: str  # empty unless its link leads to the web
    facts: dict[str, str]
    runs: list[tuple[str, str, str]]  # a case, its verdict, and what that shows
    maps: list[ElementMap]
    landings: list[Landing]
    handover: Handover | None
    why_no_handover: str
    replay: str


def entry(path: Path, finding: Finding, anchor: str) -> Article:
    handover, why = None, ""
    try:
        handover = _handover(finding)
    except Exception as error:  # one edited finding must not cost the page all the others
        why = str(error) if isinstance(error, ValueError) else repr(error)
    finding, folder = sendable(finding), Path(nearby(path.parent))
    link = finding.link.strip()
    href = link if _WEB_LINK.fullmatch(link) and link.isprintable() else ""
    replay = shlex.join(
        ["gemmfuzz", "replay", str(folder), *("--target", str(finding.target)) * finding.target.names_a_file]
    )
    return Article(
        finding, anchor, folder, href, _facts(finding), markdown.runs(finding), _maps(finding), _landings(finding),
        handover, why, replay,
    )  # fmt: skip


def _handover(finding: Finding) -> Handover:
    program = verify.best(finding)
    return Handover(
        program.file, verify.is_verified(program), verify.status(program), program.advice,
        program.command(),
        program.source(), markdown.report(finding),
    )  # fmt: skip


def _facts(finding: Finding) -> dict[str, str]:
    facts = Facts.of(finding)
    rows = {
        "Case": facts.case + ", not fully shrunk" * (not finding.shrunk),
        "Control": facts.control or "none was found",
        "Seen": facts.seen,
        "Rate": facts.rate,
        "Call": finding.entry_point,
        "Kernel": facts.kernel,
        "Algorithm": facts.algo,
    }
    return {key: value for key, value in rows.items() if value}


def _maps(finding: Finding) -> list[ElementMap]:
    operands = {each.name: each for each in finding.case.operands}
    maps = (
        element_map(operand, seen, word)
        for word in ("wrong", "changed")
        for seen in _observed(finding, word)
        if (operand := operands.get(str(seen.get("operand"))))
    )
    return [each for each in maps if each]


def _landings(finding: Finding) -> list[Landing]:
    operands = {each.name: each for each in finding.case.operands}
    found = [
        landing(operands, x.get("first"), "write", x.get("count"), x.get("ring")) for x in _observed(finding, "strays")
    ]
    for fault in _observed(finding, "fault"):
        access = fault["access"] if fault.get("access") in ("read", "write") else "access"
        found.append(landing(operands, fault.get("at"), access, None, None))
    return [each for each in found if each]


def _observed(finding: Finding, key: str) -> list[dict[str, Any]]:
    observation = finding.evidence.get("observation")
    value = observation.get(key) if isinstance(observation, dict) else None
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]
