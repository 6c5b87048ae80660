"""Proving the fuzzer on kernels whose faults are known."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from gemmfuzz import engines
from gemmfuzz.campaign import Campaign, Plan
from gemmfuzz.corpus import Corpus
from gemmfuzz.finding import Finding
from gemmfuzz.selftest.kernels import Kernel
from gemmfuzz.triage import Triage
from gemmharness.budget import Budget, Stopped
from gemmharness.errors import HarnessError
from gemmharness.harness import Harness, Options
from gemmharness.targets.planted_build import build

CASES_TO_FIND = 20_000
CASES_TO_CLEAR = 2_000
CASES_AFTER_FINDING = 500  # in which the same fault must not become a second finding
_HANG_OPTIONS = Options(timeout=0.5)
_NOT_STATED = ("placement", "repeats", "seed")


class Outcome(NamedTuple):
    kernel: Kernel
    cases: int  # up to the first finding
    findings: list[Finding]
    unconfirmed: int  # failures that did not recur, and workers lost with no case to blame

    @property
    def problem(self) -> str | None:
        wanted = self.kernel.shrinks_to
        if self.unconfirmed:
            return f"{self.unconfirmed} failures could not be confirmed"
        if wanted is None:
            return f"the correct kernel was accused: {self.findings[0].title}" if self.findings else None
        if not self.findings:
            return "the planted fault was missed"
        if len(self.findings) > 1:
            return f"one fault gave {len(self.findings)} findings: {'; '.join(each.title for each in self.findings)}"
        got = self.findings[0].case.fields()
        if wrong := [key for key, value in wanted.fields().items() if got[key] != value and key not in _NOT_STATED]:
            return "it shrank to " + ", ".join(f"{key} = {got[key]}, not {getattr(wanted, key)}" for key in wrong)
        return None if self.findings[0].control else "no control was found"


def hunt(
    kernel: Kernel, device: str, seed: int, budget: Budget, *, engine: str = "both", cases: int | None = None,
    after: int = CASES_AFTER_FINDING,
) -> Outcome:  # fmt: skip
    """A campaign from an empty corpus, which goes on for `after` cases past its first finding."""
    cases = cases or (CASES_TO_FIND if kernel.shrinks_to else CASES_TO_CLEAR)
    options = _HANG_OPTIONS if kernel.name == "hang" else None
    with (
        TemporaryDirectory(prefix="gemmfuzz-") as folder,
        Harness(build(kernel.function, device, Path(folder)), options, budget) as harness,
    ):
        corpus = Corpus(Path(folder))
        triage = Triage(harness, corpus, lambda bug: None)
        plan = Plan(harness.description.domain, engines.select(engine), seed, cases=cases, cases_after_finding=after)
        campaign = Campaign(harness, corpus, triage, plan)
        campaign.run()
    tally = campaign.tally
    if "error" in tally.reasons:
        raise HarnessError(tally.reasons["error"])
    if tally.stop_reason != "cases":
        raise Stopped(tally.stop_reason)
    findings = [bug.finding for bug in triage.bugs]
    return Outcome(kernel, tally.first_found or tally.cases, findings, len(triage.flaky) + len(harness.lost))
