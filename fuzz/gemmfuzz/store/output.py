"""Writing a file that the user has named on the command line."""

import os
from pathlib import Path

from gemmfuzz.store import files
from gemmharness.model import BadInput


def write_output(path: Path, text: str, what: str) -> None:
    """Whole or not at all. That takes a rename, which must replace neither a link nor a device."""
    try:
        if why := _objection(path):
            raise BadInput(f"cannot write {what} to {path}: {why}")
        files.write(Path(os.path.realpath(path)), text)
    except (FileExistsError, NotADirectoryError):
        raise BadInput(f"cannot write {what} to {path}: part of that path is not a folder") from None
    except OSError as error:
        raise BadInput(f"cannot write {what} to {path}: {error.strerror}") from None


def _objection(path: Path) -> str:
    if path.suffix.lower() == ".json":
        return "that is the name of a case or a finding"
    if not path.exists():
        return ""
    if not path.is_file():
        return "it is a folder" if path.is_dir() else "it is not a regular file"
    return "" if os.access(path, os.W_OK) else "it is read-only"
