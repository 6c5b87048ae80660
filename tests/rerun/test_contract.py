"""A library answers for the configurations that it recommends, and for any that is right at a small stride."""

import pytest

import kernels
from campaign.test_long_campaigns import campaign
from gemmfuzz.findings.failure import Failure
from gemmfuzz.rerun import contract
from gemmfuzz.rerun.recheck import Rechecker
from gemmfuzz.results import outcome
from gemmfuzz.store.corpus import Corpus
from gemmfuzz.triage.investigate import Investigation
from gemmfuzz.triage.triage import Triage
from gemmharness.harness import Harness
from gemmharness.model import PASS
from gemmharness.model.requests import Closed, Survey
from gemmharness.operators.gemm import Case
from shrink.test_shrink import one, shrunk

SEVEN_SPLITS = {"id": 4, "splitk": 7, "workspace": 1 << 20}  # the planted library recommends four, from k = 256


def faulty(condition, folder):
    return kernels.build_wide(f"if (!({condition})) correct(g, o);", folder)


def test_a_failure_that_is_not_promised_is_listed_apart(tmp_path):
    with Harness(faulty("g.splits == 7", tmp_path)) as harness:
        triage, case = Triage(harness, Corpus(tmp_path), print), harness.place(one(k=300, algo=SEVEN_SPLITS))
        triage.examine(Failure(case, harness.run(case), ()))
        replayed = Rechecker(harness, in_a_campaign=False).case(case)
    assert (triage.bugs, [(x.case, number) for x, number in triage.unpromised.groups.values()]) == ([], [(case, 1)])
    assert (replayed.verdict.failed, replayed.status) == (True, "unpromised")
    assert outcome.exit_status([outcome.of_recheck(replayed, is_a_finding=True)]) == 0
    assert list(tmp_path.rglob("*.json")) == []


def test_an_overflow_counts_in_any_configuration_that_is_right_at_a_small_stride(tmp_path):
    spec = faulty("g.splits == 7 && g.b.ld >= 1 << 28", tmp_path)
    finding = shrunk(spec, tmp_path, algo=SEVEN_SPLITS, n=2, ldb=1 << 29)
    assert (finding.case.ldb, finding.case.algo["splitk"], finding.evidence.algorithms.recommended) == (
        1 << 28,
        7,
        False,
    )


FAR = {"n": 2, "k": 22, "ldb": 1 << 29, "beta": 1, "algo": SEVEN_SPLITS}


def examine(harness, folder, **fields):
    triage, case = Triage(harness, Corpus(folder), print, borrows=True), harness.place(one(**fields))
    triage.examine(Failure(case, harness.run(case), ()))
    assert not list(folder.glob("pending/*"))
    return [bug.finding.case.ldb for bug in triage.bugs], len(triage.unpromised)


@pytest.mark.slow
@pytest.mark.parametrize("also", ["g.b.ld % 2", "!g.beta", "g.k < 22", "(g.k < 22 && g.b.ld > 100)"])
def test_a_promise_outlasts_the_failure_of_another_call_at_a_small_stride(tmp_path, also):
    with Harness(faulty(f"g.splits == 7 && (g.b.ld >= 1 << 28 || {also})", tmp_path)) as harness:
        assert examine(harness, tmp_path, **FAR) == ([1 << 28], 0)


def test_one_small_stride_that_passes_is_no_promise(tmp_path):
    with Harness(faulty("g.splits == 7 && g.b.ld > 100", tmp_path)) as harness:
        assert examine(harness, tmp_path, **FAR) == ([], 1)


def test_padding_that_reaches_a_boundary_is_no_small_stride(tmp_path):
    with Harness(faulty("0", tmp_path)) as harness:
        case, tried = one(n=1 << 18, k=22, ldb=8192), []
        assert contract.is_right_at_a_small_stride(harness, case, lambda each: tried.append(each.ldb) or PASS)
    assert set(tried) == {64, 128, 576}


def test_a_race_that_passed_at_small_strides_by_luck_is_no_finding(tmp_path, monkeypatch):
    monkeypatch.setattr(contract, "is_right_at_a_small_stride", lambda *_: True)  # until shrinking, which has its own
    with Harness(faulty("g.splits == 7 && g.b.ld > 100", tmp_path)) as harness:
        assert examine(harness, tmp_path, **FAR) == ([], 1)
        case = harness.place(one(**FAR))
        investigation = Investigation(harness, Failure(case, harness.run(case), ()))
        investigation.confirm()
        Corpus(tmp_path).add_finding(investigation.cut_short("work stopped"))
        triage = Triage(harness, Corpus(tmp_path), print)
        triage.recheck_corpus()
    assert (triage.bugs, list(triage.set_apart.values())) == ([], [contract.UNPROMISED])


@pytest.mark.parametrize(("algorithm", "least_k"), [(2, 96), (4, 256)])
def test_shrinking_stays_with_recommended_configurations(tmp_path, algorithm, least_k):
    spec = faulty(f"g.algorithm == {algorithm}", tmp_path)
    finding = shrunk(spec, tmp_path, algo={"id": algorithm, "workspace": 1 << 20}, k=300, ldb=300)
    assert (finding.case.k, finding.evidence.algorithms.recommended) == (least_k, True)


@pytest.mark.slow
def test_a_campaign_stops_launching_a_kind_of_configuration_that_crashes_unpromised(tmp_path):
    spec = kernels.build_wide("if (g.algorithm == SPLIT_K && g.splits != 4) touch(0); correct(g, o);", tmp_path)
    ran, triage = campaign(spec, tmp_path, cases=1000)
    ((_, failures),) = triage.unpromised.groups.values()
    assert (triage.bugs, triage.unpromised.closed, ran.tally.cases) == ([], {(4, True)}, 1000)
    assert (failures, ran.tally.avoided) == (1, 0)


@pytest.mark.parametrize(
    ("closed", "left"),
    [(Closed(), [1, 1, 1, 5]), (Closed(frozenset({(4, True)})), [0, 1, 1, 5]), (Closed(every=True), [0, 1, 0, 5])],
)
def test_a_survey_gives_of_a_closed_method_only_what_is_recommended(tmp_path, closed, left):
    asked = ((300, {"id": 4, "splitk": 7}), (300, {"id": 4, "splitk": 4}), (8, {"id": 3}), (300, {}))
    with Harness(faulty("0", tmp_path)) as harness:
        cases = [harness.place(Case(m=2, n=2, k=k, algo=algo)) for k, algo in asked]
        assert [len(each) for each in harness.survey(Survey(cases, closed=closed))] == left
