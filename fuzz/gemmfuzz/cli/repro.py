from pathlib import Path

import click

from gemmfuzz import corpus, files
from gemmfuzz.cli import Exit
from gemmfuzz.cli.options import PATH
from gemmfuzz.finding import Finding
from gemmfuzz.repro import as_c
from gemmharness.errors import BadInput


@click.command()
@click.argument("path", metavar="FINDING", type=PATH)
@click.option("--as", "form", type=click.Choice(("c",)), default="c", help="C, or CUDA C++ for a GPU target.")
def repro(path: Path, form: str) -> Exit:
    """Write a finding's reproducer to standard output.

    FINDING is its folder, its finding.json, or its id in the default corpus.
    """
    path = next((each for each in (files.resolve(path), corpus.DEFAULT / "findings" / path) if each.exists()), path)
    if not path.exists():
        raise BadInput(f"{path} is no file or folder, and no finding's id in {corpus.DEFAULT}")
    finding = files.read(path / files.FINDING_FILE if path.is_dir() else path)
    if not isinstance(finding, Finding):
        raise BadInput(f"{path} is a case, not a finding; `gemmfuzz shrink` makes a finding of a case that fails")
    click.echo(as_c(finding).encode(), nl=False)
    return Exit.OK
