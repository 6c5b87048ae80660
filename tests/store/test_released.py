"""What commit 3847c5c wrote, in format 1, as it lies in `data/released`."""

import json
import shutil
from collections import Counter

import pytest

from conftest import ROOT
from gemmfuzz.findings.keys import Behaviour, Verbatim
from gemmfuzz.findings.symptom import Symptom
from gemmfuzz.space.traits import Trait
from gemmfuzz.store import finding_file, format1
from gemmfuzz.store.corpus import Corpus
from records import records_in

RELEASED = ROOT / "tests" / "data" / "released"
FINDINGS = {"demo": "demo-3aa4586c", "kernel.py": "matmul-a46176d1"}


@pytest.fixture
def root(cli):
    shutil.copy(RELEASED / "kernel.py", cli.folder)
    return shutil.copytree(RELEASED / "corpus", cli.folder / "gemmfuzz-corpus")


def test_it_opens_whole(root):
    corpus = Corpus(root)
    assert (len(corpus), len(corpus.imported), len(corpus.pending)) == (25, 2, 1)
    for finding in corpus.findings:
        stored = json.loads(corpus.path(finding).read_text())
        assert (len(finding.signatures), len(finding.conditions)) == tuple(
            len(stored[key]) for key in ("signatures", "conditions")
        )
        assert not any(isinstance(key, Verbatim) for key in finding.signatures)
    for record in records_in(root):
        grid = json.loads((root / "campaigns" / record.name).read_text())["grid"]
        stored = Counter(
            {
                (name, band, dtype, outcome): number
                for name in grid
                for band in grid[name]
                for dtype, outcomes in grid[name][band].items()
                for outcome, number in outcomes.items()
            }
        )
        assert {(name, str(band), *rest): number for (name, band, *rest), number in record.grid.items()} == stored


def test_its_kept_cases_move_into_files_of_lines(root):
    def held():
        lines = {name: (each.covering, each.pinned) for name, each in Corpus(root).kept.items()}
        return {name: [sorted(line.text for line in part) for part in parts] for name, parts in lines.items()}

    before, edited = held(), root / "cases/kept/demo/0123456789abcdef.json"
    edited.write_text('{"m": 1, "n": 2, "k": 3}')
    Corpus(root).tidy()
    assert [sum(len(parts[at]) for parts in before.values()) > 0 for at in (0, 1)] == [True, True]
    assert held() == before
    assert list(root.glob("cases/kept/*/*.json")) == [edited]


@pytest.mark.parametrize("target", FINDINGS)
def test_it_stays_green_and_keeps_all_that_its_user_added(cli, root, target):
    folder = root / "findings" / FINDINGS[target]
    for seed in (2, 3):  # the second reads what the first has written
        (found,) = cli.json("run", target, "--cases", 60, "--seed", seed, status=0)["findings"]
        assert (found["id"], found["status"]) == (folder.name, "known")
    cli("known", folder, "--link", "https://example.org/bugs/8", status=0)
    stored = json.loads((folder / "finding.json").read_text())
    assert [stored[key] for key in ("format", "id", "known", "owner")] == [2, folder.name, True, "kernels team"]
    assert (stored["evidence"]["ticket"], (folder / "notes.md").exists()) == (7, True)
    assert sorted(each.name for each in folder.parent.iterdir()) == sorted(FINDINGS.values())
    assert (root / "cases" / "mine.json").exists()
    cli("replay", folder, "--target", target, status=0)
    cli("report", status=0)


def test_its_bug_is_known_by_its_keys_without_its_conditions(cli, root):
    path = root / "findings" / FINDINGS["demo"] / "finding.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"conditions": []}))
    other = cli.write("other.json", {"m": 9, "n": 4, "k": 33, "lda": 1 << 26, "dtype": "f64"})
    (found,) = cli.json("shrink", other, "--target", "demo", status=0)["findings"]
    assert (found["id"], found["status"]) == (FINDINGS["demo"], "known")


@pytest.mark.parametrize(
    "title",
    [
        "Grid limit: batch ≥ 65,536 blocks",
        "Grid limit in gemvx: m / tile > 65,536 blocks",
        "Overflow: size of A × batch × element size ≥ 2^32",
        "Overflow: stride_c × batch ≥ 2^31 elements",
        "Failure from batch stride = 1,000",
        "Lost carry in xmma: A across a 4 GiB address line and the bias across a 4 GiB address line",
        "Stray write in the padding of the auxiliary output in nvjet with a large m",
        "Intermittent wrong result that depends on m, n and k, with ReLU, an fp8 type and a partial tile",
        "NaN from the old C",
        "Hang with k = 0",
        "SIGABRT with alpha = 0",
        "Access before the start of the workspace",
        "A result of the wrong shape",
    ],
)
def test_each_kind_of_title_is_read_into_the_key_that_gives_it(title):
    assert str(format1.key(title)).lower() == title.lower()


def test_a_path_and_an_exception_are_told_from_a_fault_in_a_family():
    assert format1.key("nvjet with split-K") == Behaviour(Symptom("any"), (Trait("split_k"),), family="nvjet")
    raised = Behaviour(Symptom("fault", code="IndexError", source="my kernel.py"), sizes=("k",), types="f32")
    assert format1.key("IndexError in my kernel.py that depends on k, as f32", is_users=True) == raised


def test_edits_that_format_1_allowed_are_read_and_kept():
    stored = json.loads((RELEASED / "corpus/findings/demo-3aa4586c/finding.json").read_text())
    stored["versions"]["build"], stored["evidence"]["history"] = 123, "since May"
    stored["evidence"]["observation"]["fault"]["core"] = "core.17"
    written = finding_file.to_json(finding_file.from_json(stored))
    assert (written["versions"]["build"], written["evidence"]["own_history"]) == ("123", "since May")
    assert written["evidence"]["observation"]["fault"]["core"] == "core.17"
