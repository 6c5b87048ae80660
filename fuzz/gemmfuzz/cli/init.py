from pathlib import Path

import click

from gemmfuzz.cli import starters
from gemmfuzz.cli.console import Console
from gemmfuzz.findings.command import command
from gemmfuzz.results.outcome import Exit
from gemmharness.model import listed


@click.command()
@click.argument("kind", type=click.Choice(starters.KINDS))
def init(kind: str) -> Exit:
    """Write a starter for fuzzing your own kernel, in this folder."""
    paths = starters.write(kind, Path())
    Console().say(f"Wrote {listed([str(path) for path in paths])}. Next: {command('run', paths[0])}")
    return Exit.OK
