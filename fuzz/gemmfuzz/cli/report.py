from pathlib import Path

import click

from gemmfuzz.cli.console import Console
from gemmfuzz.cli.options import PATH, corpus_option
from gemmfuzz.results.outcome import Exit
from gemmfuzz.store.output import write_output
from gemmharness.model import count


@click.command()
@corpus_option
@click.option(
    "-o", "--output", type=PATH, metavar="FILE", default="gemmfuzz-report.html", show_default=True, help="The page."
)
def report(folder: Path, output: Path) -> Exit:
    """Write one HTML page of a corpus: its findings, its coverage, and what was never tested.

    It runs nothing, and changes nothing in the corpus.
    """
    from gemmfuzz.report import contents, page  # this imports Jinja, which most verbs never need

    found = contents.read(folder)
    write_output(output, page.render(found), "the report")
    Console().say(f"Wrote {output}: {count(len(found.findings), 'finding')}, {count(found.campaigns, 'campaign')}")
    return Exit.OK
