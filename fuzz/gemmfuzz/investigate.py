"""From a failure to a finding."""

from dataclasses import replace
from itertools import chain

from gemmfuzz import algorithms, cause
from gemmfuzz.failure import Failure, confirm
from gemmfuzz.finding import Finding, evidence, identify
from gemmfuzz.rate import measure_rate
from gemmfuzz.shrink import passes
from gemmfuzz.shrink.control import controls
from gemmfuzz.shrink.locate import locate
from gemmfuzz.shrink.shrinker import Shrinker
from gemmfuzz.signature import signatures
from gemmfuzz.threshold import Threshold, measure_threshold, settle_unit
from gemmharness import casefile, data
from gemmharness.case import Case
from gemmharness.domain import Form
from gemmharness.harness import Harness
from gemmharness.placement import Placement


class Investigation:
    """Its steps come in order of cost, so that a caller can stop as soon as it recognises the bug."""

    def __init__(self, harness: Harness, failure: Failure) -> None:
        self._harness, self._original = harness, failure
        self._shrinker = Shrinker(harness, failure)
        self.confirmed: Failure | None = None  # the simplest failure that has recurred alone in a fresh worker
        self.threshold: Threshold | None = None
        self.names: tuple[str, ...] = ()
        self.located: tuple[Failure, Threshold | None] = (failure, None)  # as they stood before shrinking
        self.is_new = False

    @property
    def best(self) -> Failure:
        return self._shrinker.best

    @property
    def gave_up(self) -> str | None:
        return self._shrinker.gave_up

    def gauge(self) -> None:
        """Gives an intermittent failure enough repeats to be shrunk. One that costs a worker is taken as steady."""
        if not self._original.verdict.fatal:
            self._repeat_as_needed()

    def confirm(self) -> bool:
        self.confirmed = self.confirmed or confirm(self._harness, self._original)
        if not self.confirmed and self._original.verdict.kind == "fault" and self._repeat_as_needed():
            self.confirmed = confirm(self._harness, self._original)
        return self.confirmed is not None

    def _repeat_as_needed(self) -> bool:
        """Whether the failure was seen again."""
        rate = measure_rate(self._harness, self._original.case)
        if rate.recurs:
            self._original = self._original._replace(case=replace(self._original.case, repeats=rate.repeats))
            self._shrinker = Shrinker(self._harness, self._original)
        return rate.recurs

    def locate(self) -> tuple[str, ...]:
        """The bug's signatures if it has a threshold, which can be measured before shrinking."""
        locate(self._shrinker)
        self.threshold = measure_threshold(self._shrinker)
        self.located = (self.best, self.threshold)
        return signatures(self.best, self.threshold) if self.threshold else ()

    def shrink(self) -> tuple[str, ...]:
        passes.shrink(self._shrinker)
        threshold = measure_threshold(self._shrinker)
        self.threshold = threshold and settle_unit(self._shrinker, threshold)
        self.names = signatures(self.best, self.threshold)
        return self.names

    def conclude(self) -> Finding:
        """For a confirmed, shrunk failure that is no known bug."""
        self.is_new = True
        failure = confirm(self._harness, self.best)
        if failure is None:
            return self.cut_short("the shrunk case did not fail again in a fresh worker")
        self.confirmed = failure
        if self.gave_up:
            return self.cut_short(self.gave_up)
        control = self._control()
        explanation = cause.explain(failure, control, self.threshold, only_with_nan=self._only_with_nan(failure))
        finding = self._finding(failure, explanation, self.names, self._under_dense(failure.case))
        return replace(finding, control=control, shrunk=True, evidence=finding.evidence | self._extent(failure.case))

    def cut_short(self, why: str) -> Finding:
        assert self.confirmed
        names = (casefile.to_line(self.confirmed.case),)
        return self._finding(self.confirmed, cause.unshrunk(self.confirmed, why), names, "not run")

    def _extent(self, case: Case) -> dict[str, object]:
        """How often it fails, and under how many algorithms."""
        found: dict[str, object] = {"steps": self._shrinker.steps}
        if case.repeats > 1 and not self._harness.out_of_faults:
            found["rate"] = measure_rate(self._harness, case, thorough=True)._asdict()
        if "id" in case.algo:
            found["algorithms"] = algorithms.spread(self._harness, case, self._shrinker.patience)._asdict()
        return found

    def _control(self) -> Case | None:
        """If a bug needs an aligned ld, the next ld down passes for that reason alone, and the edge is further back."""
        passing = controls(self._shrinker)
        nearest = next(passing, None)
        if nearest is None or self.threshold is None:
            return nearest
        fitting = (each for each in chain([nearest], passing) if cause.crossings(each, self.best.case, self.threshold))
        return next(fitting, nearest)

    def _only_with_nan(self, failure: Failure) -> bool:
        if failure.verdict.kind != "wrong-result" or data.poison(failure.case) != data.NAN_POISON:
            return False
        return self._shrinker.run(replace(failure.case, seed=failure.case.seed ^ 1)).passed

    def _under_dense(self, case: Case) -> str:
        """Evidence, never a veto: an over-read needs its placement."""
        if self._harness.out_of_faults:
            return "not run"
        verdict = self._shrinker.run(replace(case, placement=Placement("dense")))
        return "fails" if verdict.failed else "passes" if verdict.passed else "not run"

    def _finding(self, failure: Failure, explanation: cause.Explanation, names: tuple[str, ...], dense: str) -> Finding:
        description = self._harness.description
        return Finding(
            id=identify(self._harness.spec, names[0]),
            title=explanation.title,
            kind=failure.verdict.kind,
            cause=explanation.cause,
            target=self._harness.spec,
            entry_point=description.entry_points[Form.of(failure.case)],
            case=failure.case,
            control=None,
            original=self._original.case,
            shrunk=False,
            signatures=names,
            evidence=evidence(failure, dense),
            versions=description.versions,
        )
