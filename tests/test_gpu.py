"""Campaigns on a real GPU. The guards' own GPU tests are in test_guards.py."""

import os
import shutil
from dataclasses import replace

import pytest

import kernels
from gemmfuzz import files, selftest
from gemmharness.budget import Budget
from gemmharness.case import Case
from gemmharness.dtypes import ALL_TYPES
from gemmharness.harness import Harness, Options
from gemmharness.placement import Placement
from gemmharness.targets import Spec
from gemmharness.targets.planted import PLANTED
from gemmharness.units import GIB
from test_engines import ENGINES
from test_repro import CLEAN, FINDING, SHOWS, reproduce
from test_shrink import ALL_ENDS, bare, one, shrunk

pytestmark = pytest.mark.gpu
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


@pytest.fixture
def cli(cli):
    cli.env = os.environ | {"PYTHONPATH": cli.env["PYTHONPATH"]}
    return cli


@pytest.mark.parametrize("name", PLANTED)
def test_selftest(name):
    assert selftest.hunt(PLANTED[name], "cuda", 0, Budget(max_faults=10)).problem is None


@pytest.mark.parametrize("engine", ENGINES)
def test_each_engine_alone(engine):
    (finding,) = selftest.hunt(PLANTED["origin-8"], "cuda", 1, Budget(max_faults=10), engine=engine).findings
    assert (finding.case.lda, finding.control.lda) == (67_108_864, 67_108_863)


def test_the_oracle_sees_a_wrong_value_in_every_type(tmp_path):
    with Harness(kernels.build("wrong_value", tmp_path, "cuda"), Options(memory=2 * GIB)) as harness:
        for types in ALL_TYPES:
            wrong = harness.run(Case(m=700, n=4, k=900, beta=1, **types._asdict())).observation.wrong
            assert (wrong.count, wrong.first, wrong.actual - wrong.expected) == (3, (3, 1), 1)


def test_an_over_read_keeps_its_placement(tmp_path):
    finding = shrunk(kernels.build("reads_past_b", tmp_path, "cuda"), tmp_path, placement=ALL_ENDS, ldb=32, dtype="f32")
    assert finding.case.placement == Placement("fence", (("b", "end"),))
    assert (bare(finding.case), finding.evidence["dense"]) == (one(k=2, ldb=4), "passes")


def test_the_starter_corpora_pass_on_cublas(cli):
    results = cli.json("replay", "corpora/everyday", "corpora/origin", status=0)["results"]
    assert {result["verdict"] for result in results} == {"pass"}


@needs_nvcc
@pytest.mark.parametrize("dense", ["fails", "passes"], ids=["plain", "mapped"])
def test_a_reproducer_is_quiet_on_a_sound_case(tmp_path, dense):
    case = Case(m=33, n=5, k=900, order="row", transb="T", ldc=1 << 20, dtype="bf16", beta=2, placement=ALL_ENDS)
    finding = replace(FINDING, target=Spec("cublas"), case=case, control=None, evidence={"dense": dense})
    assert reproduce(finding, tmp_path) == CLEAN


@needs_nvcc
def test_the_published_nvjet_overflow_is_found_shrunk_and_reproduced(cli, tmp_path):
    with Harness(Spec("cublas")) as harness:
        versions = harness.description.versions
    if (versions["version"], versions["architecture"]) != ("cuBLAS 13.1.0", "sm_90"):
        pytest.skip("CUB-9572 is in cuBLAS 13.1.0 on Hopper")
    arguments = ("--only", "dtype=f16", "--time", "20s", "--seed", 1, "--max-faults", 40)
    result = cli.json("run", f"cublas:{versions['library']}", *arguments, status=1)
    (found,) = (finding for finding in result["findings"] if "nvjet" in finding["title"])
    finding = files.read(tmp_path / found["path"])
    assert [max(case.lda, case.ldb, case.ldc) for case in (finding.control, finding.case)] == [(1 << 30) - 8, 1 << 30]
    assert reproduce(finding, tmp_path) == SHOWS
