"""Acting on failures: one finding for each bug, however often it is hit."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from gemmfuzz.conditions import Conditions
from gemmfuzz.corpus import Corpus
from gemmfuzz.failure import Failure
from gemmfuzz.finding import Finding
from gemmfuzz.investigate import Investigation
from gemmfuzz.kernels import family
from gemmfuzz.signature import signatures
from gemmharness.budget import Stopped
from gemmharness.case import Case
from gemmharness.errors import Skipped
from gemmharness.harness import Harness
from gemmharness.placement import Placement


@dataclass(eq=False)
class Bug:
    """A finding, and what this process has learnt about it."""

    finding: Finding
    path: Path
    status: str = "new"  # or "fixed"
    conditions: list[Conditions] = field(default_factory=list)


class Triage:
    def __init__(self, harness: Harness, corpus: Corpus, announce: Callable[[Bug], None]) -> None:
        self._harness, self._corpus, self._announce = harness, corpus, announce
        self.bugs: list[Bug] = []
        self.flaky: list[Path] = []  # failures that did not recur
        self.unexamined: list[Path] = []  # failures that work stopped on
        self.seconds_on_new_bugs = 0.0
        self._stored = [each for each in corpus.findings if each.target.label == harness.spec.label]
        self._by_signature: dict[str, Bug] = {}
        for finding in self._stored:
            bug = Bug(finding, corpus.path(finding))
            self._by_signature |= dict.fromkeys(finding.signatures if finding.shrunk else (), bug)

    @property
    def failing(self) -> list[Bug]:
        return [bug for bug in self.bugs if bug.status != "fixed"]

    def recheck_corpus(self) -> None:
        """Runs this target's stored findings: each still fails, or is fixed. One that was cut short is taken up."""
        for finding in sorted(self._stored, key=lambda finding: not finding.shrunk):
            try:
                case = self._harness.admission.admit(finding.case)
            except Skipped:
                continue
            verdict = self._harness.run(case, fresh=True)
            if verdict.failed and not finding.shrunk:
                self.examine(Failure(case, verdict, self._harness.probe(case)))
            elif verdict.failed or verdict.passed:
                bug = next((bug for bug in self._by_signature.values() if bug.finding is finding), None)
                self._report(bug or Bug(finding, self._corpus.path(finding)), "new" if verdict.failed else "fixed")

    def steer(self, case: Case, kernels: tuple[str, ...]) -> Case | None:
        """Keeps a case from losing a worker to a bug that is already found: by its placement, or by not running it."""
        avoided = [each for each in self._conditions() if each.worth_avoiding]
        name = family(kernels) if avoided else ""
        for known in avoided:
            if known.met_by(case, name) and not known.due_for_a_look():
                if not known.edges or not case.placement:
                    return None
                case = replace(case, placement=Placement("fence", tuple(set(case.placement.flush) - known.edges)))
        return case

    def handle(self, failure: Failure) -> None:
        known = next((each for each in self._conditions() if each.explains(failure)), None)
        if known is None or known.worth_avoiding or known.due_for_a_look():  # one worth avoiding ran as a sample
            self.examine(failure)
        if known and failure.verdict.fatal:
            known.fatal = True

    def examine(self, failure: Failure) -> None:
        """Takes a failure as far as it needs: until it is recognised, proves flaky, or is a new finding."""
        started, before = time.monotonic(), len(self.bugs)
        investigation = Investigation(self._harness, failure)
        familiar = any(family(_kernels(bug)) == failure.family for bug in self.failing)
        try:
            bug = self._attribute(investigation, familiar)
        except BaseException as error:
            if len(self.bugs) > before:  # it was reported, and saving it failed
                raise
            # A failure that may be a bug already reported waits to be examined, rather than stand as a second finding.
            if investigation.confirmed and not familiar:
                why = f"shrinking was stopped ({error})" if isinstance(error, Stopped) else "shrinking met an error"
                self._add(investigation.cut_short(why))
            else:
                self.unexamined.append(self._corpus.add_pending(failure.case))
            raise
        if bug is None:
            self.flaky.append(self._corpus.add_pending(failure.case))
            return
        if len(self.bugs) > before:
            self.seconds_on_new_bugs += time.monotonic() - started
        for earlier in self._stored:
            if not earlier.shrunk and earlier.case == failure.case and earlier.id != bug.finding.id:
                self._corpus.supersede(earlier)

    def _attribute(self, investigation: Investigation, familiar: bool) -> Bug | None:
        # Confirming costs a worker. Where the failure is probably a repeat, it waits until that is ruled out.
        if not familiar and not investigation.confirm():
            return None
        early = investigation.locate()
        located, threshold = investigation.best, investigation.threshold
        late: tuple[str, ...] = ()
        bug = self._lookup(early)
        if bug not in self.failing and not investigation.confirm():
            return None
        if bug is None:
            late = investigation.shrink()
            bug = self._lookup(late) or self._add(investigation.conclude(late))
        if late and threshold and investigation.threshold:  # the other unit's name must not claim another bug
            threshold = threshold._replace(units=investigation.threshold.units)
            early = signatures(located, threshold)
        self._report(bug, "new")
        for name in (*late, *early):
            self._by_signature.setdefault(name, bug)
        if not any(each.explains(located) for each in bug.conditions):
            shrunk = investigation.best.case if late else bug.finding.case
            bug.conditions.append(Conditions.shared(located, shrunk, threshold))
        return bug

    def _lookup(self, names: tuple[str, ...]) -> Bug | None:
        return next((self._by_signature[name] for name in names if name in self._by_signature), None)

    def _add(self, finding: Finding) -> Bug:
        bug = Bug(finding, self._corpus.path(finding))
        try:
            self._corpus.add_finding(finding)
        finally:
            self._report(bug, "new")  # even on a full disk, the user sees it
        return bug

    def _report(self, bug: Bug, status: str) -> None:
        listed = bug in self.bugs
        if not listed:
            self.bugs.append(bug)
        if not listed or bug.status != status:
            bug.status = status
            self._announce(bug)

    def _conditions(self) -> list[Conditions]:
        return [each for bug in self.bugs for each in bug.conditions]


def _kernels(bug: Bug) -> tuple[str, ...]:
    kernels = bug.finding.evidence.get("kernels")
    return tuple(map(str, kernels)) if isinstance(kernels, list) else ()
