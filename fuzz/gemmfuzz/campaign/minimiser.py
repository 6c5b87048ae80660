"""The cases that a campaign keeps for their coverage, in a folder that belongs to its target."""

import hashlib
import os
import threading
from contextlib import ExitStack, suppress

from gemmfuzz.campaign.cover import Cover
from gemmfuzz.campaign.messages import Reach
from gemmfuzz.generate.coverage import is_a_step
from gemmfuzz.store import files
from gemmfuzz.store.corpus import KEPT, Corpus, file_name, plain_name
from gemmharness.harness import Harness

_BY_LINES = "lines-"


class Minimiser(ExitStack):
    """It removes only files of that folder that it could have written, and only while no other campaign does."""

    def __init__(self, corpus: Corpus, harness: Harness) -> None:
        super().__init__()
        self._folder = corpus.root / "cases" / KEPT / _folder_name(harness)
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
        self._lines: dict[str, str] = {}  # of the cover, by file
        self._unwritten: set[str] = set()
        self._needless: set[str] = set()  # files that may be on disk
        self._prunes = False

    def add(self, reach: Reach, *, stored: bool = False) -> list[int]:
        """Gives the features that are new."""
        name, new = file_name(reach.line), self.cover.new_among(reach.features)
        self.kernels.update(reach.kernels)
        if steps := [each for each in new if is_a_step(each)]:
            self._pin(f"{_BY_LINES}{name}", reach.line, steps)
        plain = [each for each in reach.features if not is_a_step(each)]
        needless = self.cover.add(name, plain) if len(new) > len(steps) else [name] * stored
        with self._lock:
            if len(new) > len(steps):
                self._lines[name] = reach.line
                self._needless.discard(name)
                self._unwritten.update([] if stored else [name])
            for each in needless:
                self._lines.pop(each, None)
                self._unwritten.discard(each)
                self._needless.add(each)
        return new

    def _pin(self, name: str, line: str, steps: list[int]) -> None:
        """Only a run tells which lines a case reaches, so its file is named like a user's: run first, and kept."""
        self.cover.add(name, steps)
        with self._lock:
            self._lines[name] = line
            self._unwritten.update([] if line in self.given else [name])

    def flush(self) -> None:
        """Writes before it removes, so that a kill loses no coverage."""
        if self._needless and not self._prunes:
            self._try_to_prune()
        with self._lock:
            lines, self._unwritten = {name: self._lines[name] for name in self._unwritten}, set()
            needless, self._needless = (self._needless, set()) if self._prunes else (set(), self._needless)
        for name, line in lines.items():
            files.write(self._folder / name, line + "\n")
        for name in needless:
            with suppress(FileNotFoundError):
                os.unlink(os.path.join(self._folder, name))

    def _try_to_prune(self) -> None:
        """Two campaigns could each remove the case that the other relies on, so they take turns."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as attempt:
            if attempt.enter_context(files.lock(self._folder, wait=False)):
                self._prunes = True
                self.push(attempt.pop_all())
                present = os.listdir(self._folder)
                with self._lock:
                    self._unwritten |= self._lines.keys() - present  # the last to prune may have removed them


def _folder_name(harness: Harness) -> str:
    """Kernels differ from one version or GPU to the next, and so do the cases that are needless."""
    name, description = plain_name(harness.spec), harness.description
    if not description.names_kernels:
        return name
    build = [description.versions.get(key) for key in ("version", "architecture")]
    return f"{name}-{hashlib.sha256(repr(build).encode()).hexdigest()[:6]}"
