"""Triage at a campaign's pace: runs that share a request, and reproducers that are tried in the background."""

import threading
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace

import pytest

import kernels
from cause.test_where import OVER_READ, PLAIN, library
from gemmfuzz.findings.conditions import Conditions
from gemmfuzz.findings.failure import Failure
from gemmfuzz.findings.triggers import Bound
from gemmfuzz.repro import verify
from gemmfuzz.shrink import passes, shrinker
from gemmfuzz.store.corpus import Corpus
from gemmfuzz.triage.blame import Blame, Doubt
from gemmfuzz.triage.triage import Triage
from gemmharness.harness import Harness
from gemmharness.model import Placement
from gemmharness.operators.gemm import Case
from gemmharness.pool.handle import Worker
from shrink.test_shrink import one


@pytest.fixture
def sent(monkeypatch):
    seen, send = Counter(), Worker.send
    monkeypatch.setattr(Worker, "send", lambda worker, x: (seen.update([type(x).__name__]), send(worker, x)))
    return seen


def failure_of(harness, case):
    placed = harness.place(case)
    return Failure(placed, harness.run(placed), harness.probe(placed))


@pytest.mark.parametrize(("fault", "kind"), [("g.k--;", "wrong-result"), ("touch(g.a + (1LL << 45));", "fault")])
def test_runs_in_one_request_end_at_the_first_that_fails(tmp_path, fault, kind):
    with Harness(kernels.build("odd", tmp_path, body=f"if (g.m >= 3) {fault} right(g, i, j);")) as harness:
        verdicts = harness.run_while_passing([harness.place(Case(m=m, n=2, k=3)) for m in (1, 2, 3, 4, 1)])
    assert [each.kind for each in verdicts] == ["pass", "pass", kind]


def test_shrinking_in_batches_ends_alike_after_the_same_crashes_and_fewer_requests(tmp_path, monkeypatch, sent):
    body = "if (g.lda >= 300000007 && g.n > 20 && last) touch(g.a - (1LL << 45)); right(g, i, j);"
    spec, ends, requests = kernels.build("far", tmp_path, body=body), [], []
    for largest in (1, 32):
        monkeypatch.setattr(shrinker, "_LARGEST_BATCH", largest)
        with Harness(spec) as harness:
            own = shrinker.Shrinker(harness, failure_of(harness, Case(m=9, n=70, k=2, lda=1 << 30)))
            passes.shrink(own)
        ends.append((own.case, own.costly_runs, own.steps))
        requests.append(sent.total() - sum(requests))
    assert (ends[0], own.case.lda, own.case.n) == (ends[1], 300_000_007, 21)
    assert requests[1] < requests[0] / 3


def test_cures_that_share_a_batch_excuse_only_their_own_failures(tmp_path, sent):
    body = "if (g.k > 2 || g.m == 4) g.k--; right(g, i, j);"
    with Harness(kernels.build("two", tmp_path, body=body)) as harness:
        failures = [failure_of(harness, Case(m=m, n=3, k=3, placement=Placement("fence"))) for m in (2, 3, 4, 5)]
        known = Conditions.shared(failures[0], failures[0].case, None, (Bound("col", "k", 2),))
        blame = Blame(harness, [replace(known, marked=True)])
        sent.clear()
        blame.rehearse(failures)
        assert [isinstance(blame.culprit(each), Doubt) for each in failures] == [False, False, True, False]
    assert sent == {"RunBatch": 1, "Run": 1}


@contextmanager
def two_failures_of_one_place(folder, monkeypatch):
    """Both are examined before either reproducer is tried."""
    may_go, announced, tried = threading.Event(), [], verify.verify
    monkeypatch.setattr(verify, "verify", lambda *given, **named: may_go.wait() and tried(*given, **named))
    with Harness(library(folder, f"{OVER_READ}\n{PLAIN}", "-g")) as harness:
        triage = Triage(harness, Corpus(folder), announced.append)
        triage.verify_in_background()
        try:
            for name in "ab":
                triage.examine(failure_of(harness, one(placement=Placement("fence", ((name, "end"),)))))
            triage.collect()
            assert (announced, len(triage.conditions), len(Corpus(folder).findings)) == ([], 2, 2)
            yield triage, announced
        finally:
            may_go.set()
        triage.collect(waiting=True)


def test_bugs_are_avoided_at_once_and_are_merged_and_announced_once_verified(tmp_path, monkeypatch):
    with two_failures_of_one_place(tmp_path, monkeypatch) as (triage, announced):
        pass
    (stored,) = Corpus(tmp_path).findings
    assert (announced, [bug.finding for bug in announced]) == (triage.bugs, [stored])
    assert (len(stored.instances), len(stored.conditions), announced[0].failures) == (1, 2, 2)
    assert verify.is_verified(verify.best(stored))


def test_bugs_are_announced_though_work_stops_before_they_are_verified(tmp_path, monkeypatch):
    with two_failures_of_one_place(tmp_path, monkeypatch) as (triage, announced):
        triage.harness.budget.interrupt()
    assert len(announced) == len(Corpus(tmp_path).findings) == 2


def test_a_run_that_ends_by_its_time_leaves_nothing_unexamined_or_unverified(cli):
    result = cli.json("run", "demo", "--time", "2s", "--seed", 1, status=1)
    assert (result["stop_reason"], result["pending"]) == ("time", [])
    assert all(verify.is_verified(verify.best(each)) for each in Corpus(cli.folder / "gemmfuzz-corpus").findings)
