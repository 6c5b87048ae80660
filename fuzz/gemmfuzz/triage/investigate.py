"""From a failure to a finding."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

from gemmfuzz import cause
from gemmfuzz.cause import contiguous, site
from gemmfuzz.cause.formula import fitting
from gemmfuzz.cause.signature import Showing, threshold_keys
from gemmfuzz.findings.evidence import Dense, Evidence
from gemmfuzz.findings.failure import Failure
from gemmfuzz.findings.finding import Finding, Instance
from gemmfuzz.findings.keys import Key, identify
from gemmfuzz.findings.symptom import HANG
from gemmfuzz.findings.terms import in_own_terms
from gemmfuzz.findings.triggers import Stored
from gemmfuzz.rerun import algorithms
from gemmfuzz.rerun.confirm import confirm, in_a_fresh_worker
from gemmfuzz.rerun.rate import measure_rate
from gemmfuzz.shrink import passes
from gemmfuzz.shrink.control import controls
from gemmfuzz.shrink.locate import locate, look_past_a_selection
from gemmfuzz.shrink.shrinker import Shrinker
from gemmfuzz.shrink.threshold import Threshold, measure_threshold, settle_unit
from gemmfuzz.space.edit import is_huge
from gemmfuzz.space.region import Region
from gemmfuzz.triage.blame import Doubt
from gemmharness.harness import Harness
from gemmharness.model import Call, Form, Placement, judge
from gemmharness.targets import Spec
from gemmharness.user.loading import module_name


class Investigation:
    """Its steps come in order of cost, so that a caller can stop as soon as it recognises the bug."""

    def __init__(self, harness: Harness, failure: Failure, *, wary: bool = False) -> None:
        """It must be `wary` if the target has a bug that fails at random."""
        self._harness, self._original, self._wary = harness, failure, wary
        self._shrinker = Shrinker(harness, failure, wary=wary)
        self.confirmed: Failure | None = None  # the simplest failure that has recurred alone in a fresh worker
        self.threshold: Threshold | None = None
        self.names: tuple[Key, ...] = ()
        self.located: tuple[Failure, Threshold | None] = (failure, None)  # as they stood before shrinking
        self.is_new = False
        self._explanation: cause.Explanation | None = None
        self._control: Call | None = None
        self._why_unexplained = ""

    @property
    def best(self) -> Failure:
        return self._shrinker.best

    @property
    def gave_up(self) -> str | None:
        return self._shrinker.gave_up

    def gauge(self) -> None:
        """Gives an intermittent failure enough repeats to be shrunk.

        One that costs a worker or seconds is taken as steady, unless its case came with repeats, which it must then
        lose or keep by merit.
        """
        if not (self._original.verdict.fatal or is_huge(self._original.case)) or self._original.case.repeats > 1:
            self._repeat_as_needed()

    def confirm(self) -> bool:
        """A case that has been shrunk goes first, since it must be confirmed anyway."""
        if not self.confirmed and self.best.case != self._original.case and (alone := self._alone()).verdict.failed:
            self.confirmed = alone
        self.confirmed = self.confirmed or confirm(self._harness, self._original)
        if not self.confirmed and self._original.verdict.kind == "fault" and self._repeat_as_needed():
            self.confirmed = confirm(self._harness, self._original)
        return self.confirmed is not None

    def _alone(self) -> Failure:
        """The best case, with its verdict as a worker's first."""
        best = self.best
        if self.confirmed and self.confirmed.case == best.case:
            return self.confirmed
        if best.case in self._shrinker.seen_fresh:
            return best
        return best._replace(verdict=in_a_fresh_worker(self._harness, best.case))

    def _repeat_as_needed(self) -> bool:
        """Whether the failure was seen again."""
        rate = measure_rate(self._harness, self._original.case)
        if rate.recurs:
            self._original = self._original._replace(case=self._original.case.but(repeats=rate.repeats))
            self._shrinker = Shrinker(self._harness, self._original, self._shrinker.held, wary=self._wary)
        return rate.recurs

    def locate(self) -> tuple[Key, ...]:
        """The bug's signatures if it has a threshold, which can be measured before shrinking."""
        locate(self._shrinker)
        look_past_a_selection(self._shrinker)
        self.threshold = measure_threshold(self._shrinker)
        self.located = (self.best, self.threshold)
        return threshold_keys(self.best, self.threshold) if self.threshold else ()

    def shrink(self) -> tuple[Key, ...]:
        passes.shrink(self._shrinker)
        threshold = measure_threshold(self._shrinker)
        self.threshold = threshold and settle_unit(self._shrinker, threshold)
        if self.threshold:
            self.names = threshold_keys(self.best, self.threshold)
        else:
            self.names = (Showing.of(self._shrinker).signature,)
        return self.names

    def hold(self, doubt: Doubt) -> bool:
        """For a failure that shrank into a bug, yet survives without that bug's trigger.

        Shrinking starts again from the survivor, and keeps off the trigger. False if it has done so already.
        """
        held = self._shrinker.held
        if doubt.trigger in held:
            return False
        self._original, self.confirmed = doubt.survivor, None
        self._shrinker = Shrinker(self._harness, doubt.survivor, (*held, doubt.trigger), wary=self._wary)
        return True

    def explain(self) -> tuple[Key, ...]:
        """For a confirmed, shrunk failure that no signature matches. Gives its keys, if it can have one."""
        failure = self._alone()
        if not (verdict := failure.verdict).failed:
            what = "fail again in a fresh worker" if verdict.passed else f"run again: {verdict.reason}"
            self._why_unexplained = f"the shrunk case did not {what}"
            return ()
        self.confirmed = failure
        if why := self.gave_up:
            self._why_unexplained = why
            return ()
        has_ended = (failure.symptom == HANG) != (self.best.symptom == HANG)  # given longer
        if has_ended or failure.symptom == self.best.symptom:  # so that the cause tells of the run that is reported
            self._shrinker.best = failure
        self._control = self._nearest_control()
        self._explanation = explanation = cause.explain(self._shrinker, self._control, self.threshold)
        self.names += explanation.names
        return (explanation.key, *explanation.names)

    @property
    def region(self) -> Region | None:
        return self._explanation.region if self._explanation else None

    @property
    def triggers(self) -> tuple[Stored, ...] | None:
        """Once it has been explained."""
        return self._explanation.triggers if self._explanation else None

    def as_instance(self) -> Instance:
        """For an explained failure whose title another finding has."""
        assert self._explanation
        case, verdict, kernels = self.best
        return Instance(self._explanation.cause, case, kernels, verdict.kind)

    def conclude(self) -> Finding:
        """For an explained failure that is no known bug."""
        self.is_new = True
        if not self._explanation:
            return self.cut_short(self._why_unexplained)
        assert self.confirmed
        explanation, case = self._explanation, self.confirmed.case
        names = tuple(dict.fromkeys((explanation.key, *self.names)))
        finding = self._finding(self.confirmed, explanation, names, self._under_dense(case))
        ordinary = contiguous.smallest(self._shrinker, self.threshold, self._original)
        evidence = replace(finding.evidence, plain=explanation.plain, steps=self._shrinker.steps, contiguous=ordinary)
        return replace(finding, control=self._control, shrunk=True, evidence=self._with_extent(evidence, case))

    def cut_short(self, why: str) -> Finding:
        assert self.confirmed
        explanation = cause.unshrunk(self.confirmed, why)
        return self._finding(self.confirmed, explanation, (explanation.key,), "not run")

    def _with_extent(self, evidence: Evidence, case: Call) -> Evidence:
        """How often it fails, and under how many algorithms."""
        if case.repeats > 1 and not self._harness.out_of_faults:
            evidence = replace(evidence, rate=measure_rate(self._harness, case, thorough=True))
        if "id" in case.algo:
            spread = algorithms.spread(self._harness, case, self._shrinker.run)
            evidence = replace(evidence, algorithms=spread, workspace_limit=self._harness.recommends(case))
        return evidence

    def _nearest_control(self) -> Call | None:
        """If a bug needs an aligned ld, the next ld down passes for that reason alone, and the edge is further back."""
        passing = controls(self._shrinker)
        nearest = next(passing, None)
        if nearest is None or self.threshold is None:
            return nearest
        return next((each for each in chain([nearest], passing) if fitting(each, self.best.case)), nearest)

    def _under_dense(self, case: Call) -> Dense:
        """Evidence, never a veto: an over-read needs its placement.

        A crash or a wrapped address would cost a GPU fault, and its reproducer will try plain allocations anyway.
        """
        harness, placement = self._harness, case.placement or self._harness.admission.plainest
        may_crash = self.threshold or self.best.verdict.fatal
        would_fault = harness.spec.device.costly_faults and may_crash and not placement.flush
        if harness.out_of_faults or would_fault or placement.windows or case.span > harness.search_memory:
            return "not run"
        verdict = self._shrinker.run(case.but(placement=Placement("dense")))
        return "fails" if verdict.failed else "passes" if verdict.passed else "not run"

    def _finding(
        self, failure: Failure, explanation: cause.Explanation, names: tuple[Key, ...], dense: Dense
    ) -> Finding:
        description, seen, place = self._harness.description, failure.verdict.observation, None
        if seen.fault and seen.fault.site:
            place = self._harness.executor.beside(site.named, seen.fault.site)
            seen = replace(seen, fault=replace(seen.fault, site=None))
        seen = replace(seen, strays=seen.strays and (explanation.strays or seen.strays))
        reason = self._said(judge(seen).reason if seen.strays else failure.verdict.reason, failure.case)
        return Finding(
            id=identify(self._harness.spec, names[0]),
            title=self._said(explanation.title, failure.case),
            kind=failure.verdict.kind,
            cause=explanation.cause,
            target=self._harness.spec,
            entry_point=description.entry_points[Form.of(failure.case)],
            case=failure.case,
            control=None,
            original=self._original.case,
            shrunk=False,
            signatures=names,
            evidence=Evidence(reason, failure.kernels, seen, dense, folder=_folder(self._harness.spec), site=place),
            versions=description.versions,
            experiments=tuple(
                replace(each, shows=self._said(each.shows, failure.case)) for each in explanation.experiments
            ),
            interface=description.interface,
        )

    def _said(self, text: str, case: Call) -> str:
        return in_own_terms(text, case, self._harness.description.interface)


def _folder(spec: Spec) -> str:
    """The one below this from which a user's file is imported, so that its reproducer needs no whole path."""
    folder = module_name(Path(spec.argument))[0]
    return str(folder.relative_to(Path.cwd())) if spec.folder and Path.cwd() in folder.parents else ""
