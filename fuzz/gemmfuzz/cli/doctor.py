import click

from gemmfuzz.cli import Exit
from gemmfuzz.cli.console import Console
from gemmfuzz.cli.options import interruptible
from gemmfuzz.doctor import checks
from gemmharness.budget import Budget


@click.command()
def doctor() -> Exit:
    """Show what works on this machine, and what is missing."""
    console, broken = Console(), False
    for check in checks(interruptible(Budget())):
        broken |= check.state == "broken"
        console.say(f"{check.state:6} {check.name:10} {check.detail}")
    return Exit.COULD_NOT_TEST if broken else Exit.OK
