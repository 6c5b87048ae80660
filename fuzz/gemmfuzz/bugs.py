"""The bugs of one run: each is saved, has its reproducer run, and is announced."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from gemmfuzz.conditions import Conditions
from gemmfuzz.corpus import Corpus
from gemmfuzz.finding import NOT_RUN, Finding, Instance, identify
from gemmfuzz.repro import verify
from gemmharness import casefile
from gemmharness.case import Case
from gemmharness.harness import Harness

_MOST_INSTANCES = 7
_MOST_CONDITIONS = 200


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


class Register:
    def __init__(self, harness: Harness, corpus: Corpus, announce: Callable[[Bug], None], verifies: bool) -> None:
        self.harness, self._corpus, self._announce, self._verifies = harness, corpus, announce, verifies
        self.stored = [each for each in corpus.findings if each.target.label == harness.spec.label]
        self.bugs: list[Bug] = []

    def add(self, finding: Finding, found_as: Case, *, verifying: bool) -> Bug:
        if any(each.id == finding.id and each.case != finding.case for each in self._corpus.findings):
            finding = replace(finding, id=identify(finding.target, casefile.to_line(finding.case)))
        for earlier in self.stored:  # the user's mark outlasts shrinking
            if earlier.known and (earlier.id == finding.id or (not earlier.shrunk and earlier.case == found_as)):
                finding = replace(finding, known=True, link=earlier.link)
        return self._report(self._bug(finding, 0), saving=True, verifying=verifying)

    def add_stored(self, finding: Finding, failing_index: int | None) -> None:
        """For one that has been run again, with the first of its instances that failed."""
        bug = self._bug(finding, failing_index)
        self._report(
            bug, saving=False, verifying=bug.status == "new" and not failing_index and self._may_verify(finding)
        )

    def extend(self, bug: Bug, instance: Instance, names: tuple[str, ...]) -> None:
        """Keeps the same bug in another tile or type with its finding, so that it is not fixed while that fails."""
        finding = bug.finding
        if len(finding.instances) < _MOST_INSTANCES and all(instance.case != x.case for x in finding.every_instance):
            signatures = tuple(dict.fromkeys((*finding.signatures, *names)))
            bug.finding = self._corpus.amend(finding, instances=(*finding.instances, instance), signatures=signatures)

    def remember(self, bug: Bug) -> None:
        """Stores its conditions, so that a later run avoids its crashes from the first case."""
        learnt = tuple(each.to_json() for each in bug.conditions[:_MOST_CONDITIONS])
        if bug.finding.shrunk and learnt != bug.finding.conditions:
            bug.finding = self._corpus.amend(bug.finding, conditions=learnt)

    def supersede(self, found_as: Case, bug: Bug) -> None:
        for earlier in self.stored:
            if not earlier.shrunk and earlier.case == found_as and earlier.id != bug.finding.id:
                self._corpus.supersede(earlier, bug.finding)

    def _bug(self, finding: Finding, failing_index: int | None) -> Bug:
        status = finding.status(fails=failing_index is not None)
        stored = finding.conditions if failing_index == 0 else ()  # once any of it is fixed, they claim too much
        conditions = list(filter(None, map(Conditions.from_json, stored)))
        return Bug(finding, self._corpus.path(finding), status, set(finding.signatures), conditions, failing_index or 0)

    def _may_verify(self, stored: Finding) -> bool:
        """Only with the very library in hand: a file may name no other to load, and no other function to call."""
        description = self.harness.description
        return (
            (stored.target, stored.versions) == (self.harness.spec, description.versions)
            and stored.entry_point in description.entry_points.values()
            and all(each.outcome.startswith(NOT_RUN) for each in stored.reproducers.values())
        )

    def _report(self, bug: Bug, *, saving: bool, verifying: bool) -> Bug:
        """The user sees it even on a full disk, or if work is stopped while its reproducer runs."""
        self.bugs.append(bug)
        try:
            if saving:
                bug.finding = self._corpus.add_finding(bug.finding)
                bug.status = bug.finding.status(fails=True)
            if verifying and self._verifies:
                bug.finding = self._corpus.add_reproducers(verify.verify(self.harness, bug.finding))
        finally:
            self._announce(bug)
        return bug
