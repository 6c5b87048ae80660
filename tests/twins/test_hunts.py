"""Functions with declared tensors through the whole pipeline, on the host."""

import json
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest

import declared
import gemmfuzz
from conftest import ROOT
from gemmfuzz.store.corpus import Corpus
from gemmharness.operators import casefile

EXAMPLES = ROOT / "examples" / "torch_operators.py"
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="needs torch")

# Each fault, the sizes and strides of some case that meets it, and the start of its cause.
FAULTS = [
    ("STRIDE", "rmsnorm", {"x0": 2**27}, "Overflow: x.stride(0) × (rows − 1) reaches 2^31 elements, so"),
    ("STRIDE", "fp8_matmul", {"w0": 2**27}, "Overflow: w.stride(0) × (n − 1) reaches 2^31 elements, so"),
    ("STRIDE", "moe_matmul", {"a0": 2**27}, "Overflow: a.stride(0) × (m − 1) reaches 2^31 elements, so"),
    ("STRIDE", "paged_gather", {"cache1": 2**27}, "Overflow: cache.stride(1) × (slots − 1) reaches 2^31 elements, so"),
    ("STRIDE", "causal_conv1d", {"state1": 2**23}, "Overflow: state.stride(0) × (batch − 1) reaches 2^31 elements, so"),
    ("INDEX", "moe_matmul", {"w1": 2**23}, "Overflow: ids[i] × w.stride(0) reaches 2^31 elements, so"),
    ("INDEX", "paged_gather", {"cache0": 2**27}, "Overflow: table[i] × cache.stride(0) reaches 2^31 elements, so"),
    ("SCALE", "fp8_matmul", {"k": 300}, " wrong. It needs k ≥ 129, where (k + 127) // 128 becomes 2."),
    ("SCALE", "moe_matmul", {"k": 300}, " wrong. It needs k ≥ 129, where (k + 127) // 128 becomes 2."),
    ("TAIL", "rmsnorm", {}, "gets y wrong. It needs a tail such as cols = 9."),
    ("TAIL", "fp8_matmul", {}, "gets c wrong. It needs a tail such as k = 9."),
    ("TAIL", "moe_matmul", {}, "gets c wrong. It needs a tail such as k = 9."),
    ("TAIL", "paged_gather", {}, "never writes out[0, 8]. It needs a tail such as dim = 9."),
    ("TAIL", "causal_conv1d", {}, "gets state wrong. It needs a tail such as length = 9."),
]


def only_finding(cli):
    (finding,) = Corpus(cli.folder / "gemmfuzz-corpus").findings
    assert {form: bool(each.digest) for form, each in finding.reproducers.items()} == {
        "python": True,
        "standalone": True,
    }
    return finding


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "name", "fields", "cause"), FAULTS, ids=[f"{x[0]}-{x[1]}" for x in FAULTS])
def test_each_fault_gets_its_true_cause_and_a_reproducer(cli, fault, name, fields, cause):
    file = declared.build(cli.folder, fault)
    with declared.running(name, file) as run:
        case = run.case(**dict.fromkeys(run.harness.description.domains[0].operator.sizes, 21) | fields)
    cli(
        "shrink", cli.write("case.json", casefile.to_json(case)), "--target", f"{file}:{name}", "--timeout", 1, status=1
    )
    assert cause in only_finding(cli).cause


@pytest.mark.slow
def test_an_overflow_of_sizes_alone_is_found_by_the_checklist(cli):
    file = declared.build(cli.folder, "SIZE")
    cli("run", f"{file}:paged_gather", "--checklist", "only", "--max-findings", 1, status=1)
    (finding,) = Corpus(cli.folder / "gemmfuzz-corpus").findings
    assert finding.title == "Overflow: (blocks * slots) × dim ≥ 2^31 elements"
    assert finding.case.output.shape == (65_537, 32_768)


@pytest.mark.slow
def test_the_correct_starters_raise_no_alarm(cli):
    assert cli("run", declared.build(cli.folder), "--cases", 150, "--seed", 1, status=0).out.count("0 findings") == 5


