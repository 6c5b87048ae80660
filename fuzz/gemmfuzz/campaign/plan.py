"""What a campaign is asked to do."""

import math
from dataclasses import dataclass

from gemmharness.model import Domains


@dataclass(frozen=True)
class Plan:
    domains: Domains
    engines: tuple[str, ...]
    seed: int
    seconds: float = math.inf
    cases: float = math.inf
    max_findings: float = math.inf
    cases_after_finding: float = math.inf
    checklist: str = "skip"  # or "first", or "only"
