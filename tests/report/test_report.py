"""The HTML report, read as a browser would."""

import base64
import copy
import hashlib
import json
import math
from contextlib import suppress
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kernels
from gemmfuzz.findings.checklist import Row, RowResult
from gemmfuzz.findings.evidence import Evidence, Experiment
from gemmfuzz.findings.finding import Finding
from gemmfuzz.generate import draw_case
from gemmfuzz.generate.choices import RandomChoices
from gemmfuzz.report import contents, grid, page
from gemmfuzz.report.elements import element_map
from gemmfuzz.repro import markdown, verify
from gemmfuzz.space.bands import SMALL, Band, bands
from gemmfuzz.space.boundaries import EDGES
from gemmfuzz.store import files, finding_file, format1
from gemmharness.model import BadInput, Domain, Fault, Location, Mismatch, Observation, Stray, judge, plain
from gemmharness.operators.gemm import GEMM, Case
from gemmharness.targets import Spec, planted
from store.test_record import DEMO, begin

HOSTILE = "</pre></title><script>alert(1)</script><img src=x>\"'&amp;{{ 7 * 7 }}\0\x1b\u202e\ud800"
CASE = Case(m=16, n=3, k=1, ldc=20)
OBSERVATION = Observation(
    wrong=Mismatch("c", 3, 48, (14, 1), None, False, 2, math.nan, 1, 0, 1, (*[0] * 7, 3), (0, 0, 2, 0, 0, 1, 0, 0)),
    strays=(Stray(4, Location("c", "inside", 144)),),
    fault=Fault("SIGSEGV", "read", Location("a", "before", 1 << 31)),
)
EVIDENCE = Evidence(judge(OBSERVATION).reason, ("a_kernel",), OBSERVATION)
WRONG = OBSERVATION.wrong
FINDING = Finding(
    id="demo-1", title="A title", kind="wrong-result", cause="A cause.", target=DEMO, entry_point="demo_gemm",
    case=CASE, control=replace(CASE, m=15), original=CASE, shrunk=True, signatures=(),
    evidence=EVIDENCE, versions={"device": "a processor"},
)  # fmt: skip


class Parser(HTMLParser):
    """It fails on a tag that is not closed."""

    def __init__(self):
        super().__init__()
        self.builder = TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.builder.start(tag, {key: value or "" for key, value in attrs})
        if tag == "meta":
            self.builder.end(tag)

    def handle_endtag(self, tag):
        assert self.builder.end(tag).tag == tag

    def handle_data(self, data):
        self.builder.data(data)


def parse(html):
    parser = Parser()
    parser.feed(html)
    return parser.builder.close()


def report(root, *findings):
    for finding in findings:
        files.write_finding(root / "findings" / finding.id / "finding.json", finding)
    return parse(page.render(contents.read(root)))


def text(element):
    return " ".join("".join(element.itertext()).split())


def of_class(element, name):
    return [each for each in element.iter() if name in each.get("class", "").split()]


def cells(document, operand):
    table = document.find(f".//table[@data-operand='{operand}']")
    dtypes = [text(each) for each in table.find("thead/tr")][1:]
    return {
        (text(body[0]), text(row[0]), dtype): cell.get("class").split()[1]
        for body in table.findall("tbody")
        for row in body[1:]
        for dtype, cell in zip(dtypes, row[1:], strict=True)
        if text(cell)
    }


def test_a_real_finding_comes_with_its_reproducer_and_leaves_the_corpus_alone(cli):
    library, case = kernels.build("wrong_value", cli.folder), cli.write("case.json", {"m": 4, "n": 2, "k": 1})
    (found,) = cli.json("shrink", case, "--target", library, status=1)["findings"]
    root = cli.folder / "gemmfuzz-corpus"
    files.write(root / "cases" / "unread.json", "not a case")
    before = {path: path.stat().st_mtime_ns for path in (root, *root.rglob("*"))}
    assert "1 finding, 0 campaigns" in cli("report", status=0).out
    assert {path: path.stat().st_mtime_ns for path in (root, *root.rglob("*"))} == before
    (article,) = parse((cli.folder / "gemmfuzz-report.html").read_text()).iter("article")
    finding = files.read(cli.folder / found["path"])
    assert of_class(article, "source")[0].text == verify.best(finding).source()
    assert of_class(article, "markdown")[0].text == markdown.report(finding)
    for part in (finding.title, finding.cause, "ldc=3 passes", "repro.c is verified"):
        assert part in text(article)
    assert "1 of 8 elements of C wrong" in text(of_class(article, "elements")[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("--corpus", "gone"), "gone does not exist"), (("--corpus", ".", "-o", "."), "cannot write the report to .")],
)
def test_a_missing_corpus_or_an_unwritable_page_is_one_line(cli, arguments, message):
    (line,) = cli("report", *arguments, status=2).err.splitlines()
    assert (message in line, list(cli.folder.iterdir())) == (True, [])


