"""What a finding is handed on as: a program, a report, or a case for hipBLASLt's own tools."""

from gemmfuzz.findings.finding import Finding


def beyond_the_call(finding: Finding) -> list[str]:
    """What it takes to see the bug, that a tool which only makes the call and checks the result does not give."""
    case = finding.case
    needs = {
        "its placement in memory": bool(case.placement and case.placement.flush),
        "a check of the memory round the output": finding.kind in ("stray-write", "input-changed"),
        "NaN in memory that is not used": finding.needs_nan,
        "many runs": case.repeats > 1,
    }
    return [what for what, needed in needs.items() if needed]
