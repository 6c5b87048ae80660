"""A bug report, ready to paste."""

from gemmfuzz.findings.facts import Facts
from gemmfuzz.findings.finding import Finding
from gemmfuzz.findings.show import describe, difference
from gemmfuzz.repro import verify
from gemmfuzz.repro.private import sendable
from gemmfuzz.repro.text import render
from gemmharness.operators import casefile


def runs(finding: Finding) -> list[tuple[str, str, str]]:
    """Each as a case, its verdict, and what that shows. All but the first give only what differs from it."""
    case, control = finding.case, finding.control
    rows = [(describe(case, finding.interface), finding.kind, "the bug")]
    if control:
        rows.append((difference(case, control, finding.interface), "pass", "the control"))
    experiments = (each for each in dict.fromkeys(finding.experiments) if each.case != control)
    return rows + [(difference(case, each.case, finding.interface), each.verdict, each.shows) for each in experiments]


def report(finding: Finding) -> str:
    program, finding = verify.best(finding), sendable(finding)
    facts = Facts.of(finding)
    rows = {
        "Call": finding.entry_point,
        **{key if key.isupper() else key.title(): value for key, value in finding.versions.items()},
        "Kernel": facts.kernel,
        "Algorithm": facts.algo,
        "Rate": facts.rate,
        "Seen": facts.seen,
        "Reported": finding.link,
    }
    return render(
        "report.j2",
        finding=finding,
        facts={key: value for key, value in rows.items() if value},
        rows=runs(finding),
        describe=describe,
        status=f"{verify.status(program)}.",
        memory=program.advice,
        file=program.file,
        command=program.command(),
        code=program.source(),
        language={"repro.c": "c", "repro.cu": "cuda", "repro.py": "python"}[program.file],
        case_line=casefile.to_line(finding.case),
    )
