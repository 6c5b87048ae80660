"""A campaign over time: it repeats, steers round known crashes, keeps a minimal corpus, and shows progress."""

import json
import os
import pty
import re
import subprocess
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernels
from gemmfuzz.campaign import Campaign
from gemmfuzz.campaign.backlog import Backlog
from gemmfuzz.campaign.cover import Cover
from gemmfuzz.campaign.messages import Met, Suspect
from gemmfuzz.campaign.nodes import Rig
from gemmfuzz.campaign.plan import Plan
from gemmfuzz.campaign.state import Progress
from gemmfuzz.campaign.tally import Tally
from gemmfuzz.cli.status import Meter
from gemmfuzz.findings.conditions import Conditions
from gemmfuzz.findings.failure import Failure
from gemmfuzz.findings.symptom import HANG
from gemmfuzz.findings.triggers import Bound, Config, Layout, Setting, Tail, Tiles, Type
from gemmfuzz.generate import coverage, engines
from gemmfuzz.rerun.algorithms import Configured
from gemmfuzz.rerun.contract import ConfigGroup
from gemmfuzz.shrink.threshold import Threshold
from gemmfuzz.space.crossing import huge_axes
from gemmfuzz.space.region import Region
from gemmfuzz.space.traits import Trait
from gemmfuzz.store import files
from gemmfuzz.store.corpus import Corpus
from gemmfuzz.triage.triage import Triage
from gemmharness.harness import Harness, Options
from gemmharness.model import GPU, MIB, PASS, Verdict
from gemmharness.operators.gemm import Case
from gemmharness.targets import Spec
from records import records_in

CRASH = "if (g.lda >= 1 << 28 && last) touch(g.a - (1LL << 35)); right(g, i, j);"


def campaign(spec, folder, tick=lambda _: None, options=None, **plan):
    with Harness(spec, options) as harness:
        corpus = Corpus(folder)
        triage = Triage(harness, corpus, lambda bug: None, borrows=True)
        plan = Plan(harness.description.domains, engines.select("both"), **{"seed": 1} | plan)
        ran = Campaign(harness, corpus, triage, plan, aside=Rig((spec,), harness.options))
        ran.run(tick)
    return ran, triage


@pytest.mark.slow
def test_the_search_keeps_coming_back_to_contiguous_cases_past_an_edge(tmp_path, monkeypatch):
    launched = []
    monkeypatch.setattr(
        Harness, "batch", lambda _, cases, *a, **k: launched.extend(cases) or (lambda: [PASS] * len(cases))
    )
    campaign(Spec("openblas"), tmp_path, cases=35_000)
    huge = [each for each in launched if huge_axes(each)]
    assert len(huge) >= 4
    assert len({each.dtype for each in huge}) > 1
    assert any(size % 8 for each in huge for size in each.sizes.values() if size > 8)


