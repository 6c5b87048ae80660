"""A mark turns a run green, so it excuses a failure only on the evidence of a cure that was run."""

from dataclasses import replace

import pytest

from gemmfuzz.campaign.messages import StepResult
from gemmfuzz.campaign.searcher import Searcher
from gemmfuzz.campaign.supply import Launch
from gemmfuzz.findings.conditions import Conditions
from gemmfuzz.findings.failure import Failure
from gemmfuzz.findings.triggers import Type
from gemmfuzz.triage.blame import Blame
from gemmharness.harness import Harness
from gemmharness.model import Placement
from gemmharness.operators.gemm import Case
from gemmharness.targets import Spec

CASE = Case(m=1, n=1, k=2, lda=1 << 29, placement=Placement("fence"))
REFUSED, PASSES = Type("col", ("i8", "i32", "i32")), Type("col", ("f16", "f16", "f32"))


def known(failure, trigger, marked):
    return replace(Conditions.shared(failure, CASE, None, (trigger,)), marked=marked)


@pytest.mark.parametrize(
    ("trigger", "marked", "accounts"), [(PASSES, True, True), (REFUSED, False, True), (REFUSED, True, False)]
)
def test_a_cure_that_cannot_be_run_is_no_excuse(trigger, marked, accounts):
    with Harness(Spec("demo")) as harness:
        failure = Failure(CASE, harness.run(CASE), ())
        conditions = known(failure, trigger, marked)
        assert Blame(harness, [conditions]).culprit(failure) is (conditions if accounts else None)


@pytest.mark.parametrize(("grace", "excused"), [(60, True), (0, False)])
def test_a_failure_at_the_deadline_is_excused_only_if_its_cure_was_tried(monkeypatch, grace, excused):
    monkeypatch.setattr("gemmfuzz.campaign.searcher._GRACE_SECONDS", grace)
    with Harness(Spec("demo")) as harness:
        failure, searcher, result = Failure(CASE, harness.run(CASE), ()), Searcher(harness), StepResult()
        searcher._request = searcher._request._replace(conditions=[known(failure, PASSES, True)])
        harness.budget.interrupt()
        searcher._account([(1, Launch(CASE, CASE, 0, 0), failure.verdict)], result)
    assert (result.accounted.total(), len(result.failures)) == (excused, not excused)
