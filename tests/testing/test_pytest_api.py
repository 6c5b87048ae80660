"""`gemmfuzz.cases` and `gemmfuzz.check`, in a user's own pytest run."""

import re
import subprocess
import sys

import pytest

SUITE = """
import ctypes
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

import gemmfuzz

quick = settings(deadline=None, max_examples=30, derandomize=True)


@gemmfuzz.target(dtypes=["f32", "f64"])
def matmul(a, b):
    if a.dtype == np.float64 and len(a) > 2:
        ctypes.string_at(8)
    return np.einsum("il,lj->ij", a, b)


@quick
@given(gemmfuzz.cases(matmul, dtype="f64"))
def test_crash(case):
    gemmfuzz.check(matmul, case)


@quick
@given(gemmfuzz.cases(matmul, dtype=["f32"]))
def test_after_it(case):
    gemmfuzz.check(matmul, case)


@quick
@given(gemmfuzz.cases("openblas", dtype="f32"))
def test_library(case):
    gemmfuzz.check("openblas", case)


def test_refused():
    gemmfuzz.check(matmul, gemmfuzz.Case(m=1, n=1, k=1, dtype="f16", order="row"))


def test_local():
    gemmfuzz.check(gemmfuzz.target(lambda a, b: a @ b), gemmfuzz.Case(m=1, n=1, k=1))


@pytest.mark.parametrize("path", sorted(Path("gemmfuzz-corpus/findings").glob("*")), ids=lambda path: "finding")
def test_corpus(path):
    gemmfuzz.check(matmul, path)
"""


def run(cli, *arguments):
    command = [sys.executable, "-m", "pytest", "-v", "-p", "no:xdist", "test_mine.py", *arguments]
    out = subprocess.run(command, cwd=cli.folder, env=cli.env, capture_output=True, text=True).stdout
    return dict(re.findall(r"^test_mine.py::test_(\w+)\S* ([A-Z]+)", out, re.MULTILINE)), out


@pytest.fixture
def suite(cli):
    (cli.folder / "test_mine.py").write_text(SUITE)
    return cli


@pytest.mark.slow
def test_a_crash_fails_one_test_and_leaves_the_rest_sound(suite):
    outcomes, out = run(suite, "-k", "not corpus")
    assert outcomes == {
        "crash": "FAILED", "after_it": "PASSED", "library": "PASSED", "refused": "SKIPPED", "local": "FAILED",
    }  # fmt: skip
    assert ("fault: SIGSEGV" in out, "f64 a " in out, "at the top level of a .py file" in out) == (True, True, True)


@pytest.mark.slow
def test_a_corpus_replays_as_parametrised_tests(suite):
    case = suite.write("case.json", {"m": 9, "n": 2, "k": 2, "order": "row", "dtype": "f64"})
    (finding,) = suite.json("shrink", case, "--target", "test_mine.py", status=1)["findings"]
    assert run(suite, "-k", "corpus")[0] == {"corpus": "FAILED"}
    suite("known", finding["id"], status=0)
    assert run(suite, "-k", "corpus")[0] == {"corpus": "SKIPPED"}
    (suite.folder / "test_mine.py").write_text(SUITE.replace("ctypes.string_at(8)", "pass"))
    assert run(suite, "-k", "corpus")[0] == {"corpus": "PASSED"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("other", "outcome"), [("", "PASSED"), (" + (b.shape[1] > 2)", "FAILED")], ids=["alone", "two"]
)
def test_an_example_that_meets_a_known_finding_is_skipped_and_no_other(suite, other, outcome):
    case = suite.write("case.json", {"m": 9, "n": 2, "k": 2, "order": "row", "dtype": "f64"})
    (suite.folder / "test_mine.py").write_text(wrong := SUITE.replace("ctypes.string_at(8)", "a = a[::-1] + 1"))
    (finding,) = suite.json("shrink", case, "--target", "test_mine.py", status=1)["findings"]
    suite("known", finding["id"], status=0)
    second = wrong.replace('"il,lj->ij", a, b)', '"il,lj->ij", a, b)' + other)
    # The known bug covers most examples.
    second = second.replace("derandomize=True", 'derandomize=True, suppress_health_check=["filter_too_much"]')
    (suite.folder / "test_mine.py").write_text(second)
    assert run(suite, "-k", "crash")[0] == {"crash": outcome}
