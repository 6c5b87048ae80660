"""Acting on failures: one finding for each bug, however often it is hit."""

from collections.abc import Callable
from pathlib import Path

from gemmfuzz import algorithms
from gemmfuzz.bugs import Bug, Register
from gemmfuzz.conditions import Conditions
from gemmfuzz.corpus import Corpus
from gemmfuzz.failure import Failure
from gemmfuzz.finding import Finding, Instance
from gemmfuzz.investigate import Investigation
from gemmfuzz.kernels import family
from gemmfuzz.signature import threshold_signatures
from gemmharness.budget import Stopped
from gemmharness.case import Case
from gemmharness.errors import OutOfReach
from gemmharness.harness import Harness
from gemmharness.verdict import Verdict


class Triage:
    def __init__(
        self, harness: Harness, corpus: Corpus, announce: Callable[[Bug], None], *, verifies: bool = True
    ) -> None:
        self._harness, self._corpus = harness, corpus
        self._register = Register(harness, corpus, announce, verifies)
        self._unchecked = sorted(self._register.stored, key=lambda finding: not finding.shrunk)
        self.bugs = self._register.bugs
        self.flaky: list[Path] = []  # failures that did not recur
        self.unexamined: list[Path] = []  # failures that work stopped on
        self.unsaved: list[Case] = []  # those of either kind that could not be written
        self.not_rechecked: dict[Path, str] = {}  # stored findings that could not be run, and why

    def use(self, harness: Harness) -> None:
        """From now on, other workers of the same target."""
        self._harness = self._register.harness = harness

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

    def steer(self, case: Case, kernels: tuple[str, ...]) -> Case | None:
        """Keeps a case from losing a worker to a bug that is already found: by its placement, or by not running it."""
        for known in self.conditions:
            if known.avoids(case, family(kernels)) and not known.due_for_a_look():
                if (spared := known.spare(case)) is None:
                    return None
                case = spared
        return case

    def handle(self, failure: Failure) -> None:
        """For one that `steer` let through."""
        known = self.explanation(failure)
        if known is None or known.worth_avoiding or known.due_for_a_look():  # one worth avoiding ran as a sample
            self.examine(failure)
        self.note(failure)

    def explanation(self, failure: Failure) -> Conditions | None:
        return next((each for each in self.conditions if each.explains(failure)), None)

    def note(self, failure: Failure) -> None:
        """Learns that a bug which gave wrong results can also cost a worker, unless a fold would prevent that."""
        could_fold = self._harness.admission.could_fold(failure.case)
        for bug in self.bugs if failure.verdict.fatal else ():
            for known in (each for each in bug.conditions if not each.fatal and each.explains(failure)):
                if not (could_fold and known.region):
                    known.fatal = True
                    self._register.remember(bug)

    def set_aside(self, case: Case, among: list[Path] | None = None) -> None:
        """Writes a failure to `pending`. A full disk must not keep it from being examined, or from being shown."""
        try:
            path = self._corpus.add_pending(self._harness.spec, case)
        except OSError:
            self.unsaved += [case] * (among is not None)
        else:
            if among is not None:
                among.append(path)

    def settle(self, case: Case) -> None:
        self._corpus.drop_pending(self._harness.spec, case)

    def examine(self, failure: Failure, *, is_a_look: bool = False) -> None:
        """Takes a failure as far as it needs: until it is recognised, proves flaky, or is a new finding.

        A look is at one that a known bug explains, and leaves no doubt if it comes to nothing.
        """
        investigation, familiar = Investigation(self._harness, failure), self._relative(failure) is not None
        self.set_aside(failure.case)
        try:
            investigation.gauge()
            # Confirming costs a worker. Where the failure may well be a repeat, it waits until that is ruled out.
            outcome = self._identify(investigation) if familiar or investigation.confirm() else None
        except OutOfReach:
            raise
        except BaseException as error:
            if investigation.confirmed and (not familiar or investigation.is_new):
                why = f"shrinking was stopped ({error})" if isinstance(error, Stopped) else "shrinking met an error"
                bug = self._register.add(investigation.cut_short(why), failure.case, verifying=False)
                self._register.supersede(failure.case, bug)
                self.settle(failure.case)
            elif is_a_look:
                self.settle(failure.case)
            else:  # it must not stand as a second finding of one bug
                self.set_aside(failure.case, self.unexamined)
            raise
        if outcome is None:
            if is_a_look:
                self.settle(failure.case)
            else:
                self.set_aside(failure.case, self.flaky)
            return
        if isinstance(outcome, Finding):
            outcome = self._register.add(outcome, failure.case, verifying=True)
        self._learn(outcome, investigation)
        self._register.supersede(failure.case, outcome)
        if self._corpus.pending_path(self._harness.spec, failure.case) not in self.unexamined:
            self.settle(failure.case)

    def _identify(self, investigation: Investigation) -> Bug | Finding | None:
        """A bug already found, a new finding, or None if the failure does not recur."""
        bug = self._lookup(investigation.locate()) or self._lookup(investigation.shrink())
        if bug and investigation.hold(bug.finding.plain):
            bug = self._lookup(investigation.shrink())
        if (
            bug is None
            and investigation.gave_up
            and investigation.best.family
            and (bug := self._relative(investigation.best))
        ):
            self.set_aside(investigation.best.case, self.unexamined)  # it may or may not be that bug
        if bug is not None or not investigation.confirm():
            return bug
        if bug := self._lookup(investigation.explain()):
            self._register.extend(bug, investigation.as_instance(), investigation.names)
        return bug or investigation.conclude()

    def _relative(self, failure: Failure) -> Bug | None:
        return next((bug for bug in self.failing if family(bug.finding.kernels) == failure.family), None)

    def _lookup(self, names: tuple[str, ...]) -> Bug | None:
        """Only a finding whose own case fails can stand for a failure."""
        for finding in [each for each in self._unchecked if each.shrunk and set(each.signatures) & set(names)]:
            self._recheck(finding)
        return next((bug for bug in self.failing if not bug.names.isdisjoint(names)), None)

    def _learn(self, bug: Bug, investigation: Investigation) -> None:
        located, threshold = investigation.located
        if threshold and investigation.threshold:  # once the unit is known, the other's name must claim no other bug
            units = investigation.threshold.units
            named = zip(units, threshold_signatures(located, threshold._replace(units=units)), strict=True)
            threshold = threshold._replace(units=tuple(unit for unit, name in named if name in bug.names) or units)
        bug.names.update(investigation.names, threshold_signatures(located, threshold) if threshold else ())
        plain = () if threshold else tuple(field for field in bug.finding.plain if field not in investigation.held)
        if not any(each.explains(located) for each in bug.conditions):
            learnt, region = Conditions.shared(located, bug.finding.case, threshold, plain), investigation.region
            bug.conditions.append(learnt.within(region) if region and region.holds(located.case) else learnt)
            self._register.remember(bug)

    def _recheck(self, finding: Finding) -> None:
        """Under its own placement, whatever `--guard` says: under another, an over-read would look fixed."""
        path = self._corpus.path(finding)
        self.not_rechecked[path] = "work stopped first"
        index, case, verdict = self._run_stored(finding)
        self._unchecked.remove(finding)
        if not verdict.failed and not verdict.passed:
            self.not_rechecked[path] = verdict.reason
            return
        if verdict.failed and not finding.shrunk and finding.case.placement:
            try:
                self.examine(Failure(case, verdict, self._harness.probe(case)))
            except OutOfReach:
                self._unchecked.insert(0, finding)
                raise
        else:
            self._register.add_stored(finding, index if verdict.failed else None)
        del self.not_rechecked[path]

    def _run_stored(self, finding: Finding) -> tuple[int, Case, Verdict]:
        runs = enumerate(map(self._run_instance, finding.every_instance))
        (index, case), verdict = algorithms.worst(((index, case), verdict) for index, (case, verdict) in runs)
        return index, case, verdict

    def _run_instance(self, instance: Instance) -> tuple[Case, Verdict]:
        placed = self._harness.place(instance.case, exactly=True)
        if isinstance(placed, Verdict):
            return instance.case, placed
        cases = algorithms.to_replay(self._harness, placed, instance.kernels)
        renew = self._harness.spec.device == "cpu"  # where that is cheap, and a stray write can harm a used worker
        return algorithms.worst((x, self._harness.run(x, fresh=renew and not index)) for index, x in enumerate(cases))
