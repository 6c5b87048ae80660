"""What a campaign is asked to do."""

import math
from dataclasses import dataclass

from gemmharness.model import Domain


@dataclass(frozen=True)
class Plan:
    domain: Domain
    engines: tuple[str, ...]
    seed: int
    seconds: float = math.inf
    cases: float = math.inf
    max_findings: float = math.inf
    cases_after_finding: float = math.inf
    feedback: bool = True  # whether atheris is told what its cases reach
    traced: bool = False  # whether the tally keeps a digest of each case checked
