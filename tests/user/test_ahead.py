"""Kernels that compile side by side, while the calls that need them are put off."""

from types import SimpleNamespace

import pytest

from gemmharness.harness import Harness, Options, find_target
from gemmharness.model import Deferred
from gemmharness.operators.gemm import Case
from gemmharness.user.ahead import Ahead

triton = pytest.importorskip("triton")
tl = triton.language


@pytest.fixture
def ahead(monkeypatch, tmp_path):
    """With Triton's real compiler, for a Hopper GPU that is not there."""
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    absent = SimpleNamespace(
        get_current_device=lambda: 0, get_current_stream=lambda _: 0, get_current_target=lambda: target
    )
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(triton.runtime.driver, "_active", absent)
    monkeypatch.setattr(triton.compiler, "compile", triton.compiler.compile)
    monkeypatch.setattr(triton.JITFunction, "run", triton.JITFunction.run)
    return Ahead(triton)


@pytest.fixture
def prepare(ahead):
    @triton.jit
    def kernel(x, width: tl.constexpr):
        tl.store(x + tl.arange(0, width), 1.0)

    return lambda width: kernel.warmup(triton.MockTensor(tl.float32), width, grid=(1,))


def test_each_call_that_was_put_off_gets_its_own_kernel(ahead, prepare):
    for width in (16, 32):
        with ahead.allowed(), pytest.raises(Deferred):
            prepare(width)
    for width in (32, 16):
        assert f"tensor<{width}xf32>" in prepare(width).asm["ttir"]


def test_a_call_is_not_put_off_between_two_launches(ahead, prepare):
    prepare(16)
    with ahead.allowed():
        assert "tensor<32xf32>" in prepare(32).asm["ttir"]
        ahead.begin_call()
        with pytest.raises(Deferred):
            prepare(64)


def test_an_error_of_the_compiler_is_raised_by_the_call(ahead, prepare):
    with ahead.allowed(), pytest.raises(Deferred):
        prepare(17)
    with pytest.raises(triton.CompilationError, match="power of 2"):
        prepare(17)


PUTS_OFF = """
import ctypes, numpy, gemmfuzz
from gemmharness.model import Deferred

seen = set()

def view(address, *shape):
    return numpy.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_float)), shape)

@gemmfuzz.target(arrays="pointers", device="cuda", dtypes=["f32"])
def f(a, b, c, case):
    product = view(c, case.m, case.n)
    if case.m % 2 and case.m not in seen:
        seen.add(case.m)
        product[0, 0] = 99
        raise Deferred
    product[...] = view(a, case.m, case.k) @ view(b, case.k, case.n) + (case.m in (5, 6))
"""


def test_a_batch_judges_the_calls_that_were_put_off(emulated_gpu, tmp_path):
    (path := tmp_path / "mine.py").write_text(PUTS_OFF)
    with Harness(find_target(str(path)), Options(memory=1 << 31)) as harness:
        verdicts = harness.batch([harness.place(Case(m=m, n=3, k=2, order="row")) for m in range(2, 9)])()
    assert [each.kind for each in verdicts] == ["pass"] * 3 + ["wrong-result"] * 2 + ["pass"] * 2
