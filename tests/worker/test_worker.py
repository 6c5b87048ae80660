"""Whatever a host library does to its process is a verdict, and blame goes where it belongs."""

import os
import signal
from dataclasses import replace

import pytest

import kernels
from gemmharness.harness import Harness, Options
from gemmharness.model import Location, Placement
from gemmharness.operators.gemm import Case
from gemmharness.targets import Spec
from processes import exists, wait_until

LIBC = "int dprintf(int, const char *, ...), raise(int), getpid(void); void abort(void), exit(int);"
BAD, GOOD = Case(m=2, n=1, k=1), Case(m=1, n=1, k=1)


def misbehaving(folder, deed):
    return Harness(kernels.build("odd", folder, body=f"{LIBC} right(g, i, j); if (g.m == 2) {{ {deed} }}"))


@pytest.mark.parametrize(
    ("deed", "kind", "reason"),
    [
        ('dprintf(1, "noise\\n"); dprintf(2, "%9000000d", 1);', "pass", ""),
        ('dprintf(2, "bad tile\\n"); abort();', "fault", "SIGABRT, after printing 'bad tile'"),
        ("exit(0);", "fault", "exit status 0"),
        ("raise(8);", "fault", "SIGFPE"),
        ("raise(11);", "fault", "SIGSEGV"),
        ("touch(0);", "fault", ""),
        ("raise(9);", "skipped", "the worker was ended by SIGKILL"),
    ],
)
def test_the_next_case_runs_whatever_happened(tmp_path, deed, kind, reason):
    with misbehaving(tmp_path, deed) as harness:
        verdict = harness.run(BAD)
        assert (verdict.kind, verdict.reason[: len(reason)]) == (kind, reason)
        assert harness.run(GOOD).passed


def test_an_earlier_cases_output_is_not_quoted(tmp_path):
    body = f'{LIBC} right(g, i, j); if (g.m == 2) abort(); dprintf(2, "fine\\n");'
    with Harness(kernels.build("odd", tmp_path, body=body)) as harness:
        assert harness.run(GOOD).passed
        assert harness.run(BAD).reason == "SIGABRT"


def test_a_fault_says_where_it_landed(tmp_path):
    with Harness(kernels.build("reads_past_b", tmp_path)) as harness:
        fault = harness.run(
            Case(m=1, n=3, k=2, ldb=1 << 30, placement=Placement("fence", (("b", "end"),)))
        ).observation.fault
    assert fault.at == Location("b", "past", 0)
    assert fault.access == ("read" if os.uname().machine == "x86_64" else None)


def test_a_death_between_cases_is_not_held_against_the_target(tmp_path):
    note = f'void *file = fopen("{tmp_path}/pid", "w"); fprintf(file, "%d", getpid()); fclose(file);'
    stdio = "void *fopen(const char *, const char *); int fprintf(void *, const char *, ...), fclose(void *);"
    with Harness(kernels.build("odd", tmp_path, body=f"{LIBC} {stdio} right(g, i, j); {note}")) as harness:
        assert harness.run(GOOD).passed
        worker = int((tmp_path / "pid").read_text())
        os.kill(worker, signal.SIGABRT)
        wait_until(lambda: not exists(worker))
        assert harness.run(GOOD).passed
        assert harness.lost == ["the worker ended with SIGABRT outside the target"]


def test_an_argument_too_wide_for_the_interface_is_refused_and_not_truncated():
    with Harness(Spec("openblas")) as harness:
        verdict = harness.run(Case(m=1, n=1, k=2, lda=(1 << 32) + 1))
    assert (verdict.kind, "lda = 4,294,967,297" in verdict.reason) == ("refused", True)


def test_every_type_and_order_is_exact_on_the_host():
    case = Case(m=9, n=7, k=700, alpha=-2, beta=3, transb="T")
    with Harness(Spec("demo")) as harness:
        cases = [
            replace(case, **types._asdict(), seed=seed)
            for types in harness.description.domains[0].types
            for seed in (0, 1)
        ]
        cases += [Case(m=3, n=4, k=5, order="row", transa=trans, ldb=9) for trans in "NTC"]
        assert [harness.run(each).kind for each in cases] == ["pass"] * len(cases)


@pytest.mark.slow
def test_a_target_that_takes_more_memory_than_allowed_is_stopped(tmp_path):
    body = """
        void *malloc(unsigned long); int usleep(int);
        for (volatile char *at = malloc(1 << 28), *end = at + (1 << 28); at < end; at += 4096) *at = 1;
        usleep(5000000);"""
    with Harness(kernels.build("greedy", tmp_path, body=body), Options(memory=1 << 27)) as harness:
        assert harness.run(GOOD).reason == "the target took more memory than --memory allows"
