"""Files of lines: in the corpus, in git, and on the command line."""

import shutil
import subprocess

import pytest

import kernels
from gemmfuzz.store import caselines
from gemmfuzz.store.corpus import Corpus
from gemmharness.model import BadInput
from gemmharness.operators import casefile
from gemmharness.operators.gemm import Case


def lines(*sizes):
    return [casefile.to_line(Case(m=m, n=1, k=1)) for m in sizes]


def held(root):
    return sorted(case.m for case in Corpus(root).cases())


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("with_attributes", [True, False])
def test_two_branches_merge_and_lose_no_case(tmp_path, with_attributes):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
        return subprocess.run(["git", *identity, *arguments], cwd=tmp_path, capture_output=True).returncode

    def commit(**changes):
        Corpus(tmp_path).kept_in("demo").change(**changes)
        if not with_attributes:
            (tmp_path / "cases/kept/.gitattributes").unlink()
        assert git("add", "-A") == git("commit", "-m", "cases") == 0

    git("init", "-b", "main")
    commit(add=lines(*range(100, 200)))
    git("switch", "-c", "other")
    commit(add=lines(*range(200, 300)), remove=lines(100))
    git("switch", "main")
    commit(add=lines(*range(300, 400)))
    assert git("merge", "other", "-m", "both") == (not with_attributes)
    assert set(held(tmp_path)) - {100} == set(range(101, 400))
    assert len(list(tmp_path.glob("cases/kept/demo/*"))) == 16


def test_a_change_keeps_what_another_campaign_has_added_and_rewrites_no_other_file(tmp_path):
    first, second = (Corpus(tmp_path).kept_in("demo") for _ in range(2))
    first.change(add=lines(*range(1, 100)))
    files = {path: path.stat().st_ino for path in first.folder.iterdir()}
    second.change(add=lines(1, 2, 100), remove=lines(200))
    assert held(tmp_path) == list(range(1, 101))
    assert sum(path.stat().st_ino != inode for path, inode in files.items()) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lines_are_read_as_people_save_them(tmp_path, encoding):
    (path := tmp_path / "cases.jsonl").write_bytes("\r\n\r\n".join(lines(1, 2)).encode(encoding))
    assert [(line.number, line.case().m) for line in caselines.read(path)] == [(1, 1), (3, 2)]


def test_an_endless_line_is_refused(tmp_path):
    (path := tmp_path / "zeros.jsonl").symlink_to("/dev/zero")
    with pytest.raises(BadInput, match=r"zeros.jsonl:1: is over the limit"):
        list(caselines.read(path))


@pytest.mark.parametrize("damage", [('"m": 1', '"m": -1'), ("}", "")])
@pytest.mark.parametrize("folder", ["demo", "another"])
def test_a_damaged_line_is_named(cli, folder, damage):
    Corpus(cli.folder / "gemmfuzz-corpus").kept_in(folder).change(add=[lines(1)[0].replace(*damage)])
    for command in (["run", "demo", "--cases", 1], ["replay", "gemmfuzz-corpus", "--target", "demo"]):
        assert ".jsonl:1: " in cli(*command, status=2).err


@pytest.mark.parametrize(
    ("fault", "kind"), [("store(g.out_dtype, c, 99)", "wrong-result"), ("touch(g.a + (1LL << 45))", "fault")]
)
def test_replay_names_the_failing_lines_among_many_and_shrink_takes_one(cli, fault, kind):
    target = kernels.build("faulty", cli.folder, body=f"right(g, i, j); if (g.m % 70 == 0) {fault};")
    (cli.folder / "many.jsonl").write_text("\n".join(lines(*range(1, 150))))
    results = cli.json("replay", "many.jsonl", "--target", target, status=1)["results"]
    assert [(each["path"], each["verdict"]) for each in results] == [
        (f"many.jsonl:{m}", "pass" if m % 70 else kind) for m in range(1, 150)
    ]
    assert cli.json("shrink", "many.jsonl:69", "--target", target, status=0)["cases"] == 1
    assert "holds no case" in cli("shrink", "many.jsonl:150", "--target", target, status=2).err
