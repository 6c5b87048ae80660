"""What compute-sanitizer prints, as a place in the code."""

from dataclasses import replace

import pytest

from gemmfuzz.findings.facts import Facts
from gemmfuzz.repro.sanitizer import parse
from gemmharness.user.spec import UserSpec
from repro.test_repro import FINDING
from shrink.test_shrink import one

PRINTED = """========= COMPUTE-SANITIZER
========= Invalid __global__ write of size 2 bytes
=========     at {}
=========     by thread (3,0,0) in block (0,0,0)
=========     Access to 0x7f0000000002 is out of bounds
=========     and is 4,294,967,294 bytes before the nearest allocation at 0x7f0100000000 of size {} bytes
=========
"""
CASE = one(n=4, k=2, ldc=715_827_883, dtype="f16")


@pytest.mark.parametrize(
    ("size", "landing"), [("5,726,623,064", "4 GiB before the start of C"), ("16", "out of bounds")]
)
def test_a_distance_counts_only_from_the_tensor_that_overflowed(size, landing):
    kernel = "std::enable_if<true, void>::type internal::gemvx::kernel<int, (bool)1>(T13)+0x1230"
    site = parse(PRINTED.format(kernel, size), replace(FINDING, case=CASE))
    assert (str(site), site.access) == ("gemvx::kernel+0x1230", f"a write of 2 bytes, {landing}")


def test_a_program_s_own_addresses_tell_it_where_a_workspace_is_nearer():
    own = f"allocation at 0x7f0200000000 of size {CASE.output.span}\n"
    site = parse(PRINTED.format("kernel+0x10", "33,554,432") + own, replace(FINDING, case=CASE))
    assert site.access == "a write of 2 bytes, 8 GiB before the start of C"


def test_of_two_long_tensors_neither_is_blamed_for_a_far_access():
    site = parse(PRINTED.format("kernel+0x10", "5,726,623,064"), replace(FINDING, case=replace(CASE, lda=1 << 30)))
    assert site.access == "a write of 2 bytes, out of bounds"


def test_a_user_s_line_is_quoted(tmp_path):
    (tmp_path / "k.py").write_text("import triton\n    tl.store(c + rows * stride)\n")
    finding = replace(FINDING, case=CASE, target=UserSpec("python", str(tmp_path / "k.py"), "f"), sources={"k.py": ""})
    site = parse(PRINTED.format("matmul_kernel+0x880 in k.py:2", 16), finding)
    facts = Facts.of(replace(finding, evidence=replace(finding.evidence, site=site)))
    assert (facts.where.partition(": ")[0], facts.line) == (
        "matmul_kernel+0x880, k.py:2",
        "tl.store(c + rows * stride)",
    )


@pytest.mark.parametrize(("kernel", "has_a_place"), [("gemv2T_kernel_val<int>", True), ("gemvx::kernel<int>", False)])
def test_a_place_counts_only_in_one_of_the_finding_s_kernels(kernel, has_a_place):
    evidence = replace(FINDING.evidence, kernels=("void gemv2T_kernel_val<int, 128>(T)", "splitKreduce_kernel"))
    site = parse(PRINTED.format(f"void {kernel}(T)+0x10", 16), replace(FINDING, case=CASE, evidence=evidence))
    assert (site is not None) == has_a_place


def test_a_device_that_it_does_not_support_gives_no_place():
    assert parse("========= Error: Device not supported.\n", FINDING) is None
