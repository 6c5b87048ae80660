"""A host worker does not keep what its heaviest case took."""

import os
from pathlib import Path

import pytest

import kernels
from gemmharness.harness import Harness
from gemmharness.model import MIB
from gemmharness.operators.gemm import Case
from processes import descendants, exists, running, wait_until

LIGHT, HEAVY = Case(m=1, n=1, k=1), Case(m=2, n=1, k=1)
KEEPS_A_BUFFER = """
    void *malloc(unsigned long), *fopen(const char *, const char *);
    int fprintf(void *, const char *, ...), fclose(void *), getpid(void);
    right(g, i, j);
    if (last && g.m == 2)
        for (volatile char *at = malloc(1 << 27), *end = at + (1 << 27); at < end; at += 4096) *at = 1;
    void *file = fopen("NOTE", "w");
    fprintf(file, "%d", getpid()), fclose(file);"""


def resident(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


@pytest.mark.parametrize("batched", [False, True])
def test_a_worker_is_replaced_once_it_has_kept_much(tmp_path, batched):
    note = tmp_path / "pid"
    with Harness(kernels.build("keeps", tmp_path, body=KEEPS_A_BUFFER.replace("NOTE", str(note)))) as harness:

        def worker_of(case):
            (verdict,) = harness.batch([harness.place(case)])() if batched else [harness.run(case)]
            assert verdict.passed
            return int(note.read_text())

        first = worker_of(LIGHT)
        size, processes = resident(first), sum(map(running, descendants(os.getpid())))
        assert worker_of(LIGHT) == worker_of(HEAVY) == first
        wait_until(lambda: not exists(first))
        assert resident(worker_of(LIGHT)) < size + 16 * MIB
        assert sum(map(running, descendants(os.getpid()))) <= processes  # it is no reason to keep a spare
        assert harness.lost == []
