"""Proving the fuzzer on kernels whose faults are known."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from gemmfuzz import engines
from gemmfuzz.campaign import Campaign, Plan
from gemmfuzz.corpus import Corpus
from gemmfuzz.finding import Finding
from gemmfuzz.triage import Triage
from gemmharness.budget import Budget, Stopped
from gemmharness.errors import HarnessError
from gemmharness.harness import Harness
from gemmharness.targets.planted import PLANTED, Planted, build

CASES_TO_FIND = 20_000
CASES_TO_CLEAR = 2_000


class Outcome(NamedTuple):
    planted: Planted
    cases: int
    findings: list[Finding]
    unconfirmed: int  # failures that did not recur, and workers lost with no case to blame

    @property
    def problem(self) -> str | None:
        wanted = self.planted.shrinks_to
        if self.unconfirmed:
            return f"{self.unconfirmed} failures could not be confirmed, though the kernel is deterministic"
        if wanted is None:
            return f"the correct kernel was accused: {self.findings[0].title}" if self.findings else None
        if not self.findings:
            return "the planted fault was missed"
        finding = self.findings[0]
        got = {key: getattr(finding.case, key) for key in wanted}
        if got != wanted:
            return f"it shrank to {got}, not {wanted}"
        return None if finding.control else "no control was found"


def hunt(
    planted: Planted, device: str, seed: int, budget: Budget, *, engine: str = "both", cases: int | None = None
) -> Outcome:
    """A campaign from an empty corpus, up to the first finding."""
    cases = cases or (CASES_TO_FIND if planted.shrinks_to else CASES_TO_CLEAR)
    with (
        TemporaryDirectory(prefix="gemmfuzz-") as folder,
        Harness(build(planted.name, planted.source, device, Path(folder)), budget=budget) as harness,
    ):
        corpus = Corpus(Path(folder))
        triage = Triage(harness, corpus, lambda bug: None)
        plan = Plan(harness.description.domain, engines.select(engine), seed, cases=cases, max_findings=1)
        campaign = Campaign(harness, corpus, triage, plan)
        campaign.run()
    if "error" in campaign.tally.reasons:
        raise HarnessError(campaign.tally.reasons["error"])
    if campaign.tally.stop_reason not in ("cases", "max-findings"):
        raise Stopped(campaign.tally.stop_reason)
    findings = [bug.finding for bug in triage.bugs]
    return Outcome(planted, campaign.tally.cases, findings, len(triage.flaky) + len(harness.lost))


def selftest(device: str, seed: int, budget: Budget) -> Iterator[Outcome]:
    return (hunt(planted, device, seed, budget) for planted in PLANTED.values())
