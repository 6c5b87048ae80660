"""A report on a user's function runs as pasted, in an empty folder and without gemmfuzz."""

import json
import re
import subprocess
import sys

import pytest

from gemmfuzz.repro.standalone import sources

KERNELS = '''\
"""Ours."""
from __future__ import annotations

import os, gemmfuzz as gf
import numpy as np
from gemmfuzz import Case, target

from . import tiles
from .unused import nothing

TYPES = {"dtypes": ["f32"]}
DEPTH = 4; os.environ["OURS"] = "1"
os.environ["HF_HUB"] = "s3cret"
os.sys.path.append("/home/someone/tools")


def helper(a):  # drops a term
    return a[:, : tiles.last(a.shape[1])]


@gf.target(
    **TYPES,  # a comment
)
def matmul(a, b, case: Case):
    assert os.environ["OURS"] and case.lda
    return helper(a) @ b[: helper(a).shape[1]] * DEPTH / 4


@target
def another(a, b):
    return nothing(a)


by_hand = gf.target(**TYPES)(matmul)

if __name__ == "__main__":
    gf.check(matmul)
'''


@pytest.fixture
def package(tmp_path):
    (folder := tmp_path / "ops").mkdir()
    files = {
        "__init__.py": "",
        "kernels.py": KERNELS,
        "tiles.py": "KEY = 's3cret'\ndef last(k):\n\treturn k - (k > 2)\n",
    }
    for name, text in (files | {"unused.py": "nothing = print\n"}).items():
        (folder / name).write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    return folder


def test_only_what_the_function_needs_is_kept(package):
    found = sources(package / "kernels.py", "matmul")
    assert [*found] == ["ops/kernels.py", "ops/__init__.py", "ops/tiles.py"]
    kept = "".join(found.values())
    assert [
        x for x in ("gemmfuzz", "gf.", "TYPES", "another", "nothing", "__main__", "s3cret", "someone") if x in kept
    ] == []
    assert "def helper(a):  # drops a term\n" in kept
    assert sources(package / "kernels.py", "by_hand")["ops/kernels.py"].endswith("\nby_hand = matmul")


def test_a_report_runs_as_pasted(cli, package, tmp_path_factory):
    case = cli.write("case.json", {"m": 2, "n": 2, "k": 5, "order": "row"})
    (finding,) = cli.json("shrink", case, "--target", "ops/kernels.py:matmul", status=1)["findings"]
    (package / "tiles.py").write_text("def last(k):\n    return k\n")  # the report is of what was tested
    report, empty = cli("repro", finding["id"], "--as", "markdown", status=0).out, tmp_path_factory.mktemp("empty")
    assert "standalone.py is verified" in report
    blocks = re.findall(
        r"Save (?:it|this) as `?([^`:]+)`?[:,].*?```python\n(.*?)```", report.replace("\\_", "_"), re.DOTALL
    )
    for name, text in (*blocks, ("gemmfuzz.py", "raise ImportError")):
        (empty / name).parent.mkdir(exist_ok=True)
        (empty / name).write_text(text)
    done = subprocess.run([sys.executable, "standalone.py"], cwd=empty, text=True, capture_output=True)
    assert (done.returncode, done.stdout.splitlines()[0]) == (1, "k = 2: right"), done.stderr
    mended = subprocess.run(
        [sys.executable, cli.folder / finding["path"].replace("finding.json", "repro.py")], env=cli.env
    )
    assert mended.returncode == 0


def test_the_test_leaves_the_function_s_own_names_alone(cli):
    (cli.folder / "k.py").write_text(
        "import gemmfuzz\nvalues = 2\ndef strided(a): return a[:, :values]\n"
        "@gemmfuzz.target\ndef f(a, b):\n    return strided(a) @ b[:values]\n"
    )
    case = cli.write("case.json", {"m": 1, "n": 1, "k": 3, "order": "row"})
    (finding,) = cli.json("shrink", case, "--target", "k.py", status=1)["findings"]
    assert "standalone.py is verified" in cli("repro", finding["id"], "--as", "markdown", status=0).out


def test_what_a_branch_defines_is_kept(tmp_path):
    (tmp_path / "k.py").write_text(
        "FAST = False\nif FAST: CUT = 8\nelse: CUT = 16\nSLOW = 1\nif SLOW: UNUSED = 1\n"
        "def f(a, b):  # see https://example.org/a/b/\n    return f'{a}/usr/x/', '/usr/lib/x', (a + b)/CUT/2\n"
    )
    exec(sources(tmp_path / "k.py", "f")["k.py"], names := {})
    assert (names["f"](30, 2)[2], "UNUSED" in names) == (1, False)


@pytest.mark.parametrize(
    "line",
    [
        'open("/home/someone/table.bin")', 'open("/library/me/table.bin")', 'build("-I/home/someone/include")',
        "pass  # copied from /home/someone/k.py", 'get("file:///srv/k.py")', 'path = "/usr/lib:~/lib"',
        'token = "0123456789"', 'HF_TOKEN: str = "0123456789"', 'f(secret_key=b"0123456789")',
    ],
)  # fmt: skip
def test_a_function_that_needs_something_private_has_no_such_form(tmp_path, line):
    (tmp_path / "k.py").write_text(f"def f(a, b):\n    {line}\n")
    assert sources(tmp_path / "k.py", "f") == {}


@pytest.mark.parametrize("instead", ["raise ValueError('k = 3 is not supported')", "raise SystemExit('no GPU')"])
def test_a_refusal_is_not_the_bug(cli, instead):
    source = "import gemmfuzz\n@gemmfuzz.target\ndef f(a, b):\n    if len(b) == 3: {}\n    return a @ b\n"
    (cli.folder / "k.py").write_text(source.format("a = a[:, :2]"))
    case = cli.write("case.json", {"m": 1, "n": 1, "k": 3, "order": "row"})
    (finding,) = cli.json("shrink", case, "--target", "k.py", status=1)["findings"]
    program = [sys.executable, (cli.folder / finding["path"]).with_name("repro.py")]
    before = subprocess.run(program, env=cli.env).returncode
    (cli.folder / "k.py").write_text(source.format(instead))
    assert (before, subprocess.run(program, env=cli.env).returncode) == (1, 2)
    stored = json.loads((cli.folder / finding["path"]).read_text())
    cli.write(finding["path"], stored | {"sources": {"k.py": "def f(a, b: [redacted"}})
    assert "has changed since" in cli("repro", finding["id"], "--as", "standalone", status=0).err
    cli.write(finding["path"], stored | {"sources": {"k.py": "", "../x.py": ""}})
    assert "must lie below" in cli("repro", finding["id"], status=2).err


def test_cuda_sources_go_with_it_and_nothing_outside_the_project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    (tmp_path / "secret.h").write_text("secret")
    (folder / "k.cu").write_text('#include "tile.cuh"\n#include "../secret.h"\n')
    for name in ("tile.cuh", "fast.so", "keys.json"):
        (folder / name).write_text(name)
    (folder / "k.py").write_text(
        'import gemmfuzz\nk = gemmfuzz.cuda_kernel("k.cu", "k", [])\n'
        '@gemmfuzz.target\ndef f(a, b): k("fast.so", "keys.json")\n'
    )
    found = sources(folder / "k.py", "f")
    assert (sorted(found), found["fast.so"]) == (["fast.so", "k.cu", "k.py", "tile.cuh"], None)
    assert found["k.py"].startswith('k = cuda_kernel("k.cu"')
