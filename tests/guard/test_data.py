import ctypes
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from gemmharness.backends import sources
from gemmharness.backends.cpu.blocks import holding
from gemmharness.backends.cpu.memory import numpy_type
from gemmharness.backends.cpu.values import values
from gemmharness.guard import data
from gemmharness.model import DTYPES
from gemmharness.operators.gemm import Case
from strategies import any_case

long_cases = any_case(st.integers(1, 3), st.integers(0, 300) | st.integers(0, 20_000))
NARROWEST_SUM = {"bf16": 256, "f16": 2048, "tf32": 2048, "e4m3": 2048, "e5m2": 2048}
NARROWEST_OUTPUT = {"e4m3": 16, "e5m2": 8, "i8": 127}


def parts(case, operand):
    return values(data.recipe(case), operand, *holding(operand, None)).astype(np.int64)


def matrices(case):
    """The real parts of the first members of A, B and C."""
    return [parts(case, operand)[0, 0] for operand in case.tensors[:3]]


@given(long_cases)
def test_no_partial_sum_can_leave_the_narrowest_type(case):
    a, b, c = (np.abs(parts(case, operand)).sum(0) for operand in case.tensors[:3])
    bias = np.abs(parts(case, case.tensor("bias"))[0]) if "bias" in case.epilogue else 0
    limit = min(NARROWEST_OUTPUT.get(case.out_dtype, 1 << 24), *(NARROWEST_SUM.get(x, 1 << 24) for x in case.types))
    assert (
        max(abs(case.alpha), 1) * (2 if data.recipe(case).doubled in (0, 1) else 1) * (a @ b)
        + abs(case.beta) * c
        + bias
    ).max() * (2 if data.recipe(case).doubled == 2 else 1) <= limit


@given(long_cases)
def test_the_last_term_counts_wherever_two_terms_fit(case):
    a, b, _ = matrices(case)
    assert (a[:, -1:] @ b[-1:]).all() or case.k == 0 or data.recipe(case).head == case.k


def test_thinning_keeps_other_terms_for_each_output_and_seed():
    case = Case(m=400, n=2, k=2000, dtype="bf16")
    kept = matrices(case)[0] != 0
    assert kept.any(axis=0).all()
    assert len({row.tobytes() for row in kept}) == case.m
    assert (kept != (matrices(replace(case, seed=2))[0] != 0)).any()


def test_data_depends_on_position_and_not_on_the_poison():
    case = Case(m=60, n=60, k=60)
    a, b, _ = matrices(case)
    assert set(a.flat) == {-3, -2, -1, 1, 2, 3}
    for other in (b, a.T, np.roll(a, 1, 0), np.roll(a, 1, 1)):
        assert (a == other).mean() < 0.22
    assert (a == matrices(replace(case, seed=1))[0]).all()


@pytest.mark.parametrize("name", [name for name, dtype in DTYPES.items() if dtype.kind == "float"])
def test_poisons_are_nan_and_out_of_range(name):
    dtype = numpy_type(DTYPES[name])
    blank = data.blank(Case(m=1, n=1, k=1, dtype=name), DTYPES[name]).to_bytes(dtype.itemsize, "little")
    raw = bytes([data.NAN_POISON]) * dtype.itemsize + blank + bytes([data.FINITE_POISON]) * dtype.itemsize
    with np.errstate(invalid="ignore"):
        nan, signalling, finite = np.frombuffer(raw, dtype).astype(np.float64)
    assert np.isnan([nan, signalling]).all()
    assert min(DTYPES[name].exact, 1 << 24) < finite < np.inf


def test_compiled_code_makes_the_same_data(tmp_path):
    wrapper = "int at(struct recipe *r, int x, long i, long j) { return value(*r, x, position(0, i, j), i, j); }"
    source = sources.ON_HOST + sources.source("data.h") + wrapper
    subprocess.run(
        ["cc", "-xc", "-shared", "-fPIC", "-o", tmp_path / "data.so", "-"], input=source, text=True, check=True
    )
    at = ctypes.CDLL(tmp_path / "data.so").at
    at.argtypes = [ctypes.c_void_p, ctypes.c_int, ctypes.c_int64, ctypes.c_int64]

    @settings(max_examples=40)
    @given(any_case(st.integers(1, 3), st.integers(0, 5000)))
    @example(Case(m=1, n=2, k=100_000))  # these are made in several blocks
    @example(Case(m=300, n=2, k=400, dtype="bf16", transa="T"))
    def compare(case):
        recipe = (ctypes.c_int64 * 6)(*data.recipe(case)[:6])
        for index, matrix in enumerate(matrices(case)):
            assert [at(recipe, index, *position) for position in np.ndindex(matrix.shape)] == matrix.ravel().tolist()

    compare()
