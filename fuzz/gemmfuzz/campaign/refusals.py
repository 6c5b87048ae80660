"""What a target declined, where that leaves a run with nothing to say."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gemmfuzz.campaign.reasons import Reasons
from gemmfuzz.space.bands import case_bands
from gemmharness.model import Call, Types, Verdict

_FEW = 5  # of which most may be refused by chance


@dataclass
class Refusals:
    """An *ordinary* case is at no boundary. To decline any other is a target's right."""

    at_a_boundary: int = 0
    ordinary: Counter[Types] = field(default_factory=Counter)
    ordinary_judged: int = 0
    judged_types: set[Types] = field(default_factory=set)
    reasons: Reasons = field(default_factory=Reasons)  # for ordinary cases: under "", and under each type

    def count(self, case: Call, verdict: Verdict) -> None:
        if verdict.passed or verdict.failed:
            self.judged_types.add(case.types)
            self.ordinary_judged += not case_bands(case)
        elif verdict.kind == "refused" and case_bands(case):
            self.at_a_boundary += 1
        elif verdict.kind == "refused":
            self.ordinary[case.types] += 1
            for key in ("", str(case.types)):
                self.reasons.count(key, verdict.reason)

    def add(self, other: "Refusals") -> None:
        self.at_a_boundary += other.at_a_boundary
        self.ordinary.update(other.ordinary)
        self.ordinary_judged += other.ordinary_judged
        self.judged_types |= other.judged_types
        self.reasons.add(other.reasons)

    def gaps(self, declared: Iterable[Types]) -> Iterator[str]:
        """`declared` are the types that a user has said that the target takes."""
        declared, refused = list(declared), self.ordinary.total()
        if refused > self.ordinary_judged and refused >= _FEW:
            advice = "; if that is a limit of the kernel, declare it in @gemmfuzz.target" if declared else ""
            total = refused + self.ordinary_judged
            yield f"most ordinary cases were refused, {refused:,} of {total:,}, mostly for: {self.reasons['']}{advice}"
        for types in declared if self.judged_types else ():
            if self.ordinary[types] and types not in self.judged_types:
                yield f"{types} is declared, but was only refused: {self.reasons[str(types)]}"
