"""The host's quick ways, the compiled screen and tracked padding, see all that NumPy and read-only padding see."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from random import Random

import numpy as np
import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

import kernels
from gemmfuzz.generate import draw_case
from gemmfuzz.generate.choices import RandomChoices
from gemmfuzz.selftest.kernels import KERNELS
from gemmharness.backends.cpu import build, dirty, fastcheck, memory
from gemmharness.backends.cpu.backend import HostBackend
from gemmharness.backends.cpu.blocks import holding
from gemmharness.backends.cpu.memory import PAGE
from gemmharness.backends.cpu.oracle import parts
from gemmharness.backends.cpu.reference import Reference
from gemmharness.guard import data
from gemmharness.harness import Harness
from gemmharness.model import DTYPES, MIB, Location, Observation, Placement, Skipped
from gemmharness.operators.gemm import Case
from gemmharness.targets import Spec, planted_build
from gemmharness.targets.planted import DOMAIN
from strategies import any_case

FENCE = Placement("fence")
FAR = Case(m=3, n=9, k=2, ldc=1 << 28, placement=FENCE)
ANSWER = "int answer(void) { return 42; }"

needs_a_watch = pytest.mark.skipif(not dirty.works(), reason="needs PAGEMAP_SCAN, from Linux 6.7")


def drawn(seed):
    """With views, overlaps and broadcasts, which `any_case` lacks."""
    return draw_case(RandomChoices(seed), [DOMAIN])


cases = any_case() | any_case(st.integers(1, 3), st.integers(0, 9000)) | st.integers(0, 1 << 32).map(drawn)


@pytest.fixture(scope="module")
def backend():
    with np.errstate():
        yield HostBackend()


def small(case):
    assume(sum(x.elements for x in case.tensors) < MIB and case.output.elements * case.k < 16 * MIB)
    assume(all(x.runs(2 * PAGE).number < 500 and x.span < 1 << 42 for x in case.tensors))
    assume(sum(x.runs(3 * PAGE).number * x.runs(3 * PAGE).width for x in case.tensors) < 16 * MIB)
    try:
        data.recipe(case)
    except Skipped:
        assume(False)
    return case.placed(FENCE)


def views(case, trial):
    return {x.name: memory.view(*parts(x, base)) for x, base in zip(case.tensors, trial.bases, strict=True)}


def answer(case, held):
    """Writes what NumPy expects."""
    reference, everything = (
        Reference(case, {x.name: holding(x, None) for x in case.tensors}),
        tuple(slice(0, size) for size in (case.batch, case.m, case.n)),
    )
    if case.output.elements:
        held[case.output.name][...] = reference.output(everything)
        if "aux" in held:
            held["aux"][...] = reference.mask(everything, held["aux"])


def observed(backend, case, damage, compiled):
    """What the operands held at first, whether the screen was content, and what was seen."""
    with pytest.MonkeyPatch.context() as patch:
        findings, check = [], fastcheck.FastTrial.check
        patch.setattr(fastcheck.FastTrial, "check", lambda self: findings.append(check(self)) or findings[-1])
        if not compiled:
            patch.setattr(fastcheck, "compiled", lambda: None)
        with backend.prepare(case, 0) as trial:
            held = views(case, trial)
            before = {name: view.tobytes() for name, view in held.items()}
            answer(case, held)
            damage(case, trial)
            seen = trial.observe()
    assert findings == [] if not compiled else (findings == [fastcheck.NOTHING]) == (seen == Observation())
    return before, repr(seen)  # a NaN equals nothing


@given(cases)
@example(Case(m=2500, n=3, k=5, beta=2, epilogue="relu_aux_bias"))  # each of these has an axis of several lines
@example(Case(m=2, n=2500, k=5, transb="T", epilogue="relu_aux_bias"))
@example(Case(m=2, n=3, k=2, batch=2500, beta=-1, dtype="c64", transa="C"))
@example(Case(m=2, n=3, k=7, batch=2500, stride_b=0, epilogue="bias"))
@example(Case(m=1100, n=2, k=600, dtype="bf16"))
@example(Case(m=2, n=1100, k=600, batch=2, dtype="bf16"))
def test_the_screen_fills_as_numpy_does_and_passes_its_result(backend, case):
    case = small(case)
    by_numpy, by_screen = (observed(backend, case, lambda *_: None, compiled) for compiled in (False, True))
    assert by_screen == by_numpy
    assert by_screen[1] == repr(Observation())


@pytest.mark.parametrize("name", DTYPES)
def test_in_every_type(backend, name):
    case = Case(m=37, n=5, k=300, dtype=name, beta=1, placement=FENCE)
    assert observed(backend, case, lambda *_: None, True) == observed(backend, case, lambda *_: None, False)


@given(cases, st.integers(0, 1 << 32))
def test_both_see_the_same_of_any_flipped_bit(backend, case, seed):
    case = small(case)
    assume(any(x.elements for x in case.tensors))

    def flip(case, trial):
        choose = Random(seed)
        x, base = choose.choice([each for each in zip(case.tensors, trial.bases, strict=True) if each[0].elements])
        index = [choose.choice([0, size - 1, choose.randrange(size)]) for size in (x.batch, *x.shape)]
        element = base + x.origin + int(np.dot(index, x.strides)) * x.dtype.size
        byte = choose.choice([choose.randrange(x.dtype.size), choose.randrange(-200, 200)])
        ctypes.c_uint8.from_address(element + byte).value ^= 1 << choose.randrange(8)

    assert observed(backend, case, flip, True) == observed(backend, case, flip, False)


@pytest.mark.parametrize("name", [name for name, row in KERNELS.items() if row.shrinks_to and name != "hang"])
def test_a_planted_fault_gets_one_verdict_whichever_way_it_is_checked(tmp_path, monkeypatch, name):
    spec, case = planted_build.build(KERNELS[name].function, "cpu", tmp_path), KERNELS[name].shrinks_to
    sides = [Placement("fence", tuple((x, side) for x in "abc")) for side in ("end", "line")]
    tries = [replace(case, seed=seed, placement=each, repeats=8) for seed in (0, 1, 2) for each in sides]
    tries = tries[:1] if case.batch > 2 else tries
    with Harness(spec) as harness:
        quick = [harness.batch([harness.place(each)])()[0] for each in tries]
    monkeypatch.setenv("CC", "false")
    with Harness(spec) as harness:
        plain = [harness.run(each) for each in tries]
    assert repr(quick) == repr(plain)
    assert any(verdict.failed for verdict in plain)


@needs_a_watch
@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("byte", [0, 7])
def test_a_write_to_watched_padding_is_seen_and_a_read_is_not(backend, monkeypatch, compiled, byte):
    if not compiled:
        monkeypatch.setattr(fastcheck, "compiled", lambda: None)
    case, column = replace(FAR, n=700, k=0), 4 * FAR.ldc  # more columns than one scan lists
    for offset in (column + PAGE, 2 * column - 2 * PAGE, 5 * column + column // 2, 699 * column - 2 * PAGE):
        for writes in (False, True):
            with backend.prepare_tracked(case, 0) as trial:
                answer(case, views(case, trial))
                assert ctypes.string_at(trial.bases[2] + offset, 1) == b"\0"
                if writes:
                    ctypes.memset(trial.bases[2] + offset, byte, 1)
                strays = trial.observe().strays
            assert [(each.count, each.first) for each in strays] == [(1, Location("c", "inside", offset))] * writes


@pytest.mark.parametrize(
    ("deed", "kind"),
    [
        ("touch(g.c + g.ldc * 18);", "pass"),
        ("g.c[g.ldc * 18] = 0;", "fault"),
        ("g.c[g.ldc * 35] = 0;", "fault"),  # after the last column
        ("touch(g.c + g.ldc * 36 + 8192);", "fault"),
        ("touch(g.c - 8192);", "fault"),
        ("for (i64 at = 0; at < g.ldc * 36; at += 4096) g.c[at] = 0;", "fault"),
    ],
)
def test_far_padding_gets_the_same_verdict_in_a_batch(tmp_path, deed, kind):
    with Harness(kernels.build("far", tmp_path, body=f"right(g, i, j); if (last) {{ {deed} }}")) as harness:
        (verdict,) = harness.batch([FAR])()
        assert (verdict.kind, verdict) == (kind, harness.run(FAR))


@needs_a_watch
def test_a_write_to_watched_padding_that_never_recurs_is_not_lost(tmp_path):
    body = "static int calls; right(g, i, j); if (last && !calls++) g.c[g.ldc * 18] = 1;"
    with Harness(kernels.build("once", tmp_path, body=body)) as harness:
        assert [verdict.kind for verdict in harness.batch([FAR, FAR])()] == ["stray-write", "pass"]


@pytest.fixture
def caches(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path / "home" / "gemmfuzz", tmp_path / f"gemmfuzz-cache-{os.getuid()}"


def test_builds_at_one_time_leave_one_file_which_later_ones_use(caches, monkeypatch):
    with ThreadPoolExecutor(4) as pool:
        assert [each.answer() for each in pool.map(build.library, [ANSWER] * 4)] == [42] * 4
    assert len(list(caches[0].iterdir())) == 1
    monkeypatch.setenv("PATH", "")
    assert build.library(ANSWER).answer() == 42
    assert build.library(ANSWER.replace("42", "43")) is None


def test_a_home_that_cannot_be_written_is_passed_over(caches):
    caches[0].parent.touch()
    assert build.library(ANSWER).answer() == 42
    assert len(list(caches[1].iterdir())) == 1


def test_no_code_is_loaded_from_where_others_can_write(caches):
    assert build.library(ANSWER)
    caches[1].mkdir()
    for folder in caches:
        folder.chmod(0o777)
    assert build.library(ANSWER) is None


def test_the_demo_needs_no_compiler(caches, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with Harness(Spec("demo")) as harness:
        verdicts = harness.batch([FAR, replace(FAR, lda=1 << 29)])()
    assert [(verdict.passed, verdict.failed) for verdict in verdicts] == [(True, False), (False, True)]
    assert not list(caches[0].iterdir())