def test_users_text_stays_text_and_nothing_is_fetched(tmp_path):
    record = begin(Spec("blas", f"/{HOSTILE.replace('/', '')}"), versions={HOSTILE: HOSTILE})
    record.stop_reason = HOSTILE
    record.grid["a", Band("stride", HOSTILE, (HOSTILE,)), "f32", "pass"] = 1
    record.save(tmp_path)
    evidence = Evidence(
        HOSTILE, (HOSTILE,), Observation(WRONG, fault=Fault(HOSTILE, HOSTILE, Location("a", "past", 0)))
    )
    words = dict.fromkeys(("title", "cause", "entry_point"), HOSTILE)
    hostile = replace(FINDING, **words, evidence=evidence, versions={HOSTILE: HOSTILE})
    hostile = replace(hostile, experiments=(Experiment(HOSTILE, CASE, HOSTILE),))
    links = ["javascript:alert(1)//https://x", "data:text/html,x", "//example.org", HOSTILE, 'https://example.org/?"&<']
    document = report(tmp_path, *(replace(hostile, id=f"x{n}", link=x, known=True) for n, x in enumerate(links)))
    (script,) = document.iter("script")
    policy = document.find(".//meta[@http-equiv]").get("content")
    assert base64.b64encode(hashlib.sha256(script.text.encode()).digest()).decode() in policy
    assert not [each for each in document.iter() if each.tag in ("img", "link") or "src" in each.attrib]
    anchors = {f"#{each.get('id')}" for each in document.iter()}
    assert [each.get("href") for each in document.iter("a") if each.get("href") not in anchors] == links[-1:]
    assert text(document.find(".//article/h3")) == "known " + HOSTILE[:-4] + r"\x00\x1b\u202e\ud800"


def test_the_map_and_the_landings_show_the_evidence(tmp_path):
    document = report(tmp_path, FINDING)
    rows = of_class(document, "elements")[0].findall(".//tbody/tr")
    assert [[text(each) for each in row] for row in rows[-2:]] == [
        ["12–13", "", "", "", "0"],  # noqa: RUF001
        ["14–15", "", "●★", "◐", "3"],  # noqa: RUF001
    ]
    write, read = of_class(document, "landing")
    assert "144 bytes into C, in the padding after stored column 1" in text(write)
    start, width = (float(write.find(".//rect").get(key)[:-1]) for key in ("x", "width"))
    inside, before = (float(of_class(each, "hit")[0].get("x")[:-1]) for each in (write, read))
    assert (inside, 0 < before < start) == (start + width * 144 / 240, True)


