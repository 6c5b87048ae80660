"""Several searches on one machine: `--workers` and `--devices`."""

import os
import signal
from dataclasses import replace
from pathlib import Path

import pytest

import kernels
from gemmfuzz.campaign import Campaign, width
from gemmfuzz.campaign.nodes import Rig
from gemmfuzz.campaign.plan import Plan
from gemmfuzz.cli import devices
from gemmfuzz.findings.failure import Failure
from gemmfuzz.remote import open_nodes
from gemmfuzz.space import only
from gemmfuzz.store.corpus import DEFAULT, Corpus
from gemmfuzz.triage.investigate import Investigation
from gemmfuzz.triage.triage import Triage
from gemmharness.harness import Harness, Options
from gemmharness.model import GIB, MIB, BadInput, Budget, CannotTest, OutOfReach, Placement, Stopped
from gemmharness.operators.gemm import Case
from gemmharness.targets import Spec, planted_build
from processes import running, wait_until
from stopping import Gated, campaign, result_of, whole


def parent(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def search(spec, folder, options, workers, gpus, cases):
    """Gives the campaign, its findings, and for each node the GPU that it sees and the memory that it was given."""
    with open_nodes(Rig((spec,), options), Budget(), workers, gpus, None) as (harness, nodes):
        corpus, opened = Corpus(folder), []
        for node in nodes:
            opened.append(node.open())
            node.open = lambda both=opened[-1]: both
        triage = Triage(harness, corpus, lambda _: None, borrows=True)
        plan = Plan(harness.description.domains, ("hypothesis",), 1, cases=cases)
        seen = [each.executor.beside(os.getenv, "CUDA_VISIBLE_DEVICES") for each, _ in opened]
        (done := Campaign(harness, corpus, triage, plan, nodes)).run()
        return done, triage.bugs, seen, [each.admission.memory for each, _ in opened]


def test_workers_share_the_cases_the_memory_and_one_finding(tmp_path):
    library = kernels.build("wrong_value", tmp_path)
    done, bugs, _, memory = search(library, tmp_path / "corpus", Options(memory=600 * MIB), 3, (), cases=101)
    assert (done.tally.cases, done.tally.stop_reason, memory) == (101, "cases", [200 * MIB] * 3)
    assert [bug.finding for bug in bugs] == whole(tmp_path / "corpus").findings
    assert [(bug.finding.case.m, bug.finding.case.n) for bug in bugs] == [(4, 2)]


@pytest.mark.slow
def test_each_gpu_gets_a_search_and_all_of_the_memory(emulated_gpu, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,6,7")
    target = planted_build.build("correct", "cuda", tmp_path)
    gpus = devices.choose("2,0", target)
    done, bugs, seen, memory = search(target, tmp_path / "corpus", Options(memory=2 * GIB), None, gpus, cases=8)
    assert (done.tally.cases, bugs, seen, memory) == (8, [], ["7", "5"], [2 * GIB] * 2)


def test_a_gpu_gets_as_many_searches_as_it_has_room_for(emulated_gpu, monkeypatch, tmp_path):
    def searches(harness, cores, memory, folder="empty"):
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores))
        harness.confine(memory * GIB)
        return width.searches(Corpus(tmp_path / folder), harness)

    (given := tmp_path / "large" / "cases").mkdir(parents=True)
    (given / "16GiB.json").write_text('{"format": 1, "m": 65536, "n": 65536, "k": 1}')
    with Harness(planted_build.build("correct", "cuda", tmp_path)) as harness:
        machines = ((64, 39), (12, 70), (64, 30), (64, 26), (2, 70))
        assert [searches(harness, *each) for each in machines] == [3, 2, 2, 1, 1]
        assert [searches(harness, 64, memory, "large") for memory in (100, 70, 40)] == [3, 2, 1]
        harness.description = replace(harness.description, makes="copies")
        assert searches(harness, 64, 70) == 1
    with Harness(Spec("demo")) as harness:
        assert searches(harness, 64, 70) == 1


@pytest.mark.parametrize(("workers", "nodes"), [(None, 3), (2, 2), (1, 0)])
def test_the_usual_number_of_searches_yields_to_the_user_s(workers, nodes):
    with open_nodes(Rig((Spec("demo"),), Options()), Budget(), workers, (), None, lambda _: 3) as (_, opened):
        assert len(opened) == nodes


