"""This installation, as its user would name it."""

import os
import shlex
from importlib import metadata


def command(*arguments: object) -> str:
    """`scripts/gemmfuzz` names itself in the environment, since its user has no `gemmfuzz` on PATH."""
    return shlex.join([os.environ.get("GEMMFUZZ_PROGRAM", "gemmfuzz"), *map(str, arguments)])


def version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "(not installed)"
