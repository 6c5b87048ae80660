"""Acting on failures: one finding for each bug, however often it is hit."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from gemmfuzz import algorithms
from gemmfuzz.conditions import Conditions
from gemmfuzz.corpus import Corpus
from gemmfuzz.failure import Failure
from gemmfuzz.finding import Finding, Instance, identify
from gemmfuzz.investigate import Investigation
from gemmfuzz.kernels import family
from gemmfuzz.repro import verify
from gemmfuzz.signature import threshold_signatures
from gemmharness import casefile
from gemmharness.budget import Stopped
from gemmharness.case import Case
from gemmharness.harness import Harness
from gemmharness.placement import Placement
from gemmharness.verdict import Verdict

_MOST_INSTANCES = 7


@dataclass
class Bug:
    """A finding, and what this process has learnt about it."""

    finding: Finding
    path: Path
    status: str  # "new", "known" or "fixed"
    names: set[str]  # its signatures, and those of the other failures that proved to be this bug
    conditions: list[Conditions] = field(default_factory=list)
    failing_index: int = 0  # among its instances, of which the earlier ones have been fixed

    @property
    def instance(self) -> Instance:
        return self.finding.every_instance[self.failing_index]


class Triage:
    def __init__(
        self, harness: Harness, corpus: Corpus, announce: Callable[[Bug], None], *, verifies: bool = True
    ) -> None:
        self._harness, self._corpus, self._announce, self._verifies = harness, corpus, announce, verifies
        self._stored = [each for each in corpus.findings if each.target.label == harness.spec.label]
        self._unchecked = [each for each in self._stored if each.shrunk]
        self.bugs: list[Bug] = []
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
        for finding in sorted(self._stored, key=lambda finding: not finding.shrunk):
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
                self._supersede(failure, self._add(failure, investigation.cut_short(why), verifying=False))
            else:  # it must not stand as a second finding of one bug
                self.unexamined.append(self._corpus.add_pending(failure.case))
            raise
        if outcome is None:
            self.flaky.append(self._corpus.add_pending(failure.case))
            return
        if isinstance(outcome, Finding):
            outcome = self._add(failure, outcome, verifying=True)
            self.seconds_on_new_bugs += time.monotonic() - started
        self._learn(outcome, investigation)
        self._supersede(failure, outcome)

    def _identify(self, investigation: Investigation) -> Bug | Finding | None:
        """A bug already found, a new finding, or None if the failure does not recur."""
        bug = self._lookup(investigation.locate()) or self._lookup(investigation.shrink())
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
            self._extend(bug, investigation)
        return bug or investigation.conclude()

    def _extend(self, bug: Bug, investigation: Investigation) -> None:
        """Keeps the same bug in another tile or type with its finding, so that it is not fixed while that fails."""
        finding, instance = bug.finding, investigation.as_instance()
        if len(finding.instances) < _MOST_INSTANCES and all(instance.case != x.case for x in finding.every_instance):
            signatures = tuple(dict.fromkeys((*finding.signatures, *investigation.names)))
            bug.finding = replace(finding, instances=(*finding.instances, instance), signatures=signatures)
            self._corpus.add_finding(bug.finding)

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
        if not any(each.explains(located) for each in bug.conditions):
            bug.conditions.append(Conditions.shared(located, bug.finding.case, threshold))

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
            bug = Bug(finding, path, _status(finding) if verdict.failed else "fixed", set(finding.signatures))
            bug.failing_index = index if verdict.failed else 0
            self._report(bug, verifying=bug.status == "new" and not index and self._may_now_be_verified(finding))
        del self.not_rechecked[path]

    def _may_now_be_verified(self, finding: Finding) -> bool:
        """Only with the very library in hand: a file may name no other to load, and no other function to call."""
        description, records = self._harness.description, finding.reproducers.values()
        return (
            (finding.target, finding.versions) == (self._harness.spec, description.versions)
            and finding.entry_point in description.entry_points.values()
            and all(each.outcome.startswith(verify.NOT_RUN) for each in records)
        )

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

    def _add(self, failure: Failure, finding: Finding, *, verifying: bool) -> Bug:
        if any(each.id == finding.id and each.case != finding.case for each in self._corpus.findings):
            finding = replace(finding, id=identify(finding.target, casefile.to_line(finding.case)))
        for earlier in self._stored:  # the user's mark outlasts shrinking
            if earlier.known and (earlier.id == finding.id or (not earlier.shrunk and earlier.case == failure.case)):
                finding = replace(finding, known=True, link=earlier.link)
        bug = Bug(finding, self._corpus.path(finding), _status(finding), set(finding.signatures))
        self._report(bug, saving=True, verifying=verifying)
        return bug

    def _supersede(self, failure: Failure, bug: Bug) -> None:
        for earlier in self._stored:
            if not earlier.shrunk and earlier.case == failure.case and earlier.id != bug.finding.id:
                self._corpus.supersede(earlier)

    def _report(self, bug: Bug, *, saving: bool = False, verifying: bool) -> None:
        """The user sees it even on a full disk, or if work is stopped while its reproducer runs."""
        self.bugs.append(bug)
        try:
            if saving:
                self._corpus.add_finding(bug.finding)
            if verifying and self._verifies and (verified := verify.verify(self._harness, bug.finding)) != bug.finding:
                bug.finding = verified
                self._corpus.add_finding(verified)
        finally:
            self._announce(bug)

    def _conditions(self) -> list[Conditions]:
        return [each for bug in self.bugs for each in bug.conditions]


def _status(failing: Finding) -> str:
    return "known" if failing.known else "new"
