"""Acting on failures: one finding for each bug, however often it is hit."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gemmfuzz.cause.signature import threshold_keys
from gemmfuzz.findings.conditions import Conditions
from gemmfuzz.findings.failure import Failure
from gemmfuzz.findings.finding import Finding
from gemmfuzz.findings.keys import Key
from gemmfuzz.rerun.contract import UNPROMISED, NotPromised, Unpromised, within_contract
from gemmfuzz.rerun.recheck import Rechecker
from gemmfuzz.shrink.threshold import Threshold
from gemmfuzz.space.edit import is_huge
from gemmfuzz.space.family import family
from gemmfuzz.store.corpus import Corpus
from gemmfuzz.triage import sameness
from gemmfuzz.triage.blame import Blame, Doubt
from gemmfuzz.triage.bugs import Bug
from gemmfuzz.triage.investigate import Investigation
from gemmfuzz.triage.register import Register
from gemmharness.harness import Harness
from gemmharness.model import Call, OutOfReach, Side, Stopped


class _Perhaps(NamedTuple):
    """For a failure that could not be shrunk, in the kernel family of a bug."""

    bug: Bug


class Triage:
    def __init__(
        self, harness: Harness, corpus: Corpus, announce: Callable[[Bug], None], *, borrows: bool = False
    ) -> None:
        """One that `borrows` works in a copy of some findings. It takes all for its own, and runs no reproducer."""
        self._whole, self._corpus = harness, corpus
        self._register = Register(harness, corpus, announce, borrows)
        self._unchecked = sorted(self._register.stored, key=lambda x: (not x.shrunk, x.target != harness.spec))
        self.bugs, self.unverified = self._register.bugs, self._register.unverified
        self.verify_in_background, self.collect = self._register.verify_in_background, self._register.collect
        self.flaky: list[Path] = []  # failures that did not recur
        self.unexamined: list[Path] = []  # failures that work stopped on
        self.unsaved: list[Call] = []  # those of either kind that could not be written
        self.not_rechecked: dict[Path, str] = {}  # stored findings and failures that could not be judged, and why
        self.set_apart: dict[Path, str] = {}  # those that are neither failing nor fixed, and why
        self.strangers = self._register.strangers
        self.unpromised = Unpromised()
        self.in_hand: Failure | None = None

    def use(self, harness: Harness) -> None:
        """From now on, other workers of the same target."""
        self._whole = self._register.harness = harness

    @property
    def harness(self) -> Harness:
        """For the failure in hand."""
        return self._register.harness

    def _focus(self, side: Side) -> None:
        self._register.side, self._register.harness = side, self._whole.focused(side)

    @property
    def failing(self) -> list[Bug]:
        return [bug for bug in self.bugs if bug.status != "fixed"]

    @property
    def new(self) -> list[Bug]:
        return [bug for bug in self.bugs if bug.status == "new"]

    @property
    def conditions(self) -> list[Conditions]:
        return [each for bug in self.bugs for each in bug.conditions]

    def recheck_corpus(self) -> None:
        """Runs this target's stored findings: each still fails, or is fixed. One that was cut short is taken up."""
        while self._unchecked:
            self._recheck(self._unchecked[0])

    def explanation(self, failure: Failure) -> Conditions | None:
        return next((each for each in self.conditions if each.explains(failure)), None)

    def note(self, failure: Failure) -> None:
        """Learns that a bug which gave wrong results can also cost a worker, unless a fold would prevent that."""
        could_fold = self._whole.admission.could_fold(failure.case)
        for bug in self.bugs if failure.verdict.fatal else ():
            for known in (each for each in bug.conditions if not each.fatal and each.explains(failure)):
                if not (could_fold and known.region):
                    known.fatal = True
                    self._register.remember(bug)

    def set_aside(self, case: Call, among: list[Path] | None = None) -> None:
        """Writes a failure to `pending`. A full disk must not keep it from being examined, or from being shown."""
        try:
            path = self._corpus.add_pending(self._whole.spec, case)
        except OSError:
            self.unsaved += [] if among is None else [case]
        else:
            if among is not None:
                among.append(path)

    def leave_pending(self, case: Call, why: str) -> None:
        self.not_rechecked[self._corpus.pending_path(self._whole.spec, case)] = why

    def settle(self, case: Call) -> None:
        self._corpus.drop_pending(self._whole.spec, case)

    def examine(self, failure: Failure, *, in_full: bool = False, is_a_sample: bool = False) -> Bug | None:
        """Takes a failure as far as it needs: until it is recognised, proves flaky, or is a new finding.

        With `in_full` it is shrunk even if a bug's triggers account for it. So is a sample, which is
        already counted, and leaves no doubt if it comes to nothing.
        """
        self.in_hand = failure
        try:
            with self._whole.budget.stopwatch.stage("triage"):
                return self._examine(failure, in_full, is_a_sample)
        finally:
            self.in_hand = None

    def _examine(self, failure: Failure, in_full: bool, is_a_sample: bool) -> Bug | None:
        self.set_aside(failure.case)
        self._focus(failure.side)
        investigation = None
        try:
            start = self._first_checks(failure, in_full=in_full or is_a_sample)
            if not isinstance(start, Investigation):
                self.settle(failure.case)
                return start
            investigation, familiar = start, self._relative(failure) is not None
            investigation.gauge()
            # Confirming costs a worker. It waits where the failure may well be a repeat, or shrinking will confirm it.
            waits = familiar or (is_huge(failure.case) and self.harness.spec.device.is_host)
            outcome = self._identify(investigation, failure) if waits or investigation.confirm() else None
        except NotPromised:
            self.unpromised.add(failure)
            self.settle(failure.case)
            return None
        except OutOfReach:
            raise
        except BaseException as error:
            if investigation and investigation.confirmed and (not familiar or investigation.is_new):
                why = f"shrinking was stopped ({error})" if isinstance(error, Stopped) else "shrinking met an error"
                bug = self._register.add(investigation.cut_short(why), failure.case, verifying=False)
                self._register.supersede(failure.case, bug)
                self.settle(failure.case)
            elif is_a_sample:
                self.settle(failure.case)
            else:  # it must not stand as a second finding of one bug
                self.set_aside(failure.case, self.unexamined)
            raise
        if outcome is None:
            if failure.side.alone:  # the other side may have passed it by luck
                shared = replace(failure.verdict, side=failure.side._replace(alone=False))
                return self._examine(failure._replace(verdict=shared), in_full, is_a_sample)
            if is_a_sample:
                self.settle(failure.case)
            else:
                self.set_aside(failure.case, self.flaky)
            return None
        if isinstance(outcome, _Perhaps):  # its like is not shrunk again in this run, and the next takes it up
            self.settle(failure.case)
            self.set_aside(investigation.best.case, self.unexamined)
            outcome.bug.learn(self._conditions(outcome.bug, investigation), is_proven=False)
            return outcome.bug
        if isinstance(outcome, Finding):
            outcome, is_a_sample = self._register.add(outcome, failure.case, verifying=True), False
        outcome.examined += not is_a_sample
        self._learn(outcome, investigation)
        self._register.supersede(failure.case, outcome)
        self.settle(failure.case)
        return outcome

    def recognise(self, failure: Failure, *, shrinking: bool) -> Bug | None:
        """The bug, among those found, that a failure proves to be. It makes no finding."""
        start = self._first_checks(failure, in_full=False)
        if not isinstance(start, Investigation):
            return start
        if not shrinking:
            return None
        start.gauge()
        with suppress(NotPromised):
            if bug := self._by_signature(start) or (self._by_title(start) if start.confirm() else None):
                self._learn(bug, start)
                return bug
        return None

    def owner(self, known: Conditions) -> Bug:
        return next(bug for bug in self.bugs if any(each is known for each in bug.conditions))

    def _first_checks(self, failure: Failure, *, in_full: bool) -> Investigation | Bug | None:
        """What is left to look into; or else the bug that accounts for it, or None if it is not promised."""
        culprit = self._blame.culprit(failure)
        if isinstance(culprit, Conditions) and not in_full:
            culprit.failures += 1
            return self.owner(culprit)
        failure = culprit.survivor if isinstance(culprit, Doubt) else failure
        if not (promised := within_contract(self.harness, failure)):
            self.unpromised.add(failure)
            return None
        investigation = Investigation(self.harness, promised, wary=any(x.intermittent for x in self.conditions))
        if isinstance(culprit, Doubt) and culprit.trigger.is_plain:
            investigation.hold(culprit._replace(survivor=promised))
        return investigation

    @property
    def _blame(self) -> Blame:
        return Blame(self.harness, self.conditions)

    def _identify(self, investigation: Investigation, met: Failure) -> Bug | _Perhaps | Finding | None:
        """A bug already found, a new finding, or None if the failure does not recur."""
        if bug := self._by_signature(investigation):
            return bug
        bug = self._relative(investigation.best) if investigation.gave_up and investigation.best.family else None
        if bug and bug.status == "new" and not self._register.taken_up(met.case):
            return _Perhaps(bug)
        if not investigation.confirm():
            return None
        return self._by_title(investigation) or investigation.conclude()

    def _by_signature(self, investigation: Investigation) -> Bug | None:
        """A failure may shrink into a simpler bug than its own, so a name alone is no evidence."""
        while True:
            doubts = []
            for step in (investigation.locate, investigation.shrink):
                for bug in self._named(step()):
                    threshold, located = investigation.threshold, investigation.located[0]
                    if threshold and bug.status == "known" and not bug.reaches(threshold.axis):
                        continue
                    doubt = sameness.lacks(bug, located) if threshold else sameness.doubt(self._blame, bug, located)
                    if not doubt:
                        return bug
                    doubts.append(doubt)
            if not any(map(investigation.hold, doubts)):
                return None

    def _by_title(self, investigation: Investigation) -> Bug | None:
        """One title may cover other operands, tiles and tails. A mark covers only those that it was given for."""
        for bug in self._named(investigation.explain()):
            if bug.status == "new" or sameness.is_covered(self.harness, self._blame, bug, investigation):
                self._register.extend(bug, investigation.as_instance(), investigation.names)
                return bug
        return None

    def _relative(self, failure: Failure) -> Bug | None:
        alike = (bug for bug in self._of_this_side if bug.finding.case.operator is failure.case.operator)
        return next((bug for bug in alike if family(bug.finding.kernels) == failure.family), None)

    def _named(self, names: tuple[Key, ...]) -> list[Bug]:
        """Only a finding whose own case fails can stand for a failure."""
        for finding in [each for each in self._unchecked if each.shrunk and set(each.signatures) & set(names)]:
            self._recheck(finding)
        return [bug for bug in self._of_this_side if not bug.names.isdisjoint(names)]

    @property
    def _of_this_side(self) -> list[Bug]:
        return [bug for bug in self.failing if bug.side == self._register.side]

    def _learn(self, bug: Bug, investigation: Investigation) -> None:
        located, threshold = investigation.located[0], _threshold(bug, investigation)
        learnt = self._conditions(bug, investigation)
        bug.names.update(investigation.names, threshold_keys(located, threshold) if threshold else ())
        proven = (each for each in bug.conditions if each.is_proven)
        if not any(x.explains(located) and (x.region or x.triggers == learnt.triggers) for x in proven):
            bug.learn(learnt)
            self._register.remember(bug)

    def _conditions(self, bug: Bug, investigation: Investigation) -> Conditions:
        located, threshold = investigation.located[0], _threshold(bug, investigation)
        if threshold:
            needs = tuple(each for each in bug.besides_its_stride if each.is_plain and each.is_in(located.case))
            alike = (x.case for x in bug.finding.every_instance if x.case.operator is located.case.operator)
            learnt = Conditions.shared(located, next(alike, located.case), threshold.region, needs)
        else:
            own = investigation.triggers
            triggers = sameness.triggers_for(self._blame, bug, located) if own is None else own
            learnt = Conditions.shared(located, investigation.best.case, None, triggers)
        region = investigation.region
        return learnt.within(region) if region and region.holds(located.case) else learnt

    def _recheck(self, finding: Finding) -> None:
        path = self._corpus.path(finding)
        self.not_rechecked[path] = "work stopped first"
        self._focus(self._whole.side_of(finding.case))
        result = Rechecker(self.harness, in_a_campaign=True).finding(finding)
        self._unchecked.remove(finding)
        if result.status is None or (result.status == "undecided" and not (finding.known and result.verdict.passed)):
            self.not_rechecked[path] = result.note or result.verdict.reason
            return
        if result.status in ("undecided", "unpromised"):  # it would not fail the run either way
            self.set_apart[path] = result.note
        elif result.verdict.failed and not finding.shrunk and finding.case.placement and not result.note:
            try:
                case, unpromised = result.case.but(repeats=finding.case.repeats), len(self.unpromised)
                self.examine(Failure(case, result.verdict, self.harness.probe(case)), in_full=True)
            except OutOfReach:
                self._unchecked.insert(0, finding)
                raise
            if len(self.unpromised) > unpromised:
                self.set_apart[path] = UNPROMISED
        else:
            bug = self._register.add_stored(finding, result)
            lacks_kernels = finding.shrunk and bug.names and not result.instance and not finding.kernels
            if lacks_kernels and (kernels := self.harness.probe(result.case)):
                with suppress(NotPromised):
                    self._learn_kernels(bug, Failure(result.case, result.verdict, kernels))
        del self.not_rechecked[path]

    def _learn_kernels(self, bug: Bug, failure: Failure) -> None:
        """For a finding made where kernels had no names. Its keys lack the family that its failures now have."""
        investigation = Investigation(self.harness, failure)
        investigation.locate()
        investigation.shrink()
        if investigation.confirm() and (keys := investigation.explain()):
            bug.names.update(keys)
            self._learn(bug, investigation)
            self._register.add_kernels(bug, failure.kernels, (*keys, *investigation.names))


def _threshold(bug: Bug, investigation: Investigation) -> Threshold | None:
    """As it stood before shrinking. Once its unit is known, the other unit's key must claim no other bug."""
    located, threshold = investigation.located
    if not threshold or not investigation.threshold:
        return threshold
    units = investigation.threshold.units
    named = zip(units, threshold_keys(located, threshold._replace(units=units)), strict=True)
    return threshold._replace(units=tuple(unit for unit, name in named if name in bug.names) or units)
