"""Commands for the user to paste."""

import os
import shlex


def command(*arguments: object) -> str:
    """`scripts/gemmfuzz` names itself in the environment, since its user has no `gemmfuzz` on PATH."""
    return shlex.join([os.environ.get("GEMMFUZZ_PROGRAM", "gemmfuzz"), *map(str, arguments)])
