"""The fast loop: surveys that follow a batch, sweeps, the stage timer, and the allowance of GPU faults."""

from collections import Counter

import pytest

import kernels
from gemmfuzz.campaign import Campaign, Plan, searcher
from gemmfuzz.campaign.messages import SearchConfig
from gemmfuzz.campaign.nodes import Rig
from gemmfuzz.campaign.pipeline import Pipeline
from gemmfuzz.campaign.supply import Supply
from gemmfuzz.campaign.tally import Tally
from gemmfuzz.generate import engines, sweep
from gemmfuzz.generate.lottery import Lottery
from gemmfuzz.generate.stretch import shape
from gemmfuzz.repro import verify
from gemmfuzz.space.edit import large_strides
from gemmfuzz.store.corpus import Corpus
from gemmfuzz.triage.triage import Triage
from gemmharness.harness import Harness, Options
from gemmharness.model import STAGES, Budget, Stopped, budget
from gemmharness.model.requests import Survey
from gemmharness.operators.gemm import Case
from gemmharness.pool.handle import Worker

SMALL = Options(memory=1 << 31)


@pytest.fixture
def wide_from_the_start(monkeypatch):
    monkeypatch.setattr(sweep.Breadth, "of", lambda _: sweep.Breadth(4, after=0, full_at=1))


@pytest.fixture
def judged(monkeypatch):
    seen, count = [], Tally.count
    monkeypatch.setattr(Tally, "count", lambda tally, *judgement: (seen.append(judgement), count(tally, *judgement)))
    return seen


def search(harness, folder, first=(), **plan):
    corpus = Corpus(folder)
    triage = Triage(harness, corpus, lambda bug: None, borrows=True)
    plan = Plan(harness.description.domains, engines.select("both"), 1, **plan)
    ran = Campaign(harness, corpus, triage, plan, first=first)
    ran.run()
    return ran.tally, triage


@pytest.mark.parametrize("between", ["nothing", "a run", "a crash", "a new worker"])
def test_a_survey_after_a_batch_is_right_whatever_comes_between(emulated_gpu, tmp_path, monkeypatch, between):
    with Harness(kernels.build("wild_read", tmp_path, "cuda"), SMALL) as harness:
        sound, crash, *upcoming = (harness.place(Case(m=m, n=2, k=3)) for m in (4, 5, 6, 7))
        expected = [harness.algorithms(case) for case in upcoming]
        sent, send = [], Worker.send
        monkeypatch.setattr(Worker, "send", lambda worker, request: (sent.append(request), send(worker, request)))
        verdicts = harness.batch([sound, crash] if between == "a crash" else [sound], upcoming=Survey(upcoming))()
        assert verdicts[-1].kind == ("fault" if between == "a crash" else "pass")
        if between in ("a run", "a new worker"):
            assert harness.run(sound, fresh=between == "a new worker").passed
        before = len(sent)
        assert harness.survey(Survey(upcoming)) == expected
        assert all(kernels for choices in expected for _, kernels in choices)
        assert len(sent) - before == (between in ("a crash", "a new worker"))
        assert harness.run(sound).passed


