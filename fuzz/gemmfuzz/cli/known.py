from pathlib import Path

import click

from gemmfuzz.cli.console import Console
from gemmfuzz.cli.options import PATH, corpus_option
from gemmfuzz.results.outcome import Exit
from gemmfuzz.store import corpus
from gemmharness.model import BadInput, shown

_MAX_LINK = 2048


@click.command()
@click.argument("given", metavar="FINDING", type=PATH)
@click.option("--link", metavar="URL", help="Where the bug is reported.")
@click.option("--undo", is_flag=True, help="Take the mark off.")
@corpus_option
def known(given: Path, link: str | None, undo: bool, folder: Path) -> Exit:
    """Mark a finding as known, so that `run` and `replay` exit 0 for it, and for no other bug.

    The mark lasts until `run` sees the finding fixed.

    FINDING is its folder, its finding.json, or its id in the corpus.
    """
    if link and (len(link) > _MAX_LINK or not link.isprintable()):
        raise BadInput(f"--link is {shown(link)}, but must be one line of at most {_MAX_LINK:,} characters")
    finding = corpus.mark(given, folder, known=not undo, link=link and link.strip())
    Console().say(f"{finding.id} is {'no longer' if undo else 'now'} known: {finding.title}")
    return Exit.OK
