"""The bugs of one run: each is saved, has its reproducer run, and is announced."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from gemmfuzz.findings.conditions import Conditions
from gemmfuzz.findings.finding import Finding, Instance
from gemmfuzz.findings.keys import Key, Verbatim, identify
from gemmfuzz.findings.triggers import Stored, derive
from gemmfuzz.repro import verify
from gemmfuzz.rerun.recheck import Recheck
from gemmfuzz.space.edit import is_large
from gemmfuzz.store.corpus import Corpus
from gemmharness.harness import Harness
from gemmharness.model import ONLY_TARGET, Axis, Call, Side
from gemmharness.operators import casefile

_MOST_INSTANCES = 7
_MOST_CONDITIONS = 200


@dataclass
class Bug:
    """A finding, and what this process has learnt about it."""

    finding: Finding
    path: Path
    status: str  # "new", "known" or "fixed"
    names: set[Key]  # its signatures, and those of the other failures that proved to be this bug
    conditions: list[Conditions] = field(default_factory=list)
    failing_index: int = 0  # among its instances, of which the earlier ones have been fixed
    note: str = ""  # why that is its status
    side: Side = ONLY_TARGET
    examined: int = 0  # failures that were shrunk until they proved to be this bug

    @property
    def instance(self) -> Instance:
        return self.finding.every_instance[self.failing_index]

    @property
    def failures(self) -> int:
        return self.examined + sum(each.failures for each in self.conditions)

    @property
    def trigger_sets(self) -> list[tuple[Stored, ...]]:
        """One for each way in which it has shown."""
        learnt = (each.triggers for each in self.conditions if each.triggers is not None)
        return list(dict.fromkeys(learnt)) or [() if self.failing_index else _triggers(self.finding)]

    @property
    def besides_its_stride(self) -> list[Stored]:
        """What else an overflow needs, in each way that it has shown. A kernel family stands for all of that."""
        finding, large = self.finding, [axis for axis in self.finding.case.axes if is_large(axis)]
        # Types and numbers of columns move the threshold, and so do experiments at other strides.
        kept = ("dtype", "out_dtype", *(field for axis in large for field in (axis.field, axis.count_field)))
        runs = [
            each
            for each in finding.experiments
            if all(getattr(each.case, field) == getattr(finding.case, field) for field in kept)
        ]
        needs = () if finding.kernels else derive(finding.case, None, runs)
        return [need for need in needs if all(need.is_in(each.case) for each in finding.instances)]

    def learn(self, conditions: Conditions) -> None:
        own = replace(conditions, side=self.side, marked=self.status == "known")
        self.conditions.append(replace(own, failures=0, hits=0, last_sample=1))

    def reaches(self, axis: Axis) -> bool:
        """Whether it has been seen to overflow in that operand, and by that kind of stride."""
        axes = (x for each in self.finding.every_instance for x in each.case.axes if is_large(x))
        regions = filter(None, (each.region for each in self.conditions))
        seen = {(x.tensor.known_as, x.is_batch) for x in axes} | {(x.operand, x.of_a_batch) for x in regions}
        return (axis.tensor.known_as, axis.is_batch) in seen


class Register:
    def __init__(self, harness: Harness, corpus: Corpus, announce: Callable[[Bug], None], borrows: bool) -> None:
        self.side = ONLY_TARGET  # of the failure in hand
        self.harness, self._corpus, self._announce, self._verifies = harness, corpus, announce, not borrows
        self.stored = [each for each in corpus.findings if borrows or belongs_to(each, harness)]
        # Those of a library or function by another name, which may be this one renamed and rebuilt.
        alike = (each for each in corpus.findings if each.target.name == harness.spec.name)
        self.strangers = [each for each in alike if each.target.names_a_file and each not in self.stored]
        self.bugs: list[Bug] = []

    def add(self, finding: Finding, found_as: Call, *, verifying: bool) -> Bug:
        taken = {each.id: each for each in (*self._corpus.findings, *(bug.finding for bug in self.bugs))}
        name = casefile.to_line(finding.case)
        while (other := taken.get(finding.id)) and (other.shrunk or other.case != finding.case):
            finding, name = replace(finding, id=identify(finding.target, Verbatim(name))), f"{name}+"
        for earlier in self._taken_up(found_as):  # the user's mark outlasts shrinking
            finding = replace(finding, known=earlier.known, link=earlier.link)
        bug = Bug(finding, self._corpus.path(finding), finding.status, set(finding.signatures), side=self.side)
        return self._report(bug, saving=True, verifying=verifying)

    def add_stored(self, finding: Finding, result: Recheck) -> None:
        """For one that has been run again, and is new, known or fixed."""
        assert result.status
        if result.status == "fixed" or (finding.history and not finding.known):
            evidence = replace(finding.evidence, history="fixed" if result.status == "fixed" else "regression")
            with suppress(OSError):  # a corpus that cannot be written must not hide the result
                finding = self._corpus.amend(finding, known=False, evidence=evidence)
        bug = Bug(
            finding, self._corpus.path(finding), result.status, set(), [], result.instance, result.note, self.side
        )
        if result.status == finding.status:  # or else it no longer stands for what fails
            bug.names.update(finding.signatures)
            stored = () if result.instance else finding.conditions  # once any of it is fixed, they claim too much
            for each in stored:
                bug.learn(replace(each, triggers=_triggers(finding) if each.triggers is None else each.triggers))
        verifying = bug.status == "new" and not result.instance and self._may_verify(finding)
        self._report(bug, saving=False, verifying=verifying)

    def extend(self, bug: Bug, instance: Instance, names: tuple[Key, ...]) -> None:
        """Keeps the same bug in another tile or type with its finding, so that it is not fixed while that fails."""
        finding = bug.finding
        if len(finding.instances) < _MOST_INSTANCES and all(instance.case != x.case for x in finding.every_instance):
            signatures = tuple(dict.fromkeys((*finding.signatures, *names)))
            bug.finding = self._corpus.amend(finding, instances=(*finding.instances, instance), signatures=signatures)

    def remember(self, bug: Bug) -> None:
        """Stores its conditions, so that a later run avoids its crashes from the first case."""
        learnt = tuple(replace(each) for each in bug.conditions[:_MOST_CONDITIONS])
        if bug.finding.shrunk and learnt != bug.finding.conditions:
            bug.finding = self._corpus.amend(bug.finding, conditions=learnt)

    def supersede(self, found_as: Call, bug: Bug) -> None:
        for earlier in self._taken_up(found_as):
            if earlier.id != bug.finding.id:
                bug.finding = self._corpus.supersede(earlier, bug.finding)

    def _taken_up(self, found_as: Call) -> list[Finding]:
        """The stored findings of that case whose shrinking had been cut short, unless something else now fails."""
        stale = {bug.finding.id for bug in self.bugs if bug.note}
        return [x for x in self.stored if not x.shrunk and x.case == found_as and x.id not in stale]

    def _may_verify(self, stored: Finding) -> bool:
        """Only with the very library in hand: a file may name no other to load, and no other function to call."""
        description = self.harness.description
        return (
            stored.target == self.harness.spec
            and all(description.versions.get(key) == stored.versions.get(key) for key in ("library", "version"))
            and stored.entry_point in description.entry_points.values()
            and all(each.digest or not each.tried for each in stored.reproducers.values())
            and not verify.is_verified(verify.best(stored))
        )

    def _report(self, bug: Bug, *, saving: bool, verifying: bool) -> Bug:
        """The user sees it even on a full disk, or if work is stopped while its reproducer runs."""
        self.bugs.append(bug)
        twin = None
        try:
            if saving:
                case, bug.finding = bug.finding.case, self._corpus.add_finding(bug.finding)
                bug.status = bug.finding.status if bug.finding.case == case else bug.status
            if verifying and self._verifies:
                with self.harness.budget.stopwatch.stage("verify"):
                    bug.finding = self._corpus.add_reproducers(verify.verify(self.harness, bug.finding))
            twin = self._merge(bug) if saving else None
        finally:
            if not twin:
                self._announce(bug)
        return twin or bug

    def _merge(self, bug: Bug) -> Bug | None:
        """Into an earlier one that goes wrong at the same place in the code, if there is one. A mark covers no more."""
        earlier = (x for x in self.bugs if x is not bug and x.side == bug.side and x.status == bug.status == "new")
        twin = next((each for each in earlier if each.finding.shares_a_site_with(bug.finding)), None)
        if not twin or len(twin.finding.instances) >= _MOST_INSTANCES:
            return None
        self.extend(twin, bug.instance, bug.finding.signatures)
        twin.names |= bug.names
        twin.finding = self._corpus.supersede(bug.finding, twin.finding)
        self.bugs.remove(bug)
        return twin


def _triggers(finding: Finding) -> tuple[Stored, ...]:
    return derive(finding.case, finding.control, finding.experiments)


def belongs_to(finding: Finding, harness: Harness) -> bool:
    """By its name, or by its contents if it has only been renamed."""
    spec, digest = harness.spec, harness.description.versions.get("digest")
    is_the_same = digest and (digest, spec.short) == (finding.versions.get("digest"), finding.target.short)
    return finding.target.label == spec.label or bool(is_the_same)
