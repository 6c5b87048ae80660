"""A search of the torch target finds a fault that is planted in each of its less usual calls."""

import json
from importlib.util import find_spec

import pytest

from gemmfuzz.repro import verify
from gemmfuzz.store import files

# It is imported in torch's place, and puts the real one there. `linear` makes copies, since with large strides a search
# meets cuBLASLt's own overflow first.
FAULTY_TORCH = """
import os, sys
sys.path[:] = [each for each in sys.path if each != os.path.dirname(__file__)]
del sys.modules["torch"]
import torch
real_linear, real_matmul = torch.nn.functional.linear, torch.matmul

def linear(x, weight, bias, out):
    wrapped = bias[torch.arange(len(bias), device=bias.device) % 16]
    return out.copy_(real_linear(x.contiguous(), weight.contiguous(), wrapped))

def matmul(a, b, out):
    return real_matmul(a, b[:, :1], out=out)

torch.nn.functional.linear, torch.matmul = linear, matmul
"""


@pytest.mark.skipif(not find_spec("torch"), reason="needs torch")
@pytest.mark.parametrize(
    "on", [pytest.param("cpu", marks=pytest.mark.slow), pytest.param("cuda", marks=pytest.mark.gpu)]
)
@pytest.mark.parametrize(
    ("only", "entry_point", "sizes"),
    [
        ("epilogue=bias", "torch.nn.functional.linear", {"m": 1, "n": 17, "k": 1, "batch": 1}),
        ("batching=nested", "torch.matmul", {"m": 1, "n": 1, "k": 1, "batch": 4}),
    ],
)
def test_a_search_finds_a_fault_in(cli, on, only, entry_point, sizes):
    (folder := cli.folder / "faulty").mkdir()
    (folder / "torch.py").write_text(FAULTY_TORCH)
    sound = cli.env["PYTHONPATH"]
    cli.env["PYTHONPATH"] = f"{folder}:{sound}"
    if on == "cuda":
        del cli.env["CUDA_VISIBLE_DEVICES"]
    limits = ("--seed", 1, "--cases", 500, "--max-findings", 1, "--max-faults", 5, "--memory", "4GiB")
    (found,) = cli.json("run", f"torch:{on}", "--only", only, "--only", "dtype=f32", *limits, status=1)["findings"]
    finding = files.read(cli.folder / found["path"])
    assert finding.entry_point == entry_point
    assert finding.cause.startswith("Not an overflow"), finding.cause
    assert verify.verified(finding)
    if on == "cpu":  # on a GPU, shrinking stops at the least sizes that select the same family of kernels
        assert {x: getattr(finding.case, x) for x in sizes} == sizes, finding.cause
    cli.env["PYTHONPATH"] = sound
    (cli.folder / "case.json").write_text(json.dumps(json.loads((cli.folder / found["path"]).read_text())["case"]))
    (replayed,) = cli.json("replay", "case.json", "--target", f"torch:{on}", "--memory", "4GiB", status=0)["results"]
    assert replayed["verdict"] == "pass"