@pytest.mark.slow
def test_searches_on_one_gpu_leave_triage_a_share_of_its_memory(emulated_gpu, tmp_path):
    target = kernels.build_wide("if (o.i != 3 || o.j < 1) correct(g, o);", tmp_path, on="cuda")
    rig, memory = Rig((target,), Options(memory=8 * GIB)), []
    with open_nodes(rig, Budget(), 3, (), None) as (harness, nodes):
        corpus = Corpus(tmp_path / "corpus")
        triage = Triage(harness, corpus, lambda _: memory.append(triage.harness.admission.memory), borrows=True)
        domains = only.narrow(harness.description.domains, only.parse(["dtype=f32"]))
        Campaign(harness, corpus, triage, Plan(domains, ("hypothesis",), 1, max_findings=1), nodes, aside=rig).run()
    assert (memory, [(bug.finding.case.m, bug.finding.case.n) for bug in triage.bugs]) == ([2 * GIB], [(4, 2)])


def test_a_pending_case_too_large_for_one_search_gets_the_memory_of_all(tmp_path):
    library = kernels.build("wrong_value", tmp_path)
    case = Case(m=4, n=2, k=1, lda=1 << 25, placement=Placement("dense"))
    Corpus(tmp_path / "corpus").add_pending(library, case)
    done, bugs, _, _ = search(library, tmp_path / "corpus", Options(memory=600 * MIB), 3, (), cases=1)
    assert (done.rerun[case].verdict.kind, len(bugs)) == ("wrong-result", 1)


@pytest.mark.slow
def test_a_killed_search_is_replaced_and_its_failure_is_shrunk_again(cli):
    library = Gated(cli.folder)
    library.hold("shrinking")
    with campaign(cli, library.spec, "--workers", 2, "--cases", 50, "--engine", "hypothesis") as process:
        for last in (False, False, True):  # more kills than there are searches
            worker = library.held()
            if not last:
                library.hold("shrinking")
            os.kill(parent(parent(worker)), signal.SIGKILL)
            wait_until(lambda worker=worker: not running(worker))
        result = result_of(process, status=1)
    assert (result["cases"], len(result["lost_searches"]), result["pending"]) == (50, 3, [])
    assert [finding.title for finding in whole(cli.folder / DEFAULT).findings] == [Gated.TITLE]


def test_a_stored_finding_whose_node_is_lost_is_taken_up_by_the_next(tmp_path, monkeypatch):
    def raising(error):
        def locate(_):
            raise error

        monkeypatch.setattr(Investigation, "locate", locate)
        return pytest.raises(type(error))

    with Harness(kernels.build("wrong_value", tmp_path)) as harness:
        case = harness.place(Case(m=5, n=2, k=1))
        with raising(Stopped("interrupted")):
            Triage(harness, Corpus(tmp_path), lambda _: None).examine(Failure(case, harness.run(case), ()))
        triage = Triage(harness, Corpus(tmp_path), lambda _: None, borrows=True)
        with raising(OutOfReach("gone")):
            triage.recheck_corpus()
        monkeypatch.undo()
        triage.recheck_corpus()
    assert ([bug.finding.case.m for bug in triage.bugs], triage.not_rechecked) == ([4], {})


def test_a_share_of_memory_that_is_too_small():
    message = "4 workers share 200 MiB, and 50 MiB of memory is too little.*--workers"
    nodes = open_nodes(Rig((Spec("demo"),), Options(memory=200 * MIB)), Budget(), 4, (), None)
    with pytest.raises(CannotTest, match=message), nodes:
        pass


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        ("0,x", "cublas", "GPU numbers"),
        ("", "cublas", "GPU numbers"),
        ("2", "cublas", "no GPU 2"),
        ("0", "demo", "CPU"),
    ],
)
def test_devices_that_make_no_sense(monkeypatch, text, target, message):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    with pytest.raises(BadInput, match=message):
        devices.choose(text, Spec(target))


def test_fewer_workers_than_devices():
    nodes = open_nodes(Rig((Spec("cublas"),), Options()), Budget(), 1, ("0", "1"), None)
    with pytest.raises(BadInput, match="idle"), nodes:
        pass
