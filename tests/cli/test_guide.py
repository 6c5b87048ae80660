"""The guide to one's own kernel, followed word for word from a built wheel."""

import re
import subprocess
import sys

import pytest

from conftest import ROOT


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["docs", "tests/data/released"])
def test_the_guide_does_what_it_says(cli, wheel_site, tmp_path, folder):
    guide = (ROOT / folder / "kernels.md").read_text()
    (tools := tmp_path / "tools").mkdir()
    for name, arguments in (("gemmfuzz", "-m gemmfuzz"), ("pytest", "-m pytest"), ("python", "")):
        (tools / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
        (tools / name).chmod(0o755)
    env = cli.env | {"PYTHONPATH": str(wheel_site), "PATH": f"{tools}:{cli.env['PATH']}"}
    (tmp_path / "test_gemm.py").write_text(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1])
    lines = "".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)).splitlines()
    ran = [
        subprocess.run(line, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True)
        for line in lines
        if not line.startswith("pip ")
    ]
    assert [each.returncode for each in ran] == [0, 0, 0, 1, 1, 0, 0, 0], ran
    _, clean, _, broken, _, _, replayed, tested = (each.stdout for each in ran)
    shown = re.search(r"^    FINDING .*?\n\n", guide, re.DOTALL | re.MULTILINE)[0]
    pieces = [shown]
    if folder != "docs":  # a new finding's id and its cause's words have changed since, and the starter takes c
        shown = shown.replace("b 1×1 row-major;", "b 1×1 row-major, c 1×1 row-major;")
        shown = shown.replace("matmul-df34b4ea", re.search(r"matmul-\w+", broken)[0])
        pieces = re.sub(r"(?s) cause .*?\n +repro ", "repro ", shown).splitlines()
    assert [each for each in pieces if " ".join(each.split()) not in " ".join(broken.split())] == []
    assert ("0 findings from" in clean, "fixed" in replayed, "3 passed" in tested) == (True, True, True)


@pytest.mark.slow
def test_the_guide_to_declared_tensors_shows_the_finding_that_it_gets(cli):
    guide = (ROOT / "docs" / "tensors.md").read_text()
    (cli.folder / "embed.py").write_text(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1])
    command = re.search(r"```sh\ngemmfuzz (.*)", guide)[1].split()
    shown = re.search(r"^    FINDING .*?\n\n", guide, re.DOTALL | re.MULTILINE)[0]
    assert " ".join(shown.split()) in " ".join(cli(*command, "--checklist", "first", status=1).out.split())
