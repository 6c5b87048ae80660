"""The bugs of one run: each is saved, has its reproducer run, and is announced."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile

from gemmfuzz.findings.finding import Finding, Instance
from gemmfuzz.findings.keys import Key, Verbatim, identify
from gemmfuzz.repro import verify
from gemmfuzz.rerun.recheck import Recheck
from gemmfuzz.store.corpus import Corpus
from gemmfuzz.triage.bugs import Bug, triggers_of
from gemmharness.harness import Harness
from gemmharness.model import ONLY_TARGET, Call, Stopped, domain_of
from gemmharness.operators import casefile

_MOST_INSTANCES = 7
_MOST_CONDITIONS = 200


class Register:
    def __init__(self, harness: Harness, corpus: Corpus, announce: Callable[[Bug], None], borrows: bool) -> None:
        self.side = ONLY_TARGET  # of the failure in hand
        self.harness, self._corpus, self._announce, self._verifies = harness, corpus, announce, not borrows
        self.stored = [each for each in corpus.findings if borrows or belongs_to(each, harness)]
        # Those of a library or function by another name, which may be this one renamed and rebuilt.
        alike = (each for each in corpus.findings if each.target.name == harness.spec.name)
        alike = (each for each in alike if each.case.is_exact or domain_of(harness.description.domains, each.case))
        self.strangers = [each for each in alike if each.target.names_a_file and each not in self.stored]
        self.bugs: list[Bug] = []
        self.unverified: list[tuple[Bug, Future[Finding]]] = []  # whose reproducers are tried in the background
        self._background: ThreadPoolExecutor | None = None

    def add(self, finding: Finding, found_as: Call, *, verifying: bool) -> Bug:
        taken = {each.id: each for each in (*self._corpus.findings, *(bug.finding for bug in self.bugs))}
        name = casefile.to_line(finding.case)
        while (other := taken.get(finding.id)) and (other.shrunk or other.case != finding.case):
            finding, name = replace(finding, id=identify(finding.target, Verbatim(name))), f"{name}+"
        for earlier in self.taken_up(found_as):  # the user's mark outlasts shrinking
            finding = replace(finding, known=earlier.known, link=earlier.link)
        bug = Bug(finding, self._corpus.path(finding), finding.status, set(finding.signatures), side=self.side)
        return self._report(bug, saving=True, verifying=verifying)

    def add_stored(self, finding: Finding, result: Recheck) -> Bug:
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
                bug.learn(replace(each, triggers=triggers_of(finding) if each.triggers is None else each.triggers))
        verifying = bug.status == "new" and not result.instance and self._may_verify(finding)
        return self._report(bug, saving=False, verifying=verifying)

    def extend(self, bug: Bug, instance: Instance, names: tuple[Key, ...]) -> None:
        """Keeps the same bug in another tile or type with its finding, so that it is not fixed while that fails."""
        finding = bug.finding
        if len(finding.instances) < _MOST_INSTANCES and all(instance.case != x.case for x in finding.every_instance):
            signatures = tuple(dict.fromkeys((*finding.signatures, *names)))
            bug.finding = self._corpus.amend(finding, instances=(*finding.instances, instance), signatures=signatures)

    def add_kernels(self, bug: Bug, kernels: tuple[str, ...], names: tuple[Key, ...]) -> None:
        finding = bug.finding
        evidence, signatures = replace(finding.evidence, kernels=kernels), (*finding.signatures, *names)
        bug.finding = self._corpus.amend(finding, evidence=evidence, signatures=tuple(dict.fromkeys(signatures)))

    def remember(self, bug: Bug) -> None:
        """Stores its conditions, so that a later run avoids its crashes from the first case."""
        learnt = tuple(replace(each) for each in bug.conditions if each.is_proven)[:_MOST_CONDITIONS]
        if bug.finding.shrunk and learnt != bug.finding.conditions:
            bug.finding = self._corpus.amend(bug.finding, conditions=learnt)

    def supersede(self, found_as: Call, bug: Bug) -> None:
        for earlier in self.taken_up(found_as):
            if earlier.id != bug.finding.id:
                bug.finding = self._corpus.supersede(earlier, bug.finding)

    def taken_up(self, found_as: Call) -> list[Finding]:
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
        try:
            if saving:
                case, bug.finding = bug.finding.case, self._corpus.add_finding(bug.finding)
                bug.status = bug.finding.status if bug.finding.case == case else bug.status
        except BaseException:
            self._announce(bug)
            raise
        if not verifying or not self._verifies:
            return self._conclude(bug, None, merging=saving)
        if not self._background:
            return self._conclude(bug, partial(_verified, self.harness, bug.finding, alone=True), merging=saving)
        self.unverified.append((bug, self._background.submit(_verified, self.harness, bug.finding, alone=False)))
        return bug

    def verify_in_background(self) -> None:
        """From now on a new bug is announced by `collect`."""
        self._background = self._background or ThreadPoolExecutor(1)

    def collect(self, *, waiting: bool = False) -> None:
        """Takes in the reproducers that have been tried meanwhile, or with `waiting`, all of them."""
        with ExitStack() as each_in_turn:  # so that one's error keeps no other from the user
            ready = list(takewhile(lambda each: waiting or each[1].done(), self.unverified))
            del self.unverified[: len(ready)]
            for bug, tried in reversed(ready):
                each_in_turn.enter_context(suppress(Stopped))
                each_in_turn.callback(self._conclude, bug, tried.result, merging=True)

    def _conclude(self, bug: Bug, verified: Callable[[], Finding] | None, *, merging: bool) -> Bug:
        twin = None
        try:
            if verified:
                tried, now = verified(), bug.finding
                now = replace(now, reproducers=tried.reproducers, sources=tried.sources, evidence=tried.evidence)
                bug.finding = self._corpus.add_reproducers(now)
            twin = self._merge(bug) if merging else None
        finally:
            if not twin:
                self._announce(bug)
        return twin or bug

    def _merge(self, bug: Bug) -> Bug | None:
        """Into an earlier one that goes wrong at the same place in the code, if there is one. A mark covers no more."""
        earlier = takewhile(lambda each: each is not bug, self.bugs)
        alike = (x for x in earlier if x.side == bug.side and x.status == bug.status == "new")
        twin = next((each for each in alike if each.finding.shares_a_site_with(bug.finding)), None)
        if not twin or len(twin.finding.instances) + len(bug.finding.instances) >= _MOST_INSTANCES:
            return None
        for instance in bug.finding.every_instance:
            self.extend(twin, instance, bug.finding.signatures)
        twin.names |= bug.names
        twin.conditions += bug.conditions
        twin.examined += bug.examined
        self.remember(twin)
        twin.finding = self._corpus.supersede(bug.finding, twin.finding)
        self.bugs.remove(bug)
        return twin


def _verified(harness: Harness, finding: Finding, *, alone: bool) -> Finding:
    with harness.budget.stopwatch.stage("verify"), nullcontext() if alone else harness.budget.beside_a_search():
        return verify.verify(harness, finding, alone=alone)


def belongs_to(finding: Finding, harness: Harness) -> bool:
    """By its name, or by its contents if it has only been renamed."""
    spec, digest = harness.spec, harness.description.versions.get("digest")
    is_the_same = digest and (digest, spec.short) == (finding.versions.get("digest"), finding.target.short)
    return finding.target.label == spec.label or bool(is_the_same)