@settings(max_examples=100)
@given(st.integers(1, 20), st.integers(1, 20), st.data())
def test_a_map_claims_only_what_is_true(m, n, data):
    corners = st.tuples(*[st.integers(0, size - 1) for size in (m, m, n, n)])
    boxes = data.draw(st.lists(corners, min_size=1, max_size=3))
    bad = {(i, j) for a, b, c, d in boxes for i in range(a, max(a, b) + 1) for j in range(c, max(c, d) + 1)}
    seen = {"count": len(bad), "first": min(bad)}
    for axis, (key, size) in enumerate((("row_bands", m), ("column_bands", n))):
        seen[key] = [sum(each[axis] * 8 // size == band for each in bad) for band in range(8)]
    drawing = element_map(Case(m=m, n=n, k=1).output, replace(WRONG, **seen), "wrong")
    for row, blocks in zip(drawing.rows, drawing.blocks, strict=True):
        for column, block in zip(drawing.columns, blocks, strict=True):
            truth = [(i, j) in bad for i in row.lines for j in column.lines]
            assert {"all": all(truth), "some": any(truth), "clean": not any(truth), "maybe": True}[block.state]


def places(value, path=()):
    yield path
    for key, each in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from places(each, (*path, key))


@pytest.mark.parametrize("odd", [None, -1, 10**400, float("nan"), [[]]], ids=lambda x: repr(x)[:8])
def test_odd_evidence_is_refused_or_costs_at_most_its_map(tmp_path, odd):
    findings, stored = [], json.loads(json.dumps(finding_file.to_json(FINDING)))
    for *path, last in filter(None, places(stored["evidence"])):
        part = evidence = copy.deepcopy(stored["evidence"])
        for key in path:
            part = part[key]
        part[last] = odd
        if last not in range(1, 7):  # the middle bands are like the first
            with suppress(BadInput):
                findings.append((tmp_path, finding_file.from_json(stored | {"evidence": evidence})))
    articles = list(parse(page.render(contents.Contents(tmp_path, findings, [], 0, 0))).iter("article"))
    assert len({each.get("id") for each in articles}) == len(findings)
    assert all(of_class(each, "source") for each in articles)


def test_what_cannot_be_drawn_or_written_is_said(tmp_path):
    edited = replace(FINDING, target=Spec("openblas"), entry_point="system", case=Case(m=2, n=2, k=1), control=None)
    (article,) = report(tmp_path, replace(edited, evidence=Evidence(observation=Observation(WRONG)))).iter("article")
    assert "no positions that fit this case" in text(article)
    assert "entry_point is not the name of a BLAS function" in text(article)


def test_the_grid_tells_each_kind_of_untested_cell_apart(tmp_path):
    domain = Domain(operator=GEMM, types=plain("f32", "f16", "i8", "f64"))
    first, second = (begin(domain=domain, clauses=["dtype=f32,f16,i8"]) for _ in range(2))
    first.grid.update(("a", format1._band("lda ≥ 2^31 bytes"), "f32", outcome) for outcome in ("pass", "skipped"))
    first.grid.update(
        [
            ("a", format1._band("lda × 8 ≥ 2^31 bytes"), "f32", "pass"),
            ("a", format1._band("m × k ≥ 2^31 bytes"), "f32", "skipped"),
        ]
    )
    first.grid.update(
        [("a", format1._band("lda × k ≥ 2^31 elements"), "f16", "avoided"), ("a", SMALL, "i8", "refused")]
    )
    second.grid.update(
        [
            ("a", format1._band("lda × 64 ≥ 2^31 bytes"), "f32", "failed"),
            ("a", format1._band("lda just below 2^32 bytes"), "f32", "pass"),
        ]
    )
    first.save(tmp_path), second.save(tmp_path)
    document = report(tmp_path)
    found = cells(document, "a")
    assert found == {
        ("ld", "2^31 bytes", "f32"): "pass",
        ("ld × tile", "2^31 bytes", "f32"): "failed",
        ("rows × columns", "2^31 bytes", "f32"): "skipped",
        ("ld × columns", "2^31 elements", "f16"): "avoided",
        ("Below the edges", "everyday", "i8"): "refused",
        ("Below the edges", "just below", "f32"): "pass",
    }
    assert [each.get("data-operand") for each in of_class(document, "grid")] == ["a"]
    assert "No campaign on this target has run the checklist" in text(document)


def test_the_latest_checklist_is_shown_with_what_only_left_out(tmp_path):
    domain = Domain(operator=GEMM, types=plain("f32", "f64"))
    older, newer, without = (begin(domain=domain, clauses=["dtype=f32"]) for _ in range(3))
    rows = [Row("gemm", "size", "c", "n", edge) for edge in EDGES[2:]]
    older.checklist = [RowResult(rows[0], "passed", required=True)]
    newer.checklist = [
        RowResult(rows[0], required=True, why=HOSTILE[:40], memory=9 << 30),
        RowResult(rows[1], "declined"),
    ]
    for record in (older, newer, without):
        record.save(tmp_path)
    document = report(tmp_path)
    assert [text(each) for each in of_class(of_class(document, "checklist")[0], "cell")] == ["not run*", "declined"]
    for part in (
        "1 of 2 rows checked, with 0 of the 1 required",
        "--memory 9GiB would reach it",
        "--only left out f64",
    ):
        assert part in text(document)
    assert len(list(document.iter("script"))) == 1


@pytest.mark.parametrize(
    "domain", [planted.DOMAIN, Domain(operator=GEMM, types=plain("f32", "i8"))], ids=["wide", "narrow"]
)
def test_every_band_of_a_generated_case_has_a_cell(domain):
    record = begin(domain=domain)
    for case in map(draw_case, [RandomChoices(1)] * 600, [[domain]] * 600):
        for operand in case.tensors:
            record.grid.update((operand.name, band, case.dtype, "skipped") for band in bands(operand))
    assert len(record.grid) > 50
    dtypes, tables = grid.tested(record.grid)
    for operand, band, dtype, _ in record.grid:
        group, edge = grid.boundary(band)
        rows = next(each.groups for each in tables if each.operand == operand)[group.title]
        (row,) = (each for each in rows if each.label == str(edge or group.label))
        assert row.cells[dtypes.index(dtype)].state == "skipped", (operand, band, dtype)


def test_resumed_campaigns_are_laid_end_to_end_for_each_target(tmp_path):
    first, second, other = begin(), begin(versions={"device": "another"}), begin(Spec("numpy"))
    for record, samples in ((first, [(0, 0, 0), (30, 100, 20)]), (second, [(0, 0, 20), (10, 50, 40)])):
        for sample in samples:
            record.sample(*sample, 0, 0)
    for record in (first, second, other):
        record.save(tmp_path)
    demo, numpy = of_class(report(tmp_path), "target")
    features, cases = of_class(demo, "chart")
    assert features.find(".//polyline").get("points") == "0.0,100.0 75.0,50.0 75.0,50.0 100.0,0.0"
    assert (text(cases[0]), of_class(cases, "resumed")[0].get("x1")) == ("Cases checked 150", "75.0%")
    assert "2 different versions" in text(demo)
    assert (of_class(numpy, "chart"), "still running, or killed" in text(numpy)) == ([], True)


def test_many_campaigns_make_no_larger_a_page(tmp_path):
    target, record = contents.TargetRow("demo"), begin(domain=Domain(operator=GEMM, types=plain("f32")))
    for second in range(10):
        record.sample(second, second, second, 0, 0)
    for _ in range(3000):
        target.add(record)
    html = page.render(contents.Contents(tmp_path, [], [target], 0, 0))
    assert len(html) < 100_000
    assert "3,000 campaigns checked 27,000 cases" in text(parse(html))
