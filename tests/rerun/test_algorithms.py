"""Findings that lie in some algorithms only, or in some runs only."""

from dataclasses import replace

import pytest

import kernels
from gemmfuzz.findings.evidence import Spread
from gemmfuzz.rerun import algorithms, replay
from gemmfuzz.store.corpus import Corpus
from gemmfuzz.triage.triage import Triage
from gemmharness.harness import Harness
from gemmharness.operators.gemm import Case
from gemmharness.targets import planted_build
from shrink.test_shrink import shrunk

DEEP = {"k": 300, "ldb": 300}


def faulty_in(condition, folder):
    return kernels.build_wide(f"if (g.k < 300 || !({condition})) correct(g, o);", folder)


def replayed(spec, case, names=()):
    with Harness(spec) as harness:
        return replay.run_entry(harness, replay.Entry(None, case, spec, names)).verdict


def test_a_finding_says_how_many_algorithms_are_affected(tmp_path):
    finding = shrunk(faulty_in("g.algorithm % 2", tmp_path), tmp_path, algo={"id": 3}, **DEEP)
    assert (finding.case.algo, str(finding.evidence.algorithms)) == (
        {"id": 1},
        "the library's heuristic recommends it; 2 of the 5 tried are affected, but not the default",
    )


def test_a_default_that_fails_in_another_family_of_kernels_is_not_affected(tmp_path, monkeypatch):
    def kernels_of(case):
        return ("gemvx",) if case.algo["id"] == 0 else ("gemv2T",)

    recommended = algorithms.recommended
    monkeypatch.setattr(Harness, "probe", lambda _, case: kernels_of(case))
    monkeypatch.setattr(
        algorithms, "recommended", lambda *a: [x._replace(kernels=kernels_of(x.case)) for x in recommended(*a)]
    )
    with Harness(faulty_in("1", tmp_path)) as harness:
        spread = algorithms.spread(harness, harness.place(Case(m=2, n=2, k=300, algo={"id": 1})), harness.run)
    assert spread == Spread(4, 5, 5, True, False)


def test_a_recommended_configuration_that_fails_is_preferred(tmp_path):
    algo = {"id": 4, "splitk": 2, "workspace": 1 << 20}
    finding = shrunk(faulty_in("g.splits > 1", tmp_path), tmp_path, algo=algo, **DEEP)
    assert (finding.case.algo["splitk"], finding.evidence.algorithms) == (4, Spread(1, 5, 5, True, False))


def test_an_algorithm_that_fails_at_every_size_has_another_as_its_control(tmp_path):
    spec = kernels.build_wide("if (g.algorithm != 2) correct(g, o);", tmp_path)
    finding = shrunk(spec, tmp_path, algo={"id": 2}, **DEEP)
    assert finding.control == replace(finding.case, algo={"id": 0})


@pytest.mark.parametrize(
    ("algo", "names", "kind"),
    [
        ({"id": 1}, (), "pass"),
        ({"id": 1}, ("a kernel of the old version",), "wrong-result"),
        ({"id": 77}, (), "wrong-result"),
        ({}, (), "wrong-result"),
    ],
    ids=["still-there", "renumbered", "gone", "none-stated"],
)
def test_replay_falls_back_to_all_algorithms(tmp_path, algo, names, kind):
    verdict = replayed(faulty_in("g.algorithm == 2", tmp_path), Case(m=2, n=2, k=300, algo=algo), names)
    assert (verdict.kind, verdict.reason.endswith("with algo id=2")) == (kind, kind != "pass")


def test_settings_without_an_algorithm_are_not_passed_over(tmp_path):
    verdict = replayed(faulty_in("0", tmp_path), Case(m=2, n=2, k=300, algo={"splitk": 4}))
    assert (verdict.kind, "need the id" in verdict.reason) == ("refused", True)


def test_a_finding_whose_algorithm_is_gone_is_not_taken_for_fixed(tmp_path):
    spec = faulty_in("g.algorithm == 2", tmp_path)
    finding = shrunk(spec, tmp_path, algo={"id": 2}, **DEEP)
    Corpus(tmp_path).add_finding(replace(finding, case=replace(finding.case, algo={"id": 77})))
    with Harness(spec) as harness:
        triage = Triage(harness, Corpus(tmp_path), lambda bug: None)
        triage.recheck_corpus()
    assert [bug.status for bug in triage.bugs] == ["new"]


@pytest.mark.slow
def test_an_intermittent_failure_is_shrunk_and_given_its_rate(tmp_path):
    spec = planted_build.build("intermittent", "cpu", tmp_path)
    finding = shrunk(spec, tmp_path, m=90, lda=90, ldc=90, repeats=40)
    assert (finding.case.m, finding.case.n, finding.case.k, finding.control.m) == (33, 1, 1, 32)
    assert finding.evidence.rate.failures / finding.evidence.rate.runs == pytest.approx(1 / 8, abs=0.02)
    assert replayed(spec, finding.case).failed


def test_a_steady_failure_loses_its_repeats(tmp_path):
    finding = shrunk(kernels.build("wrong_value", tmp_path), tmp_path, repeats=8)
    assert (finding.case.repeats, finding.evidence.rate) == (1, None)