@pytest.mark.slow
def test_a_seed_and_a_count_give_the_same_cases_even_past_a_crash(tmp_path, monkeypatch):
    seen, count = [], Tally.count
    monkeypatch.setattr(Tally, "count", lambda tally, case, verdict: (seen.append(case), count(tally, case, verdict)))
    spec = kernels.build("crash", tmp_path, body=CRASH)
    first, second = (campaign(spec, tmp_path / name, cases=150)[0].tally for name in "ab")
    assert (first.cases, first.avoided > 0) == (150, True)
    assert (seen[: len(seen) // 2], first.avoided) == (seen[len(seen) // 2 :], second.avoided)
    kept = [list(Corpus(tmp_path / name).cases()) for name in "ab"]
    assert kept[0] == kept[1] != []


@pytest.mark.slow
def test_a_later_run_avoids_a_crash_from_its_first_case_and_finds_the_bug_behind_it(tmp_path):
    spec = kernels.build("crash", tmp_path, body=CRASH)
    _, triage = campaign(spec, tmp_path / "corpus", cases=1000, max_findings=1)
    (crash,) = triage.bugs
    assert [Conditions.from_json(each).fatal for each in files.read(crash.path).conditions] == [True]
    ran, triage = campaign(spec, tmp_path / "corpus", cases=60, seed=2)
    failed = {band for operand, band, _, outcome in ran.tally.grid if (operand, outcome) == ("a", "failed")}
    assert (len(triage.bugs), ran.tally.avoided > 0) == (1, True)
    assert len(triage.conditions) > 1 or not failed  # it crashes only where it has something to learn

    kernels.build("crash", tmp_path, body=f"if (g.beta == 2 && g.k > 8) g.k--; {CRASH}")
    _, triage = campaign(spec, tmp_path / "corpus", cases=1000, max_findings=2)
    assert [bug.finding.kind for bug in triage.new] == ["fault", "wrong-result"]


def test_the_search_goes_on_while_a_failure_on_disk_is_shrunk(tmp_path):
    # Shrinking ends on 20 × 1 × 1, which the search hardly ever draws. There the library waits to be let go.
    body = f"""
        int access(const char *, int), usleep(int);
        if (g.m < 20 || g.alpha != 2) right(g, i, j);
        else if (g.m == 20 && g.n == 1 && g.k == 1) while (access("{tmp_path}/go", 0)) usleep(1000);"""
    spec, seen = kernels.build("waits", tmp_path, body=body), []

    def tick(progress):
        if progress.activity == "shrinking" and not (tmp_path / "go").exists():
            seen.append((progress.cases, len(list(tmp_path.glob("corpus/pending/*.json"))), progress.failing))
            if progress.cases > seen[0][0] + 100:
                (tmp_path / "go").touch()

    _, triage = campaign(spec, tmp_path / "corpus", tick, max_findings=1, options=Options(timeout=600))
    assert (tmp_path / "go").exists()
    assert all(pending > 0 and not failing for _, pending, failing in seen)
    assert [bug.finding.case.m for bug in triage.bugs] == [20]


def test_a_case_waits_for_the_memory_that_is_lent_to_triage(tmp_path):
    body = f'int unlink(const char *); right(g, i, j); if (g.k == 4000 && g.lda == 1 << 20) unlink("{tmp_path}/due");'
    spec, corpus = kernels.build("long", tmp_path, body=body), Corpus(tmp_path / "c")
    corpus.add_pending(spec, Case(m=1, n=1, k=1))
    corpus.add_case(Case(m=1, n=1, k=4000, lda=1 << 20))
    (tmp_path / "due").touch()

    def stop_once_it_has_run(_):
        if not (tmp_path / "due").exists():
            raise EOFError

    with pytest.raises(EOFError):
        campaign(spec, corpus.root, stop_once_it_has_run, Options(memory=256 * MIB), seconds=60)


def test_a_resumed_run_has_its_coverage_and_the_corpus_stays_minimal(tmp_path):
    spec, root = kernels.build("correct", tmp_path), tmp_path / "corpus"
    (root / "cases").mkdir(parents=True)
    mine = root / "cases" / "mine.json"
    mine.write_text('{"m": 1, "n": 1, "k": 1}')
    first = campaign(spec, root, cases=200)[0]
    second = campaign(spec, root, cases=200, seed=2)[0]
    assert set(first.cover.features()) < set(second.cover.features())
    reached = [set(coverage.features(line.case(), ())) for each in Corpus(root).kept.values() for line in each.covering]
    holders = Counter(feature for features in reached for feature in features)
    assert holders.keys() == set(second.cover.features())
    assert all(min(holders[feature] for feature in features) == 1 for features in reached)
    assert mine.exists()
    assert [record.history[-1].cases for record in records_in(root)] == [200, 200]


@given(st.lists(st.sets(st.integers(0, 12), min_size=1, max_size=5), max_size=30))
def test_a_cover_loses_no_feature_and_keeps_no_needless_case(cases):
    cover, kept = Cover(), {}
    for number, features in enumerate(cases):
        if cover.new_among(features):
            kept[str(number)] = features
            for name in cover.add(str(number), features):
                del kept[name]
    assert set().union(*kept.values()) == set().union(*cases) == set(cover.features())
    assert all(each - set().union(*(x for x in kept.values() if x is not each)) for each in kept.values())


CONDITIONS = Conditions(
    "gemm", "gemv", HANG, frozenset({Trait("split_k")}), (1, 2, 3, 1), Region("a", False, True, 8, 32),
    True, False, ("beta",), {"b": "end"},
)  # fmt: skip


TRIGGERS = (
    Tail("col", "k", 1, 2, 8, (1,), "f32"), Bound("row", "m", 32), Tiles("col", (16, 16, 1, 1)), Layout("col", "c"),
    Setting("col", "transa", "N", "T"), Type("col", ("f32",) * 3), Config("row", ("block",), (16,)),
)  # fmt: skip


def test_a_threshold_in_a_named_kernel_covers_its_smaller_and_transposed_cases():
    case = Case(m=300, n=30, k=20, lda=1 << 29)
    failure = Failure(case, Verdict("fault", "", fatal=True), ("xmma",))
    known = Conditions.shared(failure, case, Threshold(case.axis("lda"), "stride", ("bytes",)).region, ())
    assert known.met_by(Case(m=2, n=2, k=2, transa="T", lda=1 << 29), "xmma")
    assert not known.met_by(Case(m=300, n=30, k=20, lda=(1 << 29) - 1), "xmma")
    assert not known.met_by(Case(m=300, n=30, k=20, batch=2, stride_a=1 << 29), "xmma")


def test_on_a_gpu_crashes_are_examined_first_and_then_a_family_with_no_finding():
    found = SimpleNamespace(finding=SimpleNamespace(case=Case(m=1, n=1, k=1), kernels=("nvjet",)))
    backlog = Backlog(
        SimpleNamespace(failing=[found], conditions=[], set_aside=id, explanation=lambda failure: None), GPU
    )
    for name, fatal in (("nvjet", False), ("gemv", False), ("nvjet", True), ("xmma", True)):
        backlog.add_failure(Met(0, Failure(Case(m=1, n=1, k=1), Verdict("fault", "", fatal=fatal), (name,)), False), "")
    order = []
    while job := backlog.take(lambda job: True):
        order.append(job.failure.family)
        backlog.finish()
    assert order == ["xmma", "nvjet", "gemv", "nvjet"]


def test_failures_leave_the_backlog_as_soon_as_their_bug_is_found(tmp_path):
    with Harness(kernels.build("b_elements_wrap", tmp_path)) as harness:
        backlog = Backlog(triage := Triage(harness, Corpus(tmp_path), lambda _: None, borrows=True), GPU)
        alike = [harness.place(Case(m=1, n=3, k=1, ldb=(1 << 30) + 64 * x)) for x in range(1, 9)]
        another = Failure(harness.place(Case(m=1, n=1, k=1)), Verdict("wrong-result"), ())
        for failure in (*(Failure(x, harness.run(x), ()) for x in alike), another):
            backlog.add_failure(Met(0, failure, False), "")
        backlog.examine(backlog.take(lambda job: True), harness)
        backlog.finish()
    assert (len(backlog), sum(each.failures for each in triage.conditions)) == (1, 7)
    assert backlog.take(lambda job: True).failure == another


def test_conditions_are_stored_whole():
    for conditions in (CONDITIONS, replace(CONDITIONS, region=None, triggers=TRIGGERS)):
        assert Conditions.from_json(json.loads(json.dumps(conditions.to_json()))) == conditions


@pytest.mark.parametrize(
    "damage",
    [
        {"least": [1]},
        {"region": []},
        {"plain": ["m"]},
        {"edges": 3},
        {"least": "abcd"},
        {"triggers": [{"kind": "bound", "order": "col", "size": "q", "passing": 1}]},
        {"triggers": [3]},
    ],
)
def test_damaged_conditions_are_left_out(damage):
    assert Conditions.from_json(CONDITIONS.to_json() | damage) is None


def test_progress_gives_the_recent_rate_the_time_left_and_the_shares():
    meter, start = Meter(), Progress(0, 90, True, "", 1, 1, float("inf"), 0, 0, 0, 5, 0, 3, 0, 1)
    for seconds, cases in ((0, 1), (30, 100), (40, 600)):
        rows = meter.rows(start._replace(seconds=seconds, cases=cases, refused=300, skipped=100, cases_left=1000))
    assert rows == {
        "time": ["0:40", "0:20 left"],
        "checked": ["600 cases", "50/s"],
        "reached": ["3 boundary cells", "5 features"],
        "not run": ["30.0% refused", "10.0% skipped"],
        "found": ["0 findings", "1 known"],
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("checklist", "progress"),
    [("skip", rb"checked.*?\d cases?, [\d,]+/s"), ("first", rb"\[[#.]+\] \d+% of the checklist")],
)
def test_a_terminal_gets_a_live_view_and_ci_gets_junit(cli, checklist, progress):
    ours, theirs = pty.openpty()
    command = [*cli.command, "run", "demo", "--seed", "1", "--max-findings", "1", "--json", "--junit", "out.xml"]
    command, env = [*command, "--checklist", checklist], cli.env | {"TERM": "xterm"}
    with subprocess.Popen(command, cwd=cli.folder, env=env, stdout=subprocess.PIPE, stderr=theirs) as process:
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
        (finding,) = json.load(process.stdout)["findings"]
    os.close(ours)
    assert re.search(progress, screen)
    assert b"\x1b[2K" in screen
    assert b"examining a crash: " in screen.partition(b"FINDING")[0]
    assert f"FINDING {finding['id']}".encode() in screen
    *rows, failed = (x.get("name") for x in ElementTree.parse(cli.folder / "out.xml").findall(".//testcase[failure]"))
    assert (process.returncode, failed) == (1, f"{finding['id']}: {finding['title']}")
    assert [each.partition(":")[0] for each in rows] == ([] if checklist == "skip" else ["checklist"])


def test_a_crash_under_split_k_holds_back_only_such_launches():
    def launch(kernel="nvjet_a", **algo):
        return Configured(Case(m=8, n=8, k=8, algo={"id": 66} | algo), (kernel,))

    suspect = Suspect(ConfigGroup.of(launch(splitk=24)), frozenset())
    others = (launch("nvjet_b", splitk=2), launch(), launch(id=35, splitk=24), launch("xmma_a", splitk=24))
    assert [suspect.resembles(each) for each in others] == [True, False, False, False]
