"""How far a diff got."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from gemmfuzz.campaign.reasons import Reasons
from gemmfuzz.campaign.refusals import Refusals
from gemmfuzz.diff.ledger import NEW, OLD
from gemmfuzz.diff.offers import Offer
from gemmfuzz.space.bands import case_bands
from gemmharness.model import Call, Verdict

_NOT_JUDGED = ("error", "skipped", "refused")


@dataclass
class Tally:
    cases: int = 0  # judged on both sides
    boundary_cases: int = 0
    bands: Counter[str] = field(default_factory=Counter)
    avoided: int = 0  # not run on a side, to spare it a crash
    uncompared: Counter[str] = field(default_factory=Counter)  # refused, skipped and error
    reasons: Reasons = field(default_factory=Reasons)
    refusals: Refusals = field(default_factory=Refusals)  # NEW's
    newly_refused: list[tuple[Call, str]] = field(default_factory=list)  # OLD passes these
    skipped_findings: dict[Path, str] = field(default_factory=dict)
    unreached: int = 0  # stored cases
    pending: list[Path] = field(default_factory=list)  # failures on NEW that are not findings
    stop_reason: str = "error"

    def count(self, offer: Offer, old: Verdict | None, new: Verdict | None) -> None:
        verdicts = {side: verdict for side, verdict in ((NEW, new), (OLD, old)) if verdict}
        if new and offer.drawn:
            self.refusals.count(offer.case, new)
        if old and new and old.passed and new.kind == "refused":
            self.newly_refused.append((offer.case, new.reason))
        if unjudged := [(side, x) for kind in _NOT_JUDGED for side, x in verdicts.items() if x.kind == kind]:
            side, verdict = unjudged[0]
            self.uncompared[verdict.kind] += 1
            self.reasons.count(verdict.kind, f"on {side}: {verdict.reason}")
            if offer.finding and verdict.kind == "skipped":
                self.skipped_findings.setdefault(offer.finding, f"on {side}: {verdict.reason}")
        elif old and new:
            bands = case_bands(offer.case)
            self.cases += 1
            self.boundary_cases += bool(bands)
            self.bands.update(bands)
        else:
            self.avoided += 1
