"""Long tensors that have memory only near their ends and the edges."""

import itertools
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kernels
from gemmharness.backends.cpu.available import available
from gemmharness.backends.cpu.blocks import holding
from gemmharness.guard.gpu import GpuAdmission
from gemmharness.guard.host import MAX_HOST_SPAN, HostAdmission
from gemmharness.guard.windows import elements_within, windows
from gemmharness.harness import Harness, Options, find_target
from gemmharness.model import GIB, MIB, TIB, BadInput, Placement, Skipped
from gemmharness.operators import casefile
from gemmharness.operators.gemm import Case

HUGE_C = Case(m=1 << 15, n=(1 << 16) + 1, k=1)
LONG = {"a": {"m": 2048, "n": 1, "k": 2100}, "c": {"m": 2048, "n": 2100, "k": 1}}  # 33 MiB of f64

# alpha picks the fault.
FAULTS = """
    if (g.alpha != 2 || !is_last(g, o)) correct(g, o);
    if (!is_last(g, o)) return;
    if (g.alpha == 3) store(F64, address(g.d, 0, g.m, g.n - 1), 0);
    if (g.alpha == 4) store(F64, address(g.a, 0, o.i, g.k - 1), 9);
    if (g.alpha == 5) store(F64, address(g.a, 0, 0, g.k / 2), 9);
    if (g.alpha == 6) store(F64, g.d.at, 9999);"""


def in_windows(harness, **fields):
    case = harness.admission.windowed(Case(**fields))
    assert case.placement.windows
    return case


@pytest.mark.parametrize("long", LONG)
def test_a_fault_at_either_end_of_a_long_tensor_is_seen(device, tmp_path, long):
    with Harness(kernels.build_wide(FAULTS, tmp_path, device), Options(memory=2 * GIB)) as harness:
        fields = LONG[long] | {"dtype": "f64", "placement": harness.admission.plainest}
        runs = {x: harness.run(in_windows(harness, alpha=x, **fields)) for x in (1, 2, 3, 4, 6)}
        kinds = {alpha: verdict.kind for alpha, verdict in runs.items()}
        assert kinds == {1: "pass", 2: "wrong-result", 3: "stray-write", 4: "input-changed", 6: "wrong-result"}
        wrong, (stray,) = runs[2].observation.wrong, runs[3].observation.strays
        assert (wrong.first, wrong.unwritten) == ((2047, LONG[long]["n"] - 1), 1)
        assert (wrong.total < 2048 * 2100, stray.first.region, stray.first.distance < 8) == (True, "past", True)
        if long == "a":
            assert harness.run(in_windows(harness, alpha=5, **fields)).kind == "fault"


@pytest.mark.parametrize(
    "fields",
    [
        {"m": 2100, "n": 2, "k": 4100, "dtype": "f32", "transa": "T", "lda": 4111, "beta": 2, "offset_a": 3},
        {"m": 1, "n": 2100, "k": 8100, "dtype": "bf16", "seed": 7},  # which is thinned
        {"m": 1100, "n": 2000, "k": 2, "dtype": "c128", "transb": "C", "beta": -1, "ldd": 1103, "order": "col"},
        {"m": 50, "n": 40, "k": 1, "batch": 4300, "beta": 1, "epilogue": "relu_aux_bias", "seed": 7 << 10 | 2 << 13},
    ],
)
def test_a_correct_kernel_passes_in_windows(device, tmp_path, fields):
    with Harness(kernels.build_wide("correct(g, o);", tmp_path, device), Options(memory=2 * GIB)) as harness:
        assert harness.run(in_windows(harness, **fields)).kind == "pass"


def test_8_gib_of_output_are_checked_in_a_few_megabytes():
    with Harness(find_target("openblas"), Options(memory=256 * MIB)) as harness:
        assert harness.run(HUGE_C).kind == "skipped"  # a user's case is checked in full, or not at all
        assert harness.run(harness.admission.spared(HUGE_C)).passed  # a worker that grew past --memory would be stopped


@given(st.lists(st.integers(1, 4), min_size=3, max_size=3), st.integers(0, 2), st.integers(0, 2), st.data())
def test_the_blocks_of_a_window_hold_just_its_elements(sizes, padding, gap, data):
    (m, k, batch), lead = sizes, 8
    x = Case(m=m, n=1, k=k, batch=batch, lda=m + padding, stride_a=(m + padding) * k + gap).tensor("a")
    start, stop = sorted(4 * data.draw(st.integers(0, x.span // 4 + 4)) for _ in range(2))
    blocks = holding(x, elements_within(x, lead, [range(start, stop)]))
    held = [at for block in blocks for at in itertools.product(*(range(each.start, each.stop) for each in block))]
    every = itertools.product(range(batch), range(m), range(k))
    assert sorted(held) == [(z, i, j) for z, i, j in every if start <= lead + 4 * (z * x.stride + j * x.ld + i) < stop]


def test_there_is_a_window_on_both_sides_of_each_edge():
    x = Case(m=1 << 15, n=(1 << 17) + 300, k=1).tensor("c")
    found = windows(x, 4096, x.span + 8192, 4096)
    for offset in (0, 1 << 31, 1 << 32, 1 << 33, 1 << 34, x.span):
        assert all(any(4096 + offset + side in each for each in found) for side in (-4, 0))
    assert sum(map(len, found)) < 12 * MIB


def test_a_gpu_uses_real_memory_where_it_fits_and_the_least_that_does_is_known():
    for admission, page, span in ((HostAdmission, 4096, MAX_HOST_SPAN), (GpuAdmission, 2 * MIB, TIB)):
        roomy, small = (admission("auto", memory * GIB, page, span) for memory in (64, 2))
        placements = [each.admit(each.spared(HUGE_C)).placement for each in (roomy, small)]
        assert [each.windows for each in placements] == [admission is HostAdmission, True]
        assert not small.admit(Case(m=1, n=1, k=1, placement=placements[1])).placement.windows
        for needy in (replace(small, makes="output"), replace(small, guard="dense")):
            least = needy.least_memory(case := needy.spared(HUGE_C))
            replace(needy, memory=least).admit(case)
            with pytest.raises(Skipped):
                replace(needy, memory=least - GIB).admit(case)


def test_a_case_file_keeps_its_windows():
    case = HUGE_C.placed(Placement("fence", (("a", "end"),), windows=True))
    assert casefile.from_line(casefile.to_line(case)) == case
    for placement in ({"guard": "dense", "windows": True}, {"guard": "fence", "windows": "yes"}):
        with pytest.raises(BadInput, match="windows"):
            casefile.from_json({"m": 1, "n": 1, "k": 1, "placement": placement})


@pytest.mark.parametrize(
    ("cgroup", "files", "expected"),
    [
        ("0::/a/b", {"a/b/memory.max": "max"}, 8 * GIB),
        ("0::/a/b", {"a/memory.max": 3 * GIB, "a/memory.stat": f"file 9\nanon {GIB}"}, 2 * GIB),
        ("4:memory:/docker/x", {"memory/memory.limit_in_bytes": GIB, "memory/memory.stat": "total_rss 0"}, GIB),
    ],
)
def test_a_containers_limit_bounds_what_is_available(tmp_path, cgroup, files, expected):
    texts = {"proc/meminfo": f"MemFree: 1 kB\nMemAvailable:  {8 << 20} kB", "proc/self/cgroup": cgroup}
    for name, text in (texts | {f"sys/fs/cgroup/{name}": text for name, text in files.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert available(tmp_path) == expected
