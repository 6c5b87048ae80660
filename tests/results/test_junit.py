"""JUnit XML: it agrees with the exit status, however the work ends."""

import os
import signal
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from cli.test_cli import SMALL, WRAPS
from diff.test_diff import BACKWARDS, LONG, RIGHT, compare, wrong_if
from gemmfuzz.cli import diff_junit
from gemmfuzz.cli.options import junit_option
from gemmfuzz.results import junit, outcome
from gemmfuzz.results.outcome import Outcome, Problem
from gemmfuzz.store import files, finding_file
from gemmfuzz.triage.bugs import Bug
from gemmharness.model import BadInput
from report.test_report import FINDING, HOSTILE


def results(xml):
    """By name. The totals must be those of the cases."""
    (suite,) = root = ElementTree.fromstring(xml.read_bytes() if isinstance(xml, Path) else xml.encode())
    found = {case.get("name"): next((x for x in case if x.tag != "system-out"), None) for case in suite}
    tags = [x.tag for x in found.values() if x is not None]
    for total, number in {
        "tests": len(found),
        "failures": tags.count("failure"),
        "errors": tags.count("error"),
    }.items():
        assert root.get(total) == suite.get(total) == str(number)
    assert suite.get("skipped") == str(tags.count("skipped"))
    return {name: "pass" if x is None else f"{x.tag} {x.get('type', '')}".strip() for name, x in found.items()}


def bug(status, **changes):
    return Bug(replace(FINDING, id=status, **{"title": "T"} | changes), Path("finding.json"), status, set())


UNTESTED, OURS = Problem(Outcome.COULD_NOT_TEST, "no boundary"), Problem(Outcome.OWN_ERROR, "ours")


def campaign(target, bugs, problems, summary):
    suite = junit.Suite("run")
    for each in bugs:
        suite.add_finding(target, each.finding, each.path, outcome.of_bug(each), each.status)
    suite.add_whole(target, problems, summary)
    return suite


@pytest.mark.parametrize(
    ("problems", "whole", "status"),
    [([], "pass", 0), ([UNTESTED], "error could-not-test", 3), ([UNTESTED, OURS], "error own-error", 4)],
)
def test_a_campaign_is_red_for_new_bugs_and_problems_alone(problems, whole, status):
    bugs = [bug("known"), bug("fixed"), bug("fixed")]
    suite = campaign("demo", bugs, problems, "3 findings")
    expected = {"known: T": "skipped", "fixed: T": "pass", "fixed: T (2)": "pass"}
    assert (results(suite.xml()), suite.status) == (expected | {"run": whole}, status)
    suite = campaign("demo", [*bugs, bug("new")], problems, "3 findings")
    assert (results(suite.xml()), suite.status) == (expected | {"new: T": "failure wrong-result", "run": "pass"}, 1)
    assert all(text in suite.xml() for text in ("3 findings", *(each.why for each in problems)))


@settings(max_examples=30)
@given(st.text(st.characters(exclude_categories=())))
@example(f"{HOSTILE}]]>\ufffe\uffff\r")
def test_any_text_is_well_formed(text):
    suite = campaign(text, [bug("known", title=text, cause=text, link=text)], [OURS._replace(why=text)], text)
    assert list(results(suite.xml()).values()) == ["skipped", "error own-error"]


@pytest.mark.parametrize(
    ("error", "kind"),
    [(BadInput("x"), "bad-input"), (KeyboardInterrupt(), "could-not-test"), (KeyError(), "own-error")],
)
def test_work_that_ends_early_is_not_green(tmp_path, error, kind):
    path = tmp_path / "new" / "junit.xml"

    @junit_option
    def run(suite):
        assert results(path) == {"run": "error could-not-test"}  # what a kill would leave
        suite.checks.append(junit.Check("demo", "first"))
        raise error

    with pytest.raises(type(error)):
        run(junit_path=path)
    assert results(path) == {"first": "pass", "run": f"error {kind}"}


def test_the_status_is_that_of_the_checks(tmp_path):
    @junit_option
    def run(suite):
        suite.add_problem(UNTESTED)

    assert run(junit_path=tmp_path / "junit.xml") == 3
    assert results(tmp_path / "junit.xml") == {"run": "error could-not-test"}


@pytest.mark.parametrize("name", ["folder", "file/junit.xml", "pipe", "case.json", "x" * 300], ids=lambda x: x[:20])
def test_a_path_that_cannot_be_written_is_refused_first(tmp_path, name):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(BadInput, match="cannot write JUnit XML to"), junit.writing(tmp_path / name, "run"):
        pytest.fail("the work began")
    assert sorted(os.listdir(tmp_path)) == ["file", "folder", "pipe"]


def test_replay_gives_a_check_for_each_file(cli):
    wraps = replace(FINDING, case=files.read(cli.folder / cli.write("wraps.json", WRAPS)), known=True, kind="fault")
    cli.write("known.json", finding_file.to_json(wraps))
    cli.write("small.json", SMALL)
    cli.write("refused.json", SMALL | {"dtype": "c64"})
    cli.write("large.json", {"m": 1 << 20, "n": 1 << 20, "k": 1})
    cli("replay", ".", "--target", "demo", "--junit", "junit.xml", status=1)
    assert results(cli.folder / "junit.xml") == {
        "known.json": "skipped",
        "large.json": "error could-not-test",
        "refused.json": "skipped",
        "small.json": "pass",
        "wraps.json": "failure fault",
    }


def test_diff_writes_it_after_an_interruption(cli):
    process, path = cli.start("diff", "demo", "demo", "--junit", "junit.xml"), cli.folder / "junit.xml"
    assert process.stdout.readline().startswith("OLD is demo")
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert (process.returncode, results(path)["diff"]) in ((0, "pass"), (3, "error could-not-test"))
    assert "stopped: interrupted" in path.read_text()


def test_diff_is_red_for_a_regression_and_for_bits_only_if_exact(tmp_path):
    def filled(comparison, exact=False):
        suite = junit.Suite("diff")
        diff_junit.fill(suite, comparison, 1, exact=exact)
        return sorted(results(suite.xml()).values())

    (tmp_path / "bits").mkdir()
    comparison = compare(tmp_path / "bits", RIGHT, BACKWARDS, [LONG])
    assert (filled(comparison), filled(comparison, exact=True)) == (["pass"], ["failure changed-bits", "pass"])
    comparison = compare(tmp_path, RIGHT, wrong_if("1"), [replace(LONG, m=1, n=1, k=1)])
    assert filled(comparison) == ["failure wrong-result", "pass"]
    comparison.ledger.entries[0].bug.status = "known"
    assert filled(comparison) == ["pass", "skipped"]
