"""What each guard and the oracle see, on the host, on the emulated GPU and on a real one."""

import math
from dataclasses import replace

import pytest

import kernels
from gemmharness.harness import Harness, Options
from gemmharness.model import GIB, Budget, Location, Placement, Stopped
from gemmharness.operators.gemm import Case

SMALL = Case(m=8, n=4, k=6, lda=11, ldb=9, ldc=10)
DENSE = Placement("dense")


def flush(name, side):
    return Placement("fence", ((name, side),))


@pytest.fixture
def harness_for(device, tmp_path):
    """A worker with no spare, so that a GPU is not kept busy starting them."""

    def start(name, budget=None, **options):
        options.setdefault("memory", 2 * GIB if device == "cuda" else GIB)
        return Harness(kernels.build(name, tmp_path, device), Options(**options), budget)

    return start


def both_guards(harness, case):
    return [replace(case, placement=each) for each in (harness.admission.plainest, DENSE)]


def test_legal_behaviour_passes_under_every_placement(harness_for):
    shapes = [
        SMALL,
        Case(m=200, n=70, k=33, transa="T", lda=1 << 26, beta=-2, alpha=3, offset_a=3, offset_c=1, seed=1),
        Case(m=5, n=3, k=40, order="row", transb="T", ldc=(1 << 31) - 1, dtype="f64", beta=1),
        Case(m=3, n=2, k=5000, alpha=-7),
        Case(m=2, n=2, k=50, lda=1 << 29),  # its columns meet in the smallest ring
    ]
    with harness_for("reads_padding") as harness:
        placements = [harness.admission.plainest]
        placements += [Placement("fence", tuple((name, side) for name in "abc")) for side in ("start", "end")]
        cases = [replace(case, placement=placement) for case in shapes for placement in placements]
        cases.append(replace(SMALL, placement=DENSE))
        assert [harness.run(case).kind for case in cases] == ["pass"] * len(cases)


def test_empty_shapes_pass(harness_for):
    with harness_for("correct") as harness:
        cases = [
            Case(m=0, n=0, k=0),
            Case(m=3, n=2, k=0, beta=2, lda=1 << 20),
            Case(m=0, n=2, k=3),
            Case(m=3, n=2, k=0),
        ]
        assert [harness.run(case).kind for case in cases] == ["pass"] * 4


def test_a_wrong_result_is_described(harness_for):
    with harness_for("wrong_value") as harness:
        for case in both_guards(harness, SMALL):
            verdict = harness.run(case)
            wrong = verdict.observation.wrong
            assert verdict.kind == "wrong-result"
            assert (wrong.count, wrong.total, wrong.first, wrong.unwritten, wrong.wild) == (3, 32, (3, 1), 0, 0)
            assert wrong.actual == wrong.expected + 1
            assert wrong.row_bands == (0, 0, 0, 3, 0, 0, 0, 0)
            assert wrong.column_bands == (0, 0, 1, 0, 1, 0, 1, 0)
            assert 0 < wrong.norm_error < 0.1


@pytest.mark.parametrize("seed", [0, 1])
def test_never_written_is_told_from_written_wrong(harness_for, seed):
    with harness_for("unwritten") as harness:
        wrong = harness.run(replace(SMALL, seed=seed)).observation.wrong
        assert (wrong.count, wrong.unwritten, wrong.wild, wrong.first) == (4, 4, 0, (7, 0))
        assert math.isnan(wrong.actual) == (seed == 0)


@pytest.mark.parametrize("name", ["reads_old_c", "padding_times_zero"])
def test_nan_poison_shows_what_finite_poison_hides(harness_for, name):
    with harness_for(name) as harness:
        assert harness.run(replace(SMALL, seed=0)).observation.wrong.wild == 32
        assert harness.run(replace(SMALL, seed=1)).passed


def test_a_stray_addition_is_not_absorbed_by_every_poison(harness_for):
    with harness_for("adds_to_padding") as harness:
        for dtype in ("f32", "f64"):
            cases = [harness.place(Case(m=8, n=4, k=5, ldc=9, dtype=dtype, seed=seed)) for seed in range(4)]
            assert harness.run(cases[3]).kind == harness.batch(cases)()[3].kind == "stray-write"


def test_a_write_to_padding_is_seen_and_leaves_no_trace(harness_for):
    with harness_for("writes_padding") as harness:
        for case in both_guards(harness, SMALL):
            verdict = harness.run(case)
            (stray,) = verdict.observation.strays
            assert (verdict.kind, stray.count, stray.first) == ("stray-write", 16, Location("c", "inside", 32))
            assert harness.run(replace(case, ldc=8)).passed


def test_a_write_gigabytes_away_is_seen(harness_for, device):
    with harness_for("far_write") as harness:
        verdict = harness.run(SMALL)
    if device == "cuda":
        assert (verdict.kind, verdict.observation.strays[0].count, verdict.fatal) == ("stray-write", 4, False)
    else:
        assert (verdict.kind, verdict.observation.fault.at) == ("fault", Location("c", "before", 8 * GIB))


def test_a_changed_input_is_seen(harness_for):
    with harness_for("changes_b") as harness:
        verdict = harness.run(Case(m=1, n=1, k=6))
    (changed,) = verdict.observation.changed
    assert (verdict.kind, changed.operand, changed.first, changed.actual) == ("input-changed", "b", (0, 0), 7)


@pytest.mark.parametrize(("name", "edge"), [("reads_past_b", ("b", "end")), ("reads_before_a", ("a", "start"))])
def test_only_a_fence_sees_a_read_whose_value_is_unused(harness_for, name, edge):
    with harness_for(name) as harness:
        assert all(harness.run(case).passed for case in both_guards(harness, SMALL))
        assert harness.run(replace(SMALL, placement=flush(*edge))).kind == "fault"


def test_work_goes_on_after_a_fault_until_the_gpu_has_had_its_share(harness_for, device):
    with harness_for("wild_read", Budget(max_faults=2)) as harness:
        faulty = Case(m=5, n=1, k=1)
        assert [harness.run(case).kind for case in (faulty, SMALL, faulty)] == ["fault", "pass", "fault"]
        if device == "cuda":
            with pytest.raises(Stopped, match="max-faults"):
                harness.run(SMALL)
        else:
            assert harness.run(SMALL).passed


def test_a_hang_is_a_verdict(harness_for):
    with harness_for("hangs", timeout=0.5) as harness:
        assert harness.run(Case(m=5, n=1, k=1)).kind == "hang"
        assert harness.run(Case(m=4, n=1, k=1), patience=20).passed


def test_thinned_data_still_shows_a_lost_remainder(harness_for):
    with harness_for("loses_remainder") as harness:
        case = Case(m=4, n=4, k=100_001)
        assert harness.run(replace(case, k=100_000)).passed
        assert harness.run(case).observation.wrong.count == 16


def test_rings_are_given_up_to_make_room(harness_for, device):
    """Each case needs a large ring for another operand, and the budget holds only one."""
    far = 1 << 29
    cases = [Case(m=2, n=2, k=50, lda=far), Case(m=2, n=50, k=2, ldb=far), Case(m=2, n=50, k=2, ldc=far)]
    with harness_for("correct", memory=3 * GIB // 2) as harness:
        assert [harness.run(case).kind for case in (*cases, cases[0])] == ["pass"] * 4
        assert harness.run(replace(cases[0], placement=DENSE)).kind == "skipped"
