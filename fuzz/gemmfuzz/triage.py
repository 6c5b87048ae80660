"""Acting on failures: one finding for each bug, however often it is hit."""

import time
from collections.abc import Callable
from dataclasses import replace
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
from gemmharness.harness import Harness
from gemmharness.placement import Placement
from gemmharness.verdict import Verdict


class Triage:
    def __init__(
        self, harness: Harness, corpus: Corpus, announce: Callable[[Bug], None], *, verifies: bool = True
    ) -> None:
        self._harness, self._corpus = harness, corpus
        self._register = Register(harness, corpus, announce, verifies)
        self._unchecked = [each for each in self._register.stored if each.shrunk]
        self.bugs = self._register.bugs
        self.flaky: list[Path] = []  # failures that did not recur
        self.unexamined: list[Path] = []  # failures that work stopped on
        self.not_rechecked: dict[Path, str] = {}  # stored findings that could not be run, and why
        self.seconds_on_new_bugs = 0.0

    @property
    def failing(self) -> list[Bug]:
        return [bug for bug in self.bugs if bug.status != "fixed"]

    @property
    def new(self) -> list[Bug]:
        return [bug for bug in self.bugs if bug.status == "new"]

    def recheck_corpus(self) -> None:
        """Runs this target's stored findings: each still fails, or is fixed. One that was cut short is taken up."""
        for finding in sorted(self._register.stored, key=lambda finding: not finding.shrunk):
            self._recheck(finding)

    def steer(self, case: Case, kernels: tuple[str, ...]) -> Case | None:
        """Keeps a case from losing a worker to a bug that is already found: by its placement, or by not running it."""
        avoided = [each for each in self._conditions() if each.worth_avoiding]
        name = family(kernels) if avoided else ""
        for known in avoided:
            if known.met_by(case, name) and not known.due_for_a_look():
                if not known.edges or not case.placement:
                    return None
                case = replace(case, placement=Placement(case.placement.guard))
        return case

    def handle(self, failure: Failure) -> None:
        known = next((each for each in self._conditions() if each.explains(failure)), None)
        if known is None or known.worth_avoiding or known.due_for_a_look():  # one worth avoiding ran as a sample
            self.examine(failure)
        if known and failure.verdict.fatal:
            known.fatal = True

    def examine(self, failure: Failure) -> None:
        """Takes a failure as far as it needs: until it is recognised, proves flaky, or is a new finding."""
        started, investigation = time.monotonic(), Investigation(self._harness, failure)
        familiar = self._relative(failure) is not None
        try:
            investigation.gauge()
            # Confirming costs a worker. Where the failure may well be a repeat, it waits until that is ruled out.
            outcome = self._identify(investigation) if familiar or investigation.confirm() else None
        except BaseException as error:
            if investigation.confirmed and (not familiar or investigation.is_new):
                why = f"shrinking was stopped ({error})" if isinstance(error, Stopped) else "shrinking met an error"
                bug = self._register.add(investigation.cut_short(why), failure.case, verifying=False)
                self._register.supersede(failure.case, bug)
            else:  # it must not stand as a second finding of one bug
                self.unexamined.append(self._corpus.add_pending(failure.case))
            raise
        if outcome is None:
            self.flaky.append(self._corpus.add_pending(failure.case))
            return
        if isinstance(outcome, Finding):
            outcome = self._register.add(outcome, failure.case, verifying=True)
            self.seconds_on_new_bugs += time.monotonic() - started
        self._learn(outcome, investigation)
        self._register.supersede(failure.case, outcome)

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
            self.unexamined.append(self._corpus.add_pending(investigation.best.case))  # it may or may not be that bug
        if bug is not None or not investigation.confirm():
            return bug
        if bug := self._lookup(investigation.explain()):
            self._register.extend(bug, investigation.as_instance(), investigation.names)
        return bug or investigation.conclude()

    def _relative(self, failure: Failure) -> Bug | None:
        return next((bug for bug in self.failing if family(bug.finding.kernels) == failure.family), None)

    def _lookup(self, names: tuple[str, ...]) -> Bug | None:
        """Only a finding whose own case fails can stand for a failure."""
        for finding in [each for each in self._unchecked if not set(each.signatures).isdisjoint(names)]:
            self._recheck(finding)
        return next((bug for bug in self.failing if not bug.names.isdisjoint(names)), None)

    def _learn(self, bug: Bug, investigation: Investigation) -> None:
        located, threshold = investigation.located
        if threshold and investigation.threshold:  # once the unit is known, the other's name must claim no other bug
            threshold = threshold._replace(units=investigation.threshold.units)
        bug.names.update(investigation.names, threshold_signatures(located, threshold) if threshold else ())
        plain = () if threshold else tuple(field for field in bug.finding.plain if field not in investigation.held)
        if not any(each.explains(located) for each in bug.conditions):
            bug.conditions.append(Conditions.shared(located, bug.finding.case, threshold, plain))

    def _recheck(self, finding: Finding) -> None:
        """Under its own placement, whatever `--guard` says: under another, an over-read would look fixed."""
        path = self._corpus.path(finding)
        if finding in self._unchecked:
            self._unchecked.remove(finding)
        self.not_rechecked[path] = "work stopped first"
        index, case, verdict = self._run_stored(finding)
        if not verdict.failed and not verdict.passed:
            self.not_rechecked[path] = verdict.reason
            return
        if verdict.failed and not finding.shrunk and finding.case.placement:
            self.examine(Failure(case, verdict, self._harness.probe(case)))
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
        return algorithms.worst((case, self._harness.run(case, fresh=not index)) for index, case in enumerate(cases))

    def _conditions(self) -> list[Conditions]:
        return [each for bug in self.bugs for each in bug.conditions]
