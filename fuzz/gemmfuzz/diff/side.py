"""One of a diff's two targets, and the bugs found in it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from gemmfuzz.diff import replays
from gemmfuzz.diff.offers import Offer
from gemmfuzz.findings.failure import Failure
from gemmfuzz.rerun import algorithms
from gemmfuzz.rerun.algorithms import Variant
from gemmfuzz.store.corpus import Corpus, scratch_corpus
from gemmfuzz.triage.triage import Triage
from gemmharness.harness import Harness
from gemmharness.model import Call, Verdict


@dataclass
class Result:
    """Of one case on one side, under each of its algorithms."""

    runs: list[tuple[Call, Verdict]] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    avoided: list[Variant] = field(default_factory=list)  # not run, or not under the placement that was meant
    passing: Variant | None = None  # the algorithm that was named, or else the library's first, if that passed

    @property
    def verdict(self) -> Verdict | None:
        return algorithms.worst(self.runs)[1] if self.runs else None

    @property
    def any_passed(self) -> bool:
        return any(verdict.passed for _, verdict in self.runs)


class Side:
    """Each triage works in a copy of the findings: they go by label, which two builds of one library share."""

    def __init__(self, name: str, harness: Harness, other: Harness, corpus: Corpus, scratch: Path) -> None:
        self.name, self.harness, self.other = name, harness, other
        self._scratch = scratch / name
        self._exclusive = cast(Harness, replays.Exclusive(harness, other))
        stored = [corpus.path(each) for each in corpus.findings]
        both, alone = (scratch_corpus(stored, self._scratch / each) for each in ("all", "alone"))
        self.triage = Triage(harness, both, lambda bug: None, verifies=False)
        self.alone = Triage(self._exclusive, alone, lambda bug: None, verifies=False)
        self.crashes = 0  # of the search; those of confirming and shrinking are not counted

    def check(self, offer: Offer) -> Result:
        placed = replays.place(self.harness, offer.case, exactly=offer.finding is not None)
        if isinstance(placed, Verdict):
            return Result([(offer.case, placed)])
        variants, result = self._variants(placed, offer), Result()
        for variant in variants:
            case = variant.case if offer.finding else self._steer(variant)
            if case != variant.case:
                result.avoided.append(variant)
            if case is None:
                continue
            verdict = self.harness.run(case)
            result.runs.append((case, verdict))
            self.crashes += verdict.fatal
            if verdict.failed:
                result.failures.append(Failure(case, verdict, variant.kernels))
                self.triage.handle(result.failures[-1])
            elif verdict.passed and case == variants[0].case:
                result.passing = variant
        return result

    def suspect(self, failure: Failure) -> None:
        """Takes up a failure that may pass for a bug of both sides, if the other side passes that very case."""
        repeats = max(each.repeats for each in (failure.case, *(bug.finding.case for bug in self.triage.failing)))
        if replays.replay(self.other, failure.case.but(repeats=repeats), failure.kernels, fresh=False).passed:
            self.alone.handle(failure)

    def look(self, variant: Variant) -> None:
        """The same for a case that is expected to crash, and so is run here only if the other side passes it."""
        if (verdict := self._exclusive.run(variant.case)).failed:
            self.suspect(Failure(variant.case, verdict, variant.kernels))

    def pending(self) -> list[Call]:
        """The failures that did not recur, or that work stopped on."""
        return list(Corpus(self._scratch / "all").pending.values())

    def _variants(self, placed: Call, offer: Offer) -> list[Variant]:
        harness = self.harness
        if offer.drawn and "id" in placed.algo:  # a drawn configuration moves to a legal one near it
            if near := harness.algorithms(placed):
                return [Variant(placed.but(algo=algo), kernels) for algo, kernels in near[:1]]
        elif "id" not in placed.algo and (recommended := algorithms.recommended(harness, placed)):
            return recommended
        return [Variant(case, harness.probe(case)) for case in algorithms.to_replay(harness, placed, offer.kernels)]

    def _steer(self, variant: Variant) -> Call | None:
        case = self.triage.steer(*variant)
        return case and self.alone.steer(case, variant.kernels)
