"""The host's guards and oracle, seen from inside a worker: nothing kept between cases may weaken them."""

import ctypes
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmharness.backends.cpu.backend import HostBackend
from gemmharness.backends.cpu.blocks import holding
from gemmharness.backends.cpu.memory import PAGE
from gemmharness.backends.cpu.reference import Reference
from gemmharness.model import GUARD_REGION, KIB, LINE, MIB, Placement, locate
from gemmharness.operators.gemm import Case

FENCE = Placement("fence")
TINY = Case(m=3, n=2, k=2, placement=FENCE)
WIDE = Case(m=300, n=300, k=300, ldd=300, placement=FENCE)


@pytest.fixture
def backend():
    with np.errstate():
        yield HostBackend()


def mappings():
    for line in Path("/proc/self/maps").read_text().splitlines():
        extent, access, *_ = line.split()
        yield *(int(end, 16) for end in extent.split("-")), access[:2]


def reachable(base, span=0):
    """What can be read or written as far as the guard regions go, relative to the base."""
    near = (each for each in mappings() if each[1] > base - GUARD_REGION and each[0] < base + span + GUARD_REGION)
    return [(start - base, end - base, access) for start, end, access in near if access != "--"]


def guards(backend, case):
    with backend.prepare(case, 0) as trial:
        return [(base % LINE, reachable(base, x.span)) for x, base in zip(case.tensors, trial.bases, strict=True)]


@pytest.mark.parametrize("side", ["start", "end", "line"])
def test_the_guards_do_not_depend_on_the_last_case(backend, side):
    case = replace(TINY, ldb=1 << 28, placement=Placement("fence", (("a", side), ("c", side))))
    alone = guards(backend, case)
    guards(backend, WIDE)
    assert guards(backend, case) == alone


def test_only_the_pages_under_far_apart_columns_are_writable(backend):
    _, (_, b), _ = guards(backend, replace(TINY, ldb=MIB // 4))
    assert b == [
        (-PAGE, PAGE, "rw"),
        (PAGE, MIB - PAGE, "r-"),
        (MIB - PAGE, MIB + PAGE, "rw"),
        (MIB + PAGE, 2 * MIB + PAGE, "r-"),
    ]


def test_an_operand_that_the_next_case_lacks_becomes_a_hole(backend):
    with backend.prepare(WIDE, 0) as trial:
        d = trial.bases[3]
    with backend.prepare(TINY, 0):
        assert reachable(d) == []


@pytest.mark.parametrize("lda", [5, 1000, 5000, 1 << 28])
def test_a_write_to_any_writable_page_is_seen_and_then_forgotten(backend, lda):
    case, choose = Case(m=3, n=0, k=40, lda=lda, placement=FENCE), Random(0)
    a = case.tensor("a")
    (_, writable), *_ = guards(backend, case)
    pages = [page for start, end, access in writable if access == "rw" for page in range(start, end, PAGE)]
    for offset in [page + within for page in pages for within in (0, choose.randrange(PAGE), PAGE - 1)]:
        with backend.prepare(case, 0) as trial:
            ctypes.c_uint8.from_address(trial.bases[0] + offset).value ^= 0x80
            seen = trial.observe()
        if 0 <= offset < a.span and offset % (4 * lda) < 4 * case.m:
            assert ([each.count for each in seen.changed], seen.strays) == ([1], ())
        else:
            assert (seen.changed, [(each.count, each.first) for each in seen.strays]) == ((), [(1, locate(a, offset))])


def test_mappings_and_page_tables_do_not_pile_up(backend):
    def held():
        status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
        return np.array([len(list(mappings())), int(status.get("VmPTE", "0").split()[0]) * KIB])

    guards(backend, WIDE)
    before, choose = held(), Random(0)
    for _ in range(500):
        with backend.prepare(
            Case(m=9, n=choose.randrange(99), k=9, lda=choose.randrange(9, 1 << 31), placement=FENCE), 0
        ):
            pass
    assert (held() - before < (20, MIB // 4)).all()


@given(st.permutations([2, 7, 300]), st.sampled_from(["f32", "c64"]), *[st.sampled_from("NTC")] * 2, st.integers(1, 3))
def test_the_reference_is_the_product_whichever_size_is_longest(sizes, dtype, transa, transb, batch):
    m, n, k = sizes
    case = Case(m=m, n=n, k=k, dtype=dtype, transa=transa, transb=transb, batch=batch, alpha=-3, beta=32)
    reference = Reference(case, {x.name: holding(x, None) for x in case.tensors})

    def numbers(parts, conjugate=False):
        return parts[0] + (-1j if conjugate else 1j) * parts[1:].sum(0)

    a, b, c = (numbers(reference.pieces[x.slot][0].numbers, x.conjugate) for x in case.tensors)
    (block,) = holding(case.output, None)
    assert (numbers(reference.output(block)) == -3 * a @ b + 32 * c).all()
