"""The command line. Each verb is a file, and holds no logic."""

import os
import sys
from enum import IntEnum
from typing import NoReturn

from gemmharness.errors import BadInput, CannotTest, HarnessError, printable


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    COULD_NOT_TEST = 3
    OWN_ERROR = 4


def main() -> NoReturn:
    if sys.platform != "linux":
        _fail(Exit.COULD_NOT_TEST, f"gemmfuzz runs on Linux only, and this is {sys.platform}")
    try:
        _dispatch()
    except KeyboardInterrupt:  # during start-up, before a verb has taken the signal over
        _fail(Exit.COULD_NOT_TEST, "stopped before the work was done (interrupted)")


def _dispatch() -> NoReturn:
    import click

    from gemmfuzz.cli.group import gemmfuzz
    from gemmharness.budget import Stopped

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
    except BadInput as error:
        _fail(Exit.BAD_INPUT, error)
    except (CannotTest, OSError) as error:
        _fail(Exit.COULD_NOT_TEST, error)
    except (Stopped, click.Abort) as stop:
        _fail(Exit.COULD_NOT_TEST, f"stopped before the work was done ({str(stop) or 'interrupted'})")
    except Exception as error:
        if os.environ.get("GEMMFUZZ_TRACEBACK"):
            sys.excepthook(type(error), error, error.__traceback__)
        detail = error if isinstance(error, HarnessError) else f"{error!r} (set GEMMFUZZ_TRACEBACK=1 to see where)"
        _fail(Exit.OWN_ERROR, f"error in gemmfuzz itself: {detail}")


def _fail(status: Exit, message: object) -> NoReturn:
    print(f"gemmfuzz: {printable(message)}", file=sys.stderr)
    sys.exit(status)
