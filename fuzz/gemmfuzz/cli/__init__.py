"""The command line. Each verb is a file, and holds no logic."""

import os
import sys
from typing import NoReturn

from gemmfuzz.results import outcome
from gemmfuzz.results.outcome import Exit, Outcome
from gemmharness.model import HarnessError, printable


def main() -> NoReturn:
    if sys.platform != "linux":
        _fail(Exit.COULD_NOT_TEST, f"gemmfuzz runs on Linux only, and this is {sys.platform}")
    try:
        _dispatch()
    except KeyboardInterrupt as error:  # during start-up, before a verb has taken the signal over
        _fail(Exit.COULD_NOT_TEST, outcome.of_error(error).why)


def _dispatch() -> NoReturn:
    import click

    from gemmfuzz.cli.group import gemmfuzz

    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        sys.exit(gemmfuzz.main(prog_name="gemmfuzz", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(Exit.BAD_INPUT)
    except click.ClickException as error:
        _fail(Exit.BAD_INPUT, " ".join(error.format_message().split()))
    except click.Abort:
        raise KeyboardInterrupt from None
    except Exception as error:
        meaning, why = outcome.of_error(error)
        if meaning == Outcome.OWN_ERROR:
            if os.environ.get("GEMMFUZZ_TRACEBACK"):
                sys.excepthook(type(error), error, error.__traceback__)
            detail = error if isinstance(error, HarnessError) else f"{why} (set GEMMFUZZ_TRACEBACK=1 to see where)"
            why = f"error in gemmfuzz itself: {detail}"
        _fail(outcome.exit_status([meaning]), why)


def _fail(status: Exit, message: object) -> NoReturn:
    print(f"gemmfuzz: {printable(message)}", file=sys.stderr)
    sys.exit(status)
