"""A bug report, ready to paste."""

from gemmfuzz.findings.facts import Facts
from gemmfuzz.findings.finding import Finding
from gemmfuzz.findings.show import describe, difference
from gemmfuzz.repro import verify
from gemmfuzz.repro.private import sendable
from gemmfuzz.repro.text import render
from gemmharness.operators import casefile

_LANGUAGES = {"c": "c", "cu": "cuda", "py": "python"}


def runs(finding: Finding) -> list[tuple[str, str, str]]:
    """Each as a case, its verdict, and what that shows. All but the first give only what differs from it."""
    case, control = finding.case, finding.control
    rows = [(describe(case, finding.interface), finding.kind, "the bug")]
    if control:
        rows.append((difference(case, control, finding.interface), "pass", "the control"))
    experiments = (each for each in dict.fromkeys(finding.experiments) if each.case != control)
    return rows + [(difference(case, each.case, finding.interface), each.verdict, each.shows) for each in experiments]


def report(finding: Finding) -> str:
    programs, finding = verify.to_send(finding), sendable(finding)
    facts = Facts.of(finding)
    rows = {
        "Seen, with the fuzzer's data": facts.seen,
        "Impact": facts.impact,
        "Kernel": facts.kernel,
        "Algorithm": facts.algo,
        "Where": facts.where,
        "Rate": facts.rate,
        **{key if key.isupper() else key.title(): value for key, value in finding.versions.items()},
        "Reported": finding.link,
    }
    return render(
        "report.j2",
        finding=finding,
        facts={key: value for key, value in rows.items() if value},
        rows=runs(finding),
        describe=describe,
        line=facts.line,
        programs=[(each, verify.status(each)) for each in programs],
        languages=_LANGUAGES,
        case_line=casefile.to_line(finding.case),
    )