def test_a_swept_search_repeats_itself_and_no_case(wide_from_the_start, judged, tmp_path):
    spec = kernels.build("correct", tmp_path)
    for name in "ab":
        with Harness(spec) as harness:
            assert search(harness, tmp_path / name, cases=400)[0].cases == 400
    first = [case for case, _ in judged[: len(judged) // 2]]
    assert first == [case for case, _ in judged[len(judged) // 2 :]]
    assert len(set(first)) == len(first)
    assert Counter(tuple(case.sizes.values()) for case in first).most_common(1)[0][1] >= 10


def test_a_shape_is_swept_once(wide_from_the_start, tmp_path, monkeypatch):
    swept, sweeps = Counter(), sweep.sweeps
    monkeypatch.setattr(sweep, "sweeps", lambda *given, **how: swept.update([shape(given[1])]) or sweeps(*given, **how))
    with Harness(kernels.build("correct", tmp_path)) as harness:
        search(harness, tmp_path / "corpus", cases=600)
    assert set(swept.values()) == {1}


def test_a_shape_too_dear_for_a_sweep_gets_one_variant_along_a_stride(wide_from_the_start, tmp_path, monkeypatch):
    dear = Case(m=200, n=200, k=200)
    monkeypatch.setattr(engines.Engine, "next_case", lambda *_: dear)
    monkeypatch.setattr(Lottery, "admits", lambda *_: True)
    with Harness(kernels.build("correct", tmp_path, body="right(g, i, j);")) as harness:
        plan = Plan(harness.description.domains, ("hypothesis",), 1)
        with Supply(harness, SearchConfig(plan, (), (), (), ())) as supply:
            _, *variants = supply.draw(Tally(), 60)
    assert len({field for each in variants for field in large_strides(each.case)}) == len(variants) > 1
    assert min(each.seconds for each in variants) > sweep.Breadth().seconds


def test_a_crash_ends_its_sweep(wide_from_the_start, tmp_path, monkeypatch):
    spec = kernels.build("shapes", tmp_path, body="right(g, i, j); if (g.m % 4 == 1) touch(g.a + (1LL << 45));")

    def most_crashes_of_one_offer(corpus, drop_variants):
        crashes = Counter()
        monkeypatch.setattr(
            Pipeline, "drop_variants", lambda own, x: (crashes.update([x.serial]), drop_variants(own, x))
        )
        with Harness(spec) as harness:
            search(harness, tmp_path / corpus, cases=150)
        return max(crashes.values())

    assert most_crashes_of_one_offer("ended", Pipeline.drop_variants) == 1
    assert most_crashes_of_one_offer("not ended", lambda *_: None) > 1


def test_the_stages_add_up_to_the_run_and_are_in_the_report(cli):
    result = cli.json("run", "demo", "--cases", 150, "--seed", 1, status=1)
    stages = result["stages"]
    assert tuple(stages) == STAGES
    assert all(stages[each] > 0 for each in ("run", "check", "triage", "verify"))
    assert (stages["probe"], stages["checklist"]) == (0, 0)
    assert sum(stages.values()) <= result["seconds"]
    cli("report", "--output", "page.html", status=0)
    assert "triage " in (cli.folder / "page.html").read_text().partition("Where the time went:")[2][:200]


def test_faults_come_back_with_time_but_are_never_saved_up(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(budget.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(budget.time, "sleep", lambda seconds: now.append(now.pop() + seconds))
    lasting, limited = Budget(lasts=True), Budget(max_faults=100, lasts=True)
    now[0] = 86_400
    assert (lasting.faults_left, lasting.is_short_of_faults) == (100, False)
    lasting.faults = limited.faults = 100
    assert (lasting.faults_left, lasting.is_short_of_faults, limited.is_short_of_faults) == (0, True, False)
    lasting.wait_for_a_fault()
    assert (round(now[0] - 86_400), lasting.faults_left) == (30, 1)
    with pytest.raises(Stopped, match="max-faults"):
        limited.wait_for_a_fault()


@pytest.mark.slow
@pytest.mark.parametrize(("given", "reason"), [(None, "cases"), (3, "max-faults")])
def test_a_search_that_is_short_of_faults_goes_on_unless_a_limit_was_given(
    emulated_gpu, tmp_path, monkeypatch, given, reason
):
    monkeypatch.setattr(budget, "DEFAULT_MAX_FAULTS", 24)
    monkeypatch.setattr(budget, "REFILL_SECONDS", 1e9)
    body = "correct(g, o); if (g.m >= 24 && g.n >= 24) touch(g.a.at + (1LL << 45));"
    with Harness(kernels.build_wide(body, tmp_path, "cuda"), SMALL, Budget(300, given, lasts=True)) as harness:
        tally, triage = search(harness, tmp_path / "corpus", cases=300)
    assert (tally.stop_reason, len(triage.new) > 0) == (reason, True)
    assert harness.budget.faults == given if given else 18 <= harness.budget.faults <= 24


def test_a_search_that_is_short_of_faults_returns_to_a_kernel_that_has_stopped_crashing(
    costly_faults, name_kernels, tmp_path, monkeypatch
):
    monkeypatch.setattr(Budget, "is_short_of_faults", True)
    monkeypatch.setattr(searcher, "WARY_CASES", 100)
    name_kernels(lambda _: ("only",))
    spec = kernels.build("lib", tmp_path, body="if (g.m == 4099) touch(0); right(g, i, j);")
    with Harness(spec, budget=Budget(60)) as harness:
        tally, triage = search(harness, tmp_path / "corpus", [Case(m=4099, n=1, k=1)], cases=200)
    assert (tally.stop_reason, len(triage.new)) == ("cases", 1)
    assert 80 <= tally.avoided <= 110


@pytest.mark.slow
def test_the_search_goes_on_while_triage_waits_for_faults_and_triage_loses_nothing_by_it(
    costly_faults, tmp_path, monkeypatch
):
    monkeypatch.setattr(budget, "DEFAULT_MAX_FAULTS", budget.SEARCH_FAULTS + 3)
    monkeypatch.setattr(budget, "REFILL_SECONDS", 1e9)
    monkeypatch.setattr(searcher, "WARY_CASES", 0)
    spec = kernels.build("lib", tmp_path, body="if (g.m == 4099 && g.n > 1) touch(0); right(g, i, j);")
    starved = []

    def tick(progress):
        if harness.budget.faults_left == budget.SEARCH_FAULTS and not progress.new:
            starved.append(progress.cases)
        if starved and starved[-1] > starved[0] + 100:
            monkeypatch.setattr(budget, "REFILL_SECONDS", 0.05)
        if progress.new and not triage.unverified and not triage.in_hand:
            harness.budget.interrupt()

    with Harness(spec, budget=Budget(90, lasts=True)) as harness:
        corpus = Corpus(tmp_path / "corpus")
        triage = Triage(harness, corpus, lambda bug: None)
        plan = Plan(harness.description.domains, engines.select("hypothesis"), 1)
        first = [Case(m=4099, n=9, k=9, beta=2, dtype="f64")]
        Campaign(harness, corpus, triage, plan, first=first, aside=Rig((spec,), Options())).run(tick)
    (bug,) = triage.bugs
    assert starved[-1] > starved[0] + 100
    assert bug.finding.cause.endswith("It needs a particular m, such as 4,099; n ≥ 2.")
    assert verify.is_verified(verify.best(bug.finding))
