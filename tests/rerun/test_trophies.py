"""The confirmed bugs of shipping libraries: they open, match their page, and on the host still show."""

import json
import re
from dataclasses import replace
from importlib.metadata import version
from itertools import combinations
from pathlib import Path

import pytest

from campaign.test_campaign import BLIS
from conftest import ROOT
from gemmfuzz.findings.keys import Verbatim
from gemmfuzz.repro import markdown, running, verify
from gemmfuzz.repro.programs import Program, forms
from gemmfuzz.store import files, finding_file
from gemmfuzz.store.corpus import Corpus
from repro.test_repro import is_short
from reproducers import ending

TROPHIES = ROOT / "corpora" / "trophies"
PATHS = sorted(TROPHIES.glob("*/findings/*/finding.json"))
ROWS = dict(re.findall(r"^\| `(\w+-[0-9a-f]{8})` (.*)", (ROOT / "docs" / "trophies.md").read_text(), re.MULTILINE))
PROCESSOR = Path("/proc/cpuinfo").read_text()


def each_of(library="*"):
    paths = [path for path in PATHS if library in ("*", path.parents[2].name)]
    assert paths
    return pytest.mark.parametrize("path", paths, ids=[path.parent.name for path in paths])


def test_each_folder_is_a_corpus_and_the_page_lists_exactly_their_findings():
    found = [each.id for folder in TROPHIES.iterdir() for each in Corpus(folder).findings]
    assert sorted(found) == sorted(ROWS) == sorted(path.parent.name for path in PATHS)


@each_of()
def test_a_trophy_opens_whole_and_was_confirmed(path):
    finding = files.read(path)
    stored, written = json.loads(path.read_text()), json.loads(json.dumps(finding_file.to_json(finding)))
    assert json.loads(json.dumps(finding_file.to_json(finding_file.from_json(written)))) == written
    assert len(finding.conditions) == len(stored["conditions"])
    assert (str(finding.signatures[0]), len(finding.signatures)) == (finding.title, len(stored["signatures"]))
    assert not any(isinstance(key, Verbatim) for key in finding.signatures)
    assert finding.shrunk
    assert finding.versions["version"]
    assert finding.versions["device"]
    assert not re.search(r"site-packages|/tmp/|/home/", path.read_text())


@each_of()
def test_the_page_gives_its_case_and_report(path):
    finding = files.read(path)
    case, row = finding.case, ROWS[finding.id]
    if case.is_exact:
        flags, sizes = ([getattr(case, x) for x in names] for names in (case.operator.flags, case.operator.sizes))
        assert f" {''.join(flags)} {' × '.join(f'{size:,}' for size in sizes)}" in row
    else:
        assert all(f"{name} = {size:,}" in row for name, size in case.sizes.items() if size > 8)
    padded = (axis for axis in case.axes if axis.padding > 3 and (case.is_exact or axis.number > 1))
    assert all(f"{axis.field} = {axis.sign * axis.stride:,}".replace("-", "−") in row for axis in padded)
    assert finding.link in row


@each_of()
def test_its_reproducers_are_verified_short_and_in_its_report(path):
    finding = files.read(path)
    programs = verify.verified(finding)
    assert [each.form for each in programs] == [form for form, each in finding.reproducers.items() if each.digest] != []
    assert all(each.source().strip() in markdown.report(finding) for each in verify.to_send(finding))
    for program in programs:
        if finding.case.is_exact:
            is_short(program, is_placed=bool(finding.case.placement.flush))
        else:
            assert len(program.source().splitlines()) <= (90 if program.plan.mapped else 60)
    assert len(finding.cause) <= 300
    if "python" in forms(finding):
        compile(Program.of(finding, "python").source(), "repro.py", "exec")


def test_one_instruction_that_two_routines_overflow_alike_is_one_bug():
    pairs = combinations(Corpus(TROPHIES / "cublas").findings, 2)
    shared = sorted(sorted(each.id[-8:] for each in pair) for pair in pairs if pair[0].shares_a_site_with(pair[1]))
    assert shared == [["1f8af0be", "bd6e3ac3"], ["55be0da8", "d44ddd0f"], ["8510f3eb", "892e4533"]]


def test_where_the_instruction_is_not_known_the_kernel_the_stride_and_the_formula_must_agree():
    unplaced = (replace(x, evidence=replace(x.evidence, site=None)) for x in Corpus(TROPHIES / "cublas").findings)
    shared = [
        sorted(x.id[-8:] for x in pair) for pair in combinations(unplaced, 2) if pair[0].shares_a_site_with(pair[1])
    ]
    assert shared == [["55be0da8", "d44ddd0f"]]


@each_of("openblas")
def test_openblas_still_shows_it(path, cli, monkeypatch):
    finding = files.read(path)
    if not version("scipy-openblas32").startswith("0.3.34."):
        pytest.skip("the bugs are those of OpenBLAS 0.3.34")
    if "SkylakeX" in finding.versions["version"]:
        if "avx512f" not in PROCESSOR:
            pytest.skip("the bug is in an AVX-512 kernel")
        monkeypatch.setenv("OPENBLAS_CORETYPE", "SkylakeX")
        cli.env["OPENBLAS_CORETYPE"] = "SkylakeX"
    assert [each["verdict"] for each in cli.json("replay", path, status=1)["results"]] == [finding.kind]
    assert ending(Program.of(finding, "c")) == running.SHOWS


@each_of("blis")
def test_blis_still_shows_it(path, cli):
    if not BLIS or " avx2" not in PROCESSOR or b"0.9.0" not in BLIS.read_bytes():
        pytest.skip("the bugs are in the AVX2 kernels of Debian's BLIS 0.9.0")
    cli.env["BLIS_ARCH_TYPE"] = "3"
    (result,) = cli.json("replay", path, "--target", f"blas:{BLIS}", status=1)["results"]
    assert result["verdict"] == files.read(path).kind


def test_the_report_s_command_asks_for_the_folder_of_a_library(cli):
    cli("report", "--corpus", TROPHIES / "blis", "--output", "page.html", status=0)
    page = (cli.folder / "page.html").read_text()
    assert ("--target blas:/path/to/libblis.so.4" in page, "/usr/lib" in page) == (True, False)