@pytest.mark.slow
def test_a_fused_linear_is_green_and_with_a_32_bit_offset_goes_through_every_command(cli):
    cli("run", f"{declared.FUNCTIONS}:linear_gelu", "--cases", 60, "--seed", 1, status=0)
    target = f"{declared.FUNCTIONS}:linear_gelu_in_32_bits"
    cli("run", target, "--checklist", "only", "--max-findings", 1, status=1)
    finding = only_finding(cli)
    assert finding.title == "Overflow: x.stride(0) × m ≥ 2^31 elements"
    assert (finding.case.sizes, finding.case.tensor("x").own_strides) == (
        {"m": 2, "k": 1, "n": 1, "batch": 1},
        (2**31, 1),
    )

    report = cli("repro", finding.id, "--as", "markdown", status=0).out
    (empty := cli.folder / "empty").mkdir()
    (empty / "standalone.py").write_text(re.search(r"```python\n(.*?)```", report, re.DOTALL)[1])
    assert subprocess.run([sys.executable, "standalone.py"], cwd=empty, capture_output=True).returncode == 1
    cli("report", status=0)
    assert "x.stride(0) × m" in next(cli.folder.rglob("*.html")).read_text()
    assert "declared tensors" in cli("repro", finding.id, "--as", "gtest-yaml", status=2).err

    path = cli.folder / "gemmfuzz-corpus" / "findings" / finding.id
    with pytest.raises(AssertionError, match=r"x.stride\(0\)=2,147,483,648"):
        gemmfuzz.check(target, path, corpus=empty)
    gemmfuzz.check(f"{declared.FUNCTIONS}:linear_gelu", finding.case, corpus=empty)
    cli("known", finding.id, status=0)
    assert "known" in cli("run", target, "--cases", 60, "--seed", 1, status=0).out
    assert "does not declare" in cli("replay", path, "--target", f"{declared.FUNCTIONS}:doubled", status=3).out


def test_a_reproducer_checks_a_returned_shape_whatever_the_tensors_are_called(cli):
    cli("run", f"{declared.FUNCTIONS}:short_of_nine", "--max-findings", 1, "--seed", 1, status=1)
    assert only_finding(cli).case.sizes["len"] == 9


@pytest.mark.slow
def test_a_slight_difference_points_to_the_tolerance_which_then_allows_it(cli):
    cli("run", f"{declared.FUNCTIONS}:slightly_out", "--max-findings", 1, "--seed", 1, status=1)
    (finding,) = Corpus(cli.folder / "gemmfuzz-corpus").findings
    assert "it may be rounding; see tolerance=" in finding.cause
    gemmfuzz.check(f"{declared.FUNCTIONS}:slightly_out_and_says_so", {"sizes": {"rows": 3, "cols": 5}})
    with pytest.raises(AssertionError, match="as the reference has it"):
        gemmfuzz.check(f"{declared.FUNCTIONS}:slightly_out", {"sizes": {"rows": 3, "cols": 5}})


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "name"), [("TAIL", "rmsnorm"), ("SCALE", "moe_matmul")])
def test_the_checklist_alone_meets_a_tail_and_a_second_block_of_scales(tmp_path, fault, name):
    with pytest.raises(AssertionError, match="Wrong result that depends on"):
        gemmfuzz.check(f"{declared.build(tmp_path, fault)}:{name}")


def test_a_function_that_differs_from_itself_is_status_3_and_no_finding(cli):
    assert "cannot be judged" in cli("run", f"{declared.FUNCTIONS}:dropout", status=3).err
    assert not list(cli.folder.rglob("finding.json"))


@pytest.mark.slow
def test_diff_tells_another_order_of_summation_by_its_bits(cli):
    old, same, new = (f"{declared.build(cli.folder / x, x.upper())}:causal_conv1d" for x in ("none", "None", "order"))
    arguments = ("--cases", 30, "--seed", 1, "--exact")
    assert cli.json("diff", old, same, *arguments, status=0)["bits"]["compared"] > 10
    bits = cli.json("diff", old, new, *arguments, status=1)["bits"]
    assert len(bits["changed"]) > bits["compared"] / 2
    assert all(each["ulps"] and 0 <= each["new_error"] < 1e-5 for each in bits["changed"])


def test_at_least_30_of_torchs_operators_are_declared_in_five_lines_each():
    declarations = re.findall(r"^@gemmfuzz.target.*?(?=\n\n|\n\Z)", EXAMPLES.read_text(), re.DOTALL | re.MULTILINE)
    assert len(declarations) >= 30
    assert max(each.count("\n") + 1 for each in declarations) <= 5


@needs_torch
@pytest.mark.slow
def test_an_example_finds_that_cummax_holds_a_stride_in_an_int(cli):
    shutil.copy(EXAMPLES, cli.folder)
    case = {"sizes": {"rows": 3, "cols": 4}, "column_major": ["x"], "strides": {"x": [1, 2**31 + 5]}}
    case |= {"inputs": {"x": "f16[rows, cols]"}, "outputs": {"y": "f16[rows, cols]", "where": "i64[rows, cols]"}}
    (cli.folder / "case.json").write_text(json.dumps({"routine": "declared"} | case))
    cli("shrink", "case.json", "--target", "torch_operators.py:cummax", "--timeout", 1, status=1)
    assert only_finding(cli).title == "Overflow: x.stride(1) ≥ 2^31 elements"
