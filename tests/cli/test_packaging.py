import ast
import subprocess
import sys

from conftest import ROOT


def test_the_wheel_works_away_from_the_checkout(cli, wheel_site, tmp_path):
    for name in ("gemmfuzz/py.typed", "gemmharness/py.typed", "gemmharness/operators/product.h"):
        assert (wheel_site / name).is_file()
    cli.env["PYTHONPATH"] = str(wheel_site)
    case = "corpora/origin/depth8.json"
    (result,) = cli.json("replay", case, status=0)["results"]
    assert result["path"] == str(wheel_site / "gemmfuzz" / case)
    cli("shrink", case, "--target", "demo", status=1)
    assert len(list(tmp_path.glob("gemmfuzz-corpus/findings/*/repro.c"))) == 1


def test_the_harness_never_imports_the_fuzzer():
    nodes = [node for path in ROOT.glob("harness/**/*.py") for node in ast.walk(ast.parse(path.read_text()))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert "gemmharness.model.call" in imported
    assert not [name for name in imported if name.startswith("gemmfuzz")]


def test_the_command_line_loads_no_numerical_library(cli):
    code = "import sys, gemmfuzz.cli.group; print(sorted({'cupy', 'cuda', 'numpy'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], env=cli.env, text=True) == "[]\n"


def test_another_platform_is_told_so(cli):
    cli.command = [sys.executable, "-c", "import sys, gemmfuzz.cli as c; sys.platform = 'darwin'; c.main()"]
    assert "Linux only" in cli("run", status=3).err


def test_a_gpu_that_cannot_be_used_is_no_quiet_fallback(cli):
    code = "import gemmharness.targets as t, gemmfuzz.cli as c; t.gpu_present = lambda: True; c.main()"
    cli.command = [sys.executable, "-c", code]
    process = cli("run", status=3)
    assert (process.out, len(process.err.splitlines())) == ("", 1)


def test_a_python_without_memfd_create_finds_the_demo_bug(cli, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os\nvars(os).pop('memfd_create', None)\n")
    cli.env["PYTHONPATH"] += f":{tmp_path}"
    assert "Overflow" in cli("shrink", "corpora/origin/depth8.json", "--target", "demo", status=1).out
