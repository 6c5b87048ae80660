"""Where compiled code is kept between runs."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_WRITABLE_BY_OTHERS = 0o022


def cache_folders() -> Iterator[Path]:
    """The best first. Code is loaded from them, so each is one that nobody else can write to or point elsewhere."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    temporary = Path(os.environ.get("TMPDIR") or "/tmp").absolute() / f"gemmfuzz-cache-{os.getuid()}"
    for folder in (home / "gemmfuzz", temporary) if home.is_absolute() else (temporary,):
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            status = folder.stat()
            if folder.lstat().st_uid == status.st_uid == os.getuid() and not status.st_mode & _WRITABLE_BY_OTHERS:
                yield folder
