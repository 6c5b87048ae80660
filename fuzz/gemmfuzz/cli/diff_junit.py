"""What `diff` says in JUnit XML."""

from gemmfuzz.cli import diff_bits, diff_summary
from gemmfuzz.diff.comparison import Comparison
from gemmfuzz.diff.ledger import FIXED
from gemmfuzz.junit import Check, Result, Suite


def fill(suite: Suite, comparison: Comparison, seconds: float, *, exact: bool) -> None:
    target = str(comparison.new.spec)
    for entry in comparison.ledger.entries:
        result: Result = (
            "failure" if diff_summary.is_regression(entry) else "pass" if entry.change == FIXED else "skipped"
        )
        status = entry.change.replace("-", " ") + ", known" * (entry.bug.status == "known")
        suite.add_finding(target, entry.bug.finding, entry.path, result, status)
    if diff_summary.bits_fail(comparison, exact=exact):
        lines = list(diff_bits.lines(comparison.bits))
        suite.checks.append(Check(target, "bits", "failure", "changed-bits", lines[0], "\n".join(lines)))
    suite.add_campaign(
        target,
        (),
        seconds,
        "\n".join([f"OLD is {comparison.old.spec}", *diff_summary.lines(comparison, seconds)]),
        could_not_test=diff_summary.doubts(comparison, exact=exact),
        errors=diff_summary.own_errors(comparison),
    )
