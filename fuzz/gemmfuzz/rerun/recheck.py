"""Running a stored case or finding again, and saying no more than that shows."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Literal, NamedTuple

from gemmfuzz.findings.failure import Failure
from gemmfuzz.findings.finding import Finding, Instance
from gemmfuzz.rerun.confirm import confirm
from gemmfuzz.rerun.contract import UNPROMISED, within_contract
from gemmfuzz.rerun.stored import Ran, run_again, worst
from gemmfuzz.space.edit import large_strides
from gemmharness.harness import Harness
from gemmharness.model import MAX_REPEATS, Call, Stopped, Verdict
from gemmharness.targets.settings import STEERING

Status = Literal["new", "known", "fixed", "undecided", "unpromised"]

_CHOOSE_KERNELS = ("device", "architecture", "instructions", "version")
_KERNEL_SET = re.compile(r"(OpenBLAS|BLIS) .* (\w+) (?:MAX_THREADS|SINGLE_THREADED|kernels)")
_SURER = 4  # times the repeats of an intermittent failure, before it is called fixed


class Recheck(NamedTuple):
    case: Call  # as it ran
    verdict: Verdict
    status: Status | None = None  # None for a case that was not judged, and for one that is no finding's
    note: str = ""  # why that is its status, where the verdict does not say
    instance: int = 0  # which of the finding's
    stopped: bool = False  # work ended before its turn


class Rechecker:
    def __init__(self, harness: Harness, *, in_a_campaign: bool, seen: Mapping[Call, Verdict] = {}) -> None:
        """A campaign keeps to each stored placement whatever its guard, and confirms failures itself.

        What was `seen` in a batch stands for the first run.
        """
        self._harness, self._in_a_campaign, self._seen = harness, in_a_campaign, seen

    def case(self, stored: Call, kernels: tuple[str, ...] = ()) -> Recheck:
        runs, unpromised = list[Ran](), None
        run = lambda case: self._run(case, is_first=not runs)  # noqa: E731
        for ran in run_again(self._harness, stored, kernels, exactly=self._in_a_campaign, run=run):
            if not ran.verdict.failed:
                runs.append(ran)
            elif failure := within_contract(self._harness, Failure(*ran)):
                is_another = "id" in failure.case.algo and failure.case.algo != stored.algo
                other = f"; with algo {failure.case.algo}" if is_another else ""
                return Recheck(failure.case, replace(failure.verdict, reason=failure.verdict.reason + other))
            else:
                unpromised = Recheck(ran.case, ran.verdict, "unpromised", UNPROMISED)
        return unpromised or Recheck(*worst(runs)[:2])

    def finding(self, finding: Finding) -> Recheck:
        """It is fixed only when every instance is."""
        passes, unjudged = [], None
        for index, instance in enumerate(finding.every_instance):
            repeats = min(instance.case.repeats * _SURER, MAX_REPEATS) if instance.case.repeats > 1 else 1
            result = self.case(instance.case.but(repeats=repeats), instance.kernels)._replace(instance=index)
            if result.verdict.passed:
                passes.append((instance, result))
            elif result.verdict.failed and not result.status:
                return self._while_it_fails(finding, instance, result)
            else:
                unjudged = unjudged or result
        if unjudged:
            return unjudged
        for instance, result in () if finding.history == "fixed" else passes:
            if doubts := list(self._doubts(finding, instance, result.case)):
                return result._replace(status="undecided", note=f"it passes, but {'; '.join(doubts)}")
        return passes[0][1]._replace(status="fixed")

    def _while_it_fails(self, finding: Finding, instance: Instance, result: Recheck) -> Recheck:
        """A mark excuses the bug that was marked, and not whatever else makes its case fail."""
        if not finding.known:
            return result._replace(status="new", note="a regression: it had been fixed" if finding.history else "")
        kind = result.verdict.kind
        if not _is_alike(instance, result, on_gpu=not self._harness.spec.device.is_host):
            return result._replace(status="new", note=f"it was marked known as {instance.kind}, and is now {kind}")
        control = self.case(finding.control) if finding.control else None
        if not control or control.verdict.passed or control.status:
            return result._replace(status="known")
        if control.verdict.failed:
            note = f"it is marked known, but now its control fails too ({control.verdict.reason})"
            return result._replace(status="new", note=note)
        note = f"it is marked known, but its control was not checked ({control.verdict.reason})"
        return result._replace(status="undecided", note=note)

    def _doubts(self, finding: Finding, instance: Instance, ran: Call) -> Iterator[str]:
        """Why a pass may not mean that the bug is gone."""
        harness = self._harness
        if _is_guarded_otherwise(ran, instance.case) and finding.evidence.dense != "fails":
            yield "not under the placement that showed it"
        then, now = finding.versions, harness.description.versions
        if _has_changed(finding, harness):
            if len(sets := _kernel_sets(then, now)) > 1:
                yield f"it was found with the library's {sets[0]} kernels, and ran with its {sets[1]} ones"
            return
        # A user's file may have been rebuilt unseen, and a release cannot.
        changes = list(_differences(then, now, unrecorded_too=not harness.spec.names_a_file))
        if instance.kernels and (kernels := harness.probe(ran)):
            if kernels == instance.kernels:
                return
            changes.insert(0, f"the kernel was {instance.kernels[0]:.80}, and is {kernels[0]:.80}")
        if changes:
            yield f"the target is unchanged and may have run another kernel: {'; '.join(changes)}"

    def _run(self, placed: Call, *, is_first: bool) -> Verdict:
        harness = self._harness
        if self._in_a_campaign:  # a host worker is cheap, and a stray write may have harmed a used one
            return harness.run(placed, fresh=is_first and harness.spec.device.is_host)
        alone, lost = harness.is_fresh and placed not in self._seen, len(harness.lost)
        verdict = self._seen.get(placed) or harness.run(placed)
        if verdict.kind == "flaky":
            return Verdict("skipped", verdict.reason)
        if verdict.passed and len(harness.lost) > lost:
            return Verdict("skipped", f"passed in a fresh worker, but in the one before it {harness.lost[-1]}")
        if not verdict.failed or (alone and verdict.kind != "hang"):
            return verdict
        with suppress(Stopped):
            if confirmed := confirm(harness, Failure(placed, verdict, ())):
                return confirmed.verdict
        return Verdict("skipped", f"failed once ({verdict.reason}), but that could not be confirmed in a fresh worker")


def _is_alike(instance: Instance, result: Recheck, *, on_gpu: bool) -> bool:
    """Whether a wild address faults depends on what lies there, which on a GPU or under another guard may vary."""
    kinds = {instance.kind, result.verdict.kind} - {""}
    may_vary = (on_gpu and bool(large_strides(instance.case))) or _is_guarded_otherwise(result.case, instance.case)
    return len(kinds) == 1 or (may_vary and "hang" not in kinds)


def _is_guarded_otherwise(ran: Call, stored: Call) -> bool:
    return len({(each.guard == "dense", each.flush) for each in (ran.placement, stored.placement) if each}) > 1


def _has_changed(finding: Finding, harness: Harness) -> bool:
    then, now = finding.versions, harness.description.versions
    if "digest" in then and "digest" in now:
        is_another = (then["digest"], finding.target.short) != (now["digest"], harness.spec.short)
    else:
        is_another = finding.target.label != harness.spec.label
    # A version may also name the kernels that were chosen, which are no part of the release.
    releases = {tuple(re.findall(r"\d+(?:\.\d+)+", each.get("version", ""))) for each in (then, now)}
    return is_another or len(releases) > 1


def _kernel_sets(*versions: Mapping[str, str]) -> list[str]:
    """Those that one library says it chose for the processor."""
    found = [match.groups() for each in versions if (match := _KERNEL_SET.match(each.get("version", "")))]
    return list(dict.fromkeys(name for library, name in found if library == found[0][0]))


def _differences(then: Mapping[str, str], now: Mapping[str, str], *, unrecorded_too: bool) -> Iterator[str]:
    chooses = (key for key in _CHOOSE_KERNELS if key in now and (key in then or unrecorded_too))
    for key in (*STEERING, *chooses):
        if then.get(key) != now.get(key):
            absent = "unset" if key in STEERING else "not recorded"
            yield f"{key} was {then.get(key, absent)}, and is {now.get(key, absent)}"
