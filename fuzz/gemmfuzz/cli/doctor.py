import click

from gemmfuzz.cli.checks import checks
from gemmfuzz.cli.console import Console
from gemmfuzz.cli.options import interruptible
from gemmfuzz.results.outcome import Exit
from gemmharness import targets
from gemmharness.model import Budget


@click.command()
def doctor() -> Exit:
    """Show what works on this machine, and what is missing. Exits 3 if the default target cannot be tested."""
    console, broken = Console(), False
    for check in checks(interruptible(Budget())):
        broken |= check.state == "broken" and check.name == targets.default()[0].name
        console.say(f"{check.state:6} {check.name:10} {check.detail}")
    return Exit.COULD_NOT_TEST if broken else Exit.OK
