"""What the checklist finds, and the status that follows from it."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

import gemmfuzz
from conftest import ROOT
from gemmfuzz.selftest import contiguous
from gemmharness.model import Budget, CannotTest

DATA = ROOT / "tests" / "data" / "user"
SIZED = DATA / "sized.py"
ONLY = ("--checklist", "only")


def states(result, **wanted):
    return {x["row"]: x["state"] for x in result["checklist"] if wanted.items() <= x.items()}


def test_a_returned_output_that_does_not_fit_is_status_3_with_the_memory_that_it_needs(cli):
    done = cli("run", f"{SIZED}:returns", *ONLY, "--memory", "1GiB", "--junit", "r.xml", status=3)
    (line,) = (each for each in done.out.splitlines() if "missing" in each)
    assert re.search(r"C along m past 2\^31 elements by size: not run .*; --memory 9GiB would reach it", line)
    errors = [
        x.get("name") for x in ElementTree.parse(cli.folder / "r.xml").iter("testcase") if x.find("error") is not None
    ]
    assert errors == [f"checklist: C along m past {edge} by size" for edge in ("2^32 bytes", "2^31 elements")] + ["run"]
    cli("report", status=0)
    assert "--memory 9GiB would reach it" in (cli.folder / "gemmfuzz-report.html").read_text()
    with pytest.raises(CannotTest, match="--memory 9GiB would reach it"):
        gemmfuzz.check(f"{SIZED}:returns", memory="1GiB")
    assert (
        cli.json("run", f"{SIZED}:returns", "--checklist", "skip", "--cases", 300, "--seed", 1, status=0)["checklist"]
        == []
    )


def test_limits_that_allow_only_the_lowest_edge_make_that_one_required(cli):
    done = cli("run", f"{SIZED}:returns_less", *ONLY, "--memory", "512MiB", status=3)
    assert re.search(r"C along m past 2\^31 bytes by size: not run .*; --memory 3GiB would reach it", done.out)


@pytest.mark.slow
def test_that_memory_is_enough(cli):
    result = cli.json("run", f"{SIZED}:returns", *ONLY, "--memory", "9GiB", status=0)
    assert set(states(result, required=True).values()) == {"passed"}


def test_a_run_within_its_declared_limit_is_green_and_the_checklist_is_not_counted(cli):
    result = cli.json("run", f"{SIZED}:within_limits", "--checklist", "first", "--cases", 50, "--seed", 1, status=0)
    assert (result["cases"], result["refused"], set(states(result).values())) == (50, 0, {"passed"})


@pytest.mark.slow
def test_to_decline_every_large_case_is_an_answer(cli):
    result = cli.json("run", f"{SIZED}:declines", *ONLY, status=0)
    assert (set(states(result, way="size").values()), result["stop_reason"]) == ({"declined"}, "done")


@pytest.mark.slow
def test_to_refuse_every_stride_is_no_answer(cli):
    result = cli.json("run", f"{SIZED}:hides_its_layout", *ONLY, status=1)
    assert set(states(result, way="stride").values()) == {"refused"}
    assert [each["title"] for each in result["findings"]] == ["Overflow: k × m × element size ≥ 2^32"]


@pytest.mark.slow
def test_a_function_that_is_too_slow_is_told_the_deadline_that_would_do(cli):
    result = cli.json("run", f"{SIZED}:slow", *ONLY, "--deadline", "6s", status=3)
    deadlines = {x["needs"]["deadline"] for x in result["checklist"] if x["required"] and x["state"] != "passed"}
    assert all(330 < each < 1500 for each in deadlines or [0]), result  # its two rows take 323 s


def test_to_decline_a_stride_does_not_excuse_a_size_that_was_not_run(cli):
    result = cli.json("run", f"{SIZED}:declines_long_strides", *ONLY, "--deadline", "6s", status=3)
    assert set(states(result, way="stride", operand="a", edge="2^31 elements").values()) == {"declined"}
    assert set(states(result, required=True, operand="a").values()) == {"not run"}


@pytest.mark.slow
def test_each_configuration_has_its_turn_and_a_mark_keeps_the_gate_green(cli):
    target = f"{SIZED}:one_configuration_wraps"
    result = cli.json("run", target, *ONLY, status=1)
    (finding,) = result["findings"]
    assert finding["case"]["algo"] == {"tile": 32}
    assert states(result, finding=finding["id"]) == {"B along k past 2^32 elements by stride": "failed"}
    assert {x["configurations"]["checked"] for x in result["checklist"] if x["way"] == "stride"} == {3}
    with pytest.raises(AssertionError, match=r"Overflow: b.stride\(0\) × k ≥ 2\^32 elements"):
        gemmfuzz.check(target)
    cli("known", finding["id"], status=0)
    assert list(states(cli.json("run", target, *ONLY, status=0), finding=finding["id"]).values()) == ["known"]
    gemmfuzz.check(target, corpus=cli.folder / "gemmfuzz-corpus")


@pytest.mark.slow
def test_an_overflow_that_a_stride_and_a_size_reach_is_one_finding(cli):
    result = cli.json("run", f"{SIZED}:by_stride_or_size", *ONLY, status=1)
    (finding,) = result["findings"]
    assert {name.split()[-1] for name in states(result, finding=finding["id"])} == {"stride", "size"}
    huge = cli.write(
        "huge.json",
        {"m": 70_001, "n": 3, "k": 31_111, "order": "row", "placement": {"guard": "fence", "windows": True}},
    )
    (alone,) = cli.json(
        "shrink", huge, "--target", f"{SIZED}:by_stride_or_size", "--corpus", "b", "--memory", "1GiB", status=1
    )["findings"]
    assert alone["id"] == finding["id"]


@pytest.mark.slow
def test_a_few_long_rows_shrink_to_the_stride_that_they_imply(cli):
    fields = {"m": 3, "n": 1, "dtype": "i8", "order": "row", "placement": {"guard": "fence", "windows": True}}
    found = [
        cli.json("shrink", cli.write("case.json", fields | far), "--target", f"{SIZED}:two_rows_at_a_time",
                 "--corpus", f"c{len(far)}", status=1)["findings"][0]
        for far in ({"k": (1 << 30) + 272}, {"k": 1, "lda": 1 << 30})
    ]  # fmt: skip
    assert [(x["id"], x["case"]["k"]) for x in found] == [(found[1]["id"], 1)] * 2


@pytest.mark.slow
def test_one_batch_index_is_one_finding_in_strided_inputs_and_a_returned_output(cli):
    result = cli.json("run", f"{SIZED}:one_batch_index", *ONLY, status=1)
    (finding,) = result["findings"]
    failed = {(x["operand"], x["way"]) for x in result["checklist"] if x["finding"] == finding["id"]}
    assert failed >= {("a", "stride"), ("b", "stride"), ("c", "size")}
    cli("known", finding["id"], status=0)
    cli("run", f"{SIZED}:one_batch_index", *ONLY, status=0)


@pytest.mark.slow
def test_a_grid_that_is_a_product_is_one_finding_that_names_it(cli):
    target = f"{SIZED}:tiles_in_one_dimension"
    (finding,) = cli.json("run", target, *ONLY, status=1)["findings"]
    assert finding["title"] == "Grid limit: (m / tile) × (n / tile) ≥ 65,536 blocks"
    assert "(m / 8) × (n / 4) reaches 65,536 blocks" in finding["cause"]
    cli("known", finding["id"], status=0)
    for m, n in ((2100, 1030), (1, 300_000), (600_000, 3)):
        case = cli.write("case.json", {"m": m, "n": n, "k": 3, "order": "row"})
        assert [each["id"] for each in cli.json("shrink", case, "--target", target, status=0)["findings"]] == [
            finding["id"]
        ]


@pytest.mark.slow
def test_a_grid_limit_does_not_hide_the_overflow_behind_it(cli):
    result = cli.json("run", f"{SIZED}:a_grid_limit_in_front", *ONLY, status=1)
    assert [each["title"].partition(":")[0] for each in result["findings"]] == ["Grid limit", "Overflow"]


def test_every_target_of_a_file_has_its_turn(cli):
    declared = '@gemmfuzz.target(limits={"elements": 4096}%s)\ndef %s(a, b):\n    return %s\n'
    functions = [("", "right", "a @ b"), (', arrays="cupy"', "elsewhere", "a @ b"), ("", "wrong", "a @ b + 1")]
    (cli.folder / "all.py").write_text("import gemmfuzz\n" + "".join(declared % each for each in functions))
    result = cli.json("run", "all.py", *ONLY, "--junit", "r.xml", status=1)
    assert [(x["target"].split(":")[1], len(x["findings"])) for x in result["targets"]] == [("right", 0), ("wrong", 1)]
    assert "elsewhere is declared for a GPU" in (cli.folder / "r.xml").read_text()
    (cli.folder / "all.py").write_text("import gemmfuzz\n" + "".join(declared % each for each in functions[:2]))
    assert "elsewhere was not tested" in cli("run", "all.py", *ONLY, status=3).out
    assert (
        "name one, as in all.py:elsewhere"
        in cli("replay", ROOT / "corpora/everyday", "--target", "all.py", status=2).err
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a-unsigned-elements", "b-int-bytes", "c-unsigned-bytes", "batch-int-elements"])
def test_a_planted_contiguous_fault_is_found_in_little_memory(name):
    assert contiguous.check(contiguous.CONTIGUOUS[f"contiguous-{name}"], "cpu", Budget()).problem is None


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["c-unsigned-elements", "batch-int-bytes"])
def test_a_planted_contiguous_fault_is_found_on_a_small_gpu(name):
    assert contiguous.check(contiguous.CONTIGUOUS[f"contiguous-{name}"], "cuda", Budget(max_faults=15)).problem is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "title", "sizes"),
    [("int_index", "k × m", (65_537, 1, 32_768)), ("int_count", "n × m", (65_536, 32_768, 1))],
)
def test_a_kernel_that_takes_no_strides_has_its_overflow_shrunk_to_round_sizes(cli, name, title, sizes):
    shutil.copy(DATA / "contiguous.py", cli.folder)
    build = ["cc", "-O3", "-march=native", "-fwrapv", "-shared", "-fPIC", DATA / "contiguous.c", "-o", "contiguous.so"]
    subprocess.run(build, cwd=cli.folder, check=True)
    (finding,) = cli.json("run", f"contiguous.py:{name}", *ONLY, "--max-findings", 1, "--memory", "4GiB", status=1)[
        "findings"
    ]
    assert finding["title"] == f"Overflow: {title} ≥ 2^31 elements"
    assert tuple(finding["case"][size] for size in "mnk") == sizes
