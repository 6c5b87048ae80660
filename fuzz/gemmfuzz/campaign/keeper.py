"""The cases that a campaign keeps for their coverage, in a folder that belongs to its target."""

import hashlib
import os
import threading
from contextlib import ExitStack, suppress

from gemmfuzz import files
from gemmfuzz.campaign.messages import Reach
from gemmfuzz.corpus import Corpus, file_name, plain_name
from gemmfuzz.cover import Cover
from gemmharness.harness import Harness


class Keeper(ExitStack):
    """It removes only files of that folder that it could have written, and only while no other campaign does."""

    def __init__(self, corpus: Corpus, harness: Harness) -> None:
        super().__init__()
        self._folder = corpus.root / "cases" / "kept" / _folder_name(harness)
        own = corpus.lines.get(str(self._folder), {})
        self.stored = [line for name, line in own.items() if name == file_name(line)]
        self.given = [line for name, line in own.items() if name != file_name(line)]  # by the user
        self.foreign: list[str] = []  # kept for other targets and versions
        for folder, lines in corpus.lines.items():
            if folder != str(self._folder):
                is_kept = os.path.dirname(folder) == str(self._folder.parent)
                (self.foreign if is_kept else self.given).extend(lines.values())
        self.cover, self.kernels = Cover(), set[str]()
        self._lock = threading.Lock()
        self._changes: dict[str, str | None] = {}  # by file: the line to write, or None to remove it
        self._prunes = False

    def add(self, reach: Reach, *, stored: bool = False) -> list[int]:
        """Gives the features that are new."""
        name, new = file_name(reach.line), self.cover.new_among(reach.features)
        self.kernels.update(reach.kernels)
        needless = self.cover.add(name, reach.features) if new else [name] * stored
        with self._lock:
            if new and not stored:
                self._changes[name] = reach.line
            for each in needless:
                self._changes[each] = None
        return new

    def flush(self) -> None:
        """Writes before it removes, so that a kill loses no coverage."""
        with self._lock:
            changes, self._changes = self._changes, {}
        for name, line in changes.items():
            if line:
                files.write(self._folder / name, line + "\n")
        needless = [name for name, line in changes.items() if not line]
        for name in needless if needless and self._may_prune() else ():
            with suppress(FileNotFoundError):
                (self._folder / name).unlink()

    def _may_prune(self) -> bool:
        """Two campaigns could each remove the case that the other relies on."""
        if not self._prunes and self._folder.is_dir():
            with ExitStack() as attempt:
                if attempt.enter_context(files.lock(self._folder, wait=False)):
                    self._prunes = True
                    self.push(attempt.pop_all())
        return self._prunes


def _folder_name(harness: Harness) -> str:
    """Kernels differ from one version or GPU to the next, and so do the cases that are needless."""
    name, description = plain_name(harness.spec), harness.description
    if not description.names_kernels:
        return name
    build = [description.versions.get(key) for key in ("version", "architecture")]
    return f"{name}-{hashlib.sha256(repr(build).encode()).hexdigest()[:6]}"
