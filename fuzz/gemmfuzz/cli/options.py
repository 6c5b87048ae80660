"""The options that several verbs share."""

import functools
import secrets
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from gemmfuzz.results import junit
from gemmfuzz.results.outcome import Exit
from gemmfuzz.shapes import hipblaslt
from gemmfuzz.store import corpus
from gemmharness.harness import DEFAULT_TIMEOUT
from gemmharness.model import DEFAULT_MAX_FAULTS, GUARDS, MAX_INT, BadInput, Budget, amounts

Command = TypeVar("Command", bound=Callable[..., Any])


class Amount(click.ParamType):  # type: ignore[type-arg, unused-ignore]  # generic only in newer clicks
    """A number above zero and a unit."""

    def __init__(self, read: Callable[[object], float]) -> None:
        self.name, self._read = read.__name__, read

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return self._read(value)
        except BadInput as error:
            self.fail(str(error), param, ctx)


DURATION, SIZE = Amount(amounts.duration), Amount(amounts.size)
DEFAULT_SECONDS = 60  # of --time
SEED = click.IntRange(0, MAX_INT)
PATH = click.Path(path_type=Path, readable=False)

corpus_option = click.option(
    "--corpus",
    "folder",
    type=PATH,
    default=corpus.DEFAULT,
    show_default=True,
    help="Where cases and findings are kept.",
)
target_option = click.option(
    "--target", metavar="TARGET", help="Default: a finding's own target; for a case, the one that `run` would choose."
)
arch_option = click.option(
    "--arch",
    type=click.Choice(hipblaslt.ARCHITECTURES),
    metavar="gfx942",
    help="The AMD GPU that hipBLASLt's tools will run on. It decides which types there are, and fp8's kind.",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="One JSON object on standard output; text on standard error."
)
only_option = click.option(
    "--only", "clauses", multiple=True, metavar="KEY=VALUES", help="Narrow the cases, as in dtype=f16,bf16."
)
seed_option = click.option(
    "--seed", type=SEED, metavar="N", default=lambda: secrets.randbelow(1 << 31), help="Default: random, and printed."
)
max_faults_option = click.option(
    "--max-faults",
    type=click.IntRange(0),
    help=f"Stop after this many GPU faults, those of confirming and shrinking included. Default: {DEFAULT_MAX_FAULTS}, "
    "which `run` and `diff` slowly earn back rather than stop.",
)


def harness_options(command: Command) -> Command:
    for option in (
        json_option,
        click.option("--guard", type=click.Choice(("auto", *GUARDS)), default="auto", show_default=True),
        max_faults_option,
        click.option(
            "--timeout",
            type=DURATION,
            default=f"{DEFAULT_TIMEOUT:g}s",
            show_default=True,
            help="How long a small call may take before it counts as a hang.",
        ),
        click.option("--memory", type=SIZE, help="For all workers on a device. Default: half of what is free."),
        click.option("--devices", metavar="0,1|all", help="The GPUs to search on. Other verbs use the first."),
    ):
        command = option(command)
    return command


def junit_option(command: Callable[..., None]) -> Callable[..., Exit]:
    """Gives the verb a `suite` to fill, which gives its exit status and is written however the verb ends."""

    @click.option("--junit", "junit_path", type=PATH, metavar="FILE", help="Write the results as JUnit XML, for CI.")
    @functools.wraps(command)
    def with_suite(junit_path: Path | None, **arguments: Any) -> Exit:
        with junit.writing(junit_path, command.__name__) as suite:
            command(suite=suite, **arguments)
        return suite.status

    return with_suite


def interruptible(budget: Budget) -> Budget:
    """Makes Ctrl-C and SIGTERM end the work in order, with findings saved and a summary."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: budget.interrupt())
    return budget


workers_option = click.option(
    "--workers",
    type=click.IntRange(1, 1024),
    help="Searches side by side. Default: one a device, or up to three for `run` on a large GPU.",
)
