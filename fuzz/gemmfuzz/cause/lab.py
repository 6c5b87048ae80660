"""Running experiments on a shrunk failure, and keeping a record of them."""

from typing import Literal, NamedTuple

from gemmfuzz.findings.evidence import Experiment
from gemmfuzz.rerun.rate import is_cheap
from gemmfuzz.shrink.shrinker import Shrinker
from gemmharness.model import Call, Form, Verdict

_MOST_COSTLY = 4  # GPU faults and hangs


class Result(NamedTuple):
    case: Call  # as it ran
    state: Literal["passes", "fails", "unknown"]  # "fails" only as the same bug


class Lab:
    def __init__(self, shrinker: Shrinker) -> None:
        self.shrinker, self.failure, self.case = shrinker, shrinker.best, shrinker.case
        self.domain = shrinker.domain
        self.experiments: list[Experiment] = []
        self._costly_before = shrinker.costly_runs

    @property
    def may_fail(self) -> bool:
        """Whether an experiment that is likely to fail can still be afforded."""
        return self.shrinker.costly_runs - self._costly_before < _MOST_COSTLY

    @property
    def is_costly(self) -> bool:
        """Whether each failure of this bug is a GPU fault or a hang."""
        return not is_cheap(self.shrinker.harness, self.failure.verdict)

    def entry_point(self, case: Call) -> str:
        """As its library's own documents name it."""
        return self.shrinker.harness.description.entry_points[Form.of(case)].removeprefix("scipy_").removesuffix("_v2")

    def family_of(self, case: Call) -> str | None:
        return self.shrinker.family_of(case)

    def keeps_family(self, case: Call) -> bool:
        """Whether it can run, and in the same family of kernels."""
        return self.family_of(case) == self.failure.family

    def run(self, case: Call, *, likely_passes: bool = False) -> Result:
        """An algorithm that is not on offer may pass, but its failure says nothing. At other sizes it may hang."""
        shrinker = self.shrinker
        admitted = shrinker.admit(case)
        is_promised = admitted and (shrinker.large or shrinker.is_on_offer(admitted.case))
        if not is_promised and case.sizes != self.case.sizes:
            admitted = None
        if not admitted or not self.verdict(admitted.case, likely_passes=likely_passes):
            return Result(case, "unknown")
        if shrinker.harness.out_of_faults:  # telling either takes further runs
            return Result(case, "unknown")
        other = next((each for each in shrinker.must_pass(admitted.case) if not shrinker.run(each).passed), None)
        if other is None:
            return Result(admitted.case, "passes")
        is_telling = is_promised and not shrinker.harness.out_of_faults
        is_same = is_telling and shrinker.same_bug(admitted._replace(case=other))
        return Result(other, "fails" if is_same else "unknown")

    def verdict(self, placed: Call, *, likely_passes: bool = False) -> Verdict | None:
        shrinker = self.shrinker
        affordable = (likely_passes or self.may_fail) and not shrinker.harness.out_of_faults and not shrinker.gave_up
        return shrinker.run(placed) if affordable or shrinker.has_run(placed) else None

    def control(self, *cases: Call) -> Call | None:
        """The first that passes, if none before it fails."""
        for case in cases:
            result = self.run(case, likely_passes=True) if case != self.case else None
            if result and result.state != "unknown":
                return result.case if result.state == "passes" else None
        return None

    def record(self, shows: str, *cases: Call) -> None:
        self.experiments += (Experiment(shows, case, self.shrinker.run(case).kind) for case in cases)
