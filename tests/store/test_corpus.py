"""What one run leaves for the next."""

import json

import pytest

import kernels
from cli.test_cli import SMALL, WRAPS
from generate.test_engines import ENGINES


def test_a_mended_library_is_reported_fixed(cli, tmp_path):
    library = kernels.build("lib", tmp_path, body=kernels.FAULTS["wrong_value"])
    (finding,) = cli.json("shrink", cli.write("case.json", SMALL), "--target", library, status=1)["findings"]
    kernels.build("lib", tmp_path, body=kernels.FAULTS["correct"])
    assert cli.json("run", library, "--cases", 20, status=0)["findings"] == [finding | {"status": "fixed"}]


def test_a_file_cannot_make_us_load_a_library(cli, tmp_path):
    library = kernels.build("wrong_value", tmp_path)
    (finding,) = cli.json("shrink", cli.write("case.json", SMALL), "--target", library, status=1)["findings"]
    for verb in ("replay", "shrink"):
        assert f"gemmfuzz {verb} {finding['path']} --target {library}" in cli(verb, finding["path"], status=2).err
    cli("replay", finding["path"], "--target", library, status=1)


def test_a_corpus_that_cannot_be_written_still_gives_a_summary(cli):
    (cli.folder / "gemmfuzz-corpus").mkdir()
    (cli.folder / "gemmfuzz-corpus/findings").symlink_to("gone")
    process = cli("shrink", cli.write("case.json", WRAPS), "--target", "demo", status=3)
    assert ('"lda": 536870912' in process.out, "gemmfuzz repro" in process.out) == (True, False)
    assert "1 finding from 1 case" in process.out


def test_a_finding_interrupted_while_shrinking_is_kept_and_taken_up_again(cli, tmp_path):
    # Given a k of 1, which shows that shrinking has begun, the library signals the campaign: its fork server's parent.
    body = """
        int kill(int, int), getppid(void), unlink(const char *), usleep(int);
        int sprintf(char *, const char *, ...), fscanf(void *, const char *, ...), campaign;
        void *fopen(const char *, const char *); char path[32];
        if (g.k == 1 && !unlink("interrupt")) {
            sprintf(path, "/proc/%d/stat", getppid());
            if (fscanf(fopen(path, "r"), "%*d (%*[^)]) %*c %d", &campaign) == 1) kill(campaign, 2), usleep(500000);
        }
        if (g.m < 3) right(g, i, j);"""
    library = kernels.build("interrupts", tmp_path, body=body)
    (tmp_path / "interrupt").touch()
    result = cli.json("shrink", cli.write("case.json", SMALL), "--target", library, status=1)
    assert (result["stop_reason"], result["findings"][0]["case"]["k"]) == ("interrupted", 4)
    (finding,) = cli.json("run", library, "--max-findings", 1, status=1)["findings"]
    assert (finding["case"]["m"], finding["case"]["k"]) == (3, 1)
    assert [path.name for path in tmp_path.glob("gemmfuzz-corpus/findings/*")] == [finding["id"]]


def find(cli, library, case):
    (finding,) = cli.json("shrink", cli.write("case.json", case), "--target", library, status=1)["findings"]
    return finding


@pytest.mark.slow
def test_a_partly_mended_bug_is_a_finding_of_its_own(cli, tmp_path):
    library = kernels.build("lib", tmp_path, body="if (g.m < 5) right(g, i, j);")
    first = find(cli, library, SMALL | {"m": 9})
    kernels.build("lib", tmp_path, body="if (g.m < 40) right(g, i, j);")
    old, new = cli.json("run", library, "--seed", 1, "--max-findings", 1, status=1)["findings"]
    assert (old, new["status"], new["case"]["m"]) == (first | {"status": "fixed"}, "new", 40)
    assert len(list(tmp_path.glob("gemmfuzz-corpus/findings/*/finding.json"))) == 2


def test_another_guard_does_not_make_an_over_read_look_fixed(cli, tmp_path):
    library = kernels.build("reads_past_b", tmp_path)
    finding = find(cli, library, SMALL | {"k": 6})
    assert cli.json("run", library, "--guard", "dense", "--cases", 5, status=1)["findings"] == [finding]


def test_a_finding_that_cannot_be_run_again_is_not_passed_over(cli, tmp_path):
    library = kernels.build("unwritten", tmp_path)
    finding = find(cli, library, SMALL)
    kernels.build("unwritten", tmp_path, body="if (g.m < 3000000) right(g, i, j);")
    stored = json.loads((tmp_path / finding["path"]).read_text())
    cli.write(finding["path"], stored | {"case": {"m": 3_000_001, "n": 1, "k": 1}})
    out = cli("run", library, "--memory", "70MiB", "--cases", 20, "--seed", 1, status=3).out
    assert f"{finding['id']} was not checked again: needs" in out


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("folder", ["cases", "pending"])
def test_a_run_starts_with_the_stored_cases_however_heavy(cli, tmp_path, engine, folder):
    library = kernels.build("lib", tmp_path, body="if (g.m != 777 || g.k != 300) right(g, i, j);")
    (tmp_path / "gemmfuzz-corpus" / folder).mkdir(parents=True)
    cli.write(f"gemmfuzz-corpus/{folder}/mine.json", {"m": 777, "n": 1, "k": 300})
    (finding,) = cli.json("run", library, "--engine", engine, "--cases", 1, status=1)["findings"]
    assert finding["case"]["m"] == 777


def test_a_near_and_a_far_stray_write_are_two_findings(cli, tmp_path):
    body = f"{kernels.FAULTS['writes_past_c']} if (last && g.alpha == 2) store(g.out_dtype, g.c - (1LL << 33), 0);"
    library = kernels.build("lib", tmp_path, body=body)
    titles = [find(cli, library, SMALL | fields)["title"] for fields in ({"m": 7}, {"alpha": 2})]
    assert titles == ["Stray write past the end of C", "Stray write far from C"]
