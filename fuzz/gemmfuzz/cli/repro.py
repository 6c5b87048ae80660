from collections.abc import Callable
from pathlib import Path

import click

from gemmfuzz import corpus
from gemmfuzz.cli import Exit
from gemmfuzz.cli.options import PATH, corpus_option
from gemmfuzz.finding import Finding
from gemmfuzz.repro import beyond_the_call, markdown, verify
from gemmfuzz.repro.programs import Program
from gemmfuzz.shapes import bench, gtest
from gemmfuzz.show import listed
from gemmharness.errors import printable

_WRITERS: dict[str, Callable[[Finding], str]] = {
    "markdown": markdown.report,
    "hipblaslt-bench": lambda finding: bench.write(finding.case) + "\n",
    "gtest-yaml": lambda finding: gtest.write({finding.id: finding.case}),
}


@click.command()
@click.argument("path", metavar="FINDING", type=PATH)
@click.option(
    "--as",
    "form",
    type=click.Choice(("c", "python", *_WRITERS)),
    help="c is CUDA C++ for a GPU target. Default: c for a library, python for a framework.",
)
@corpus_option
def repro(path: Path, form: str | None, folder: Path) -> Exit:
    """Write a finding's reproducer, a bug report, or its case for hipBLASLt's tools, to standard output.

    FINDING is its folder, its finding.json, or its id in the corpus.
    """
    _, finding = corpus.find_finding(path, folder)
    if form in _WRITERS:
        click.echo(_WRITERS[form](finding).encode(), nl=False)
        if form != "markdown" and (lost := beyond_the_call(finding)):
            click.echo(f"This may not show the bug, which also needs {listed(lost)}.", err=True)
        return Exit.OK
    program = Program.of(finding, form) if form else verify.best(finding)
    click.echo(program.source().encode(), nl=False)
    click.echo(printable(verify.status(program)), err=True)
    return Exit.OK
