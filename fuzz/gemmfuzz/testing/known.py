"""Whether a failure in a user's test is one of a corpus's known findings."""

from pathlib import Path
from tempfile import TemporaryDirectory

from gemmfuzz.findings.failure import Failure
from gemmfuzz.space.family import family
from gemmfuzz.store import corpus
from gemmfuzz.triage.bugs import Bug
from gemmfuzz.triage.register import belongs_to
from gemmfuzz.triage.triage import Triage
from gemmharness.harness import Harness
from gemmharness.model import BadInput, Call
from gemmharness.targets import Spec


def corpus_for(spec: Spec, given: Path | None) -> Path | None:
    """The one given; or else the usual one, in this folder or beside the target's file."""
    if given and not given.is_dir():
        raise BadInput(f"no corpus at {str(given)!r}")
    folders = filter(None, (Path.cwd(), spec.folder))
    return given or next((each / corpus.DEFAULT for each in folders if (each / corpus.DEFAULT).is_dir()), None)


def borrowing(harness: Harness, root: Path | None, scratch: Path) -> Triage:
    """It works in a copy of the marked findings, so a test changes no file."""
    stored = corpus.findings_in(root) if root else ()
    marked = (path for path, finding in stored if finding.known and belongs_to(finding, harness))
    triage = Triage(harness, corpus.scratch_corpus(marked, scratch), lambda bug: None, borrows=True)
    triage.recheck_corpus()
    return triage


class Known:
    def __init__(self, harness: Harness, root: Path) -> None:
        self._harness, self._scratch = harness, TemporaryDirectory(prefix="gemmfuzz-")
        self._triage = borrowing(harness, root, Path(self._scratch.name))

    def would_crash(self, placed: Call) -> Bug | None:
        """On a GPU, where that is costly, a case is not launched only to meet a known crash."""
        if not self._harness.spec.device.costly_faults or not self._triage.conditions:
            return None
        name = family(self._harness.probe(placed))
        known = next((each for each in self._triage.conditions if each.avoids(placed, name)), None)
        return self._triage.owner(known) if known else None

    def accounts_for(self, failure: Failure, *, shrinking: bool) -> Bug | None:
        if not any(bug.status == "known" for bug in self._triage.bugs):
            return None
        return self._triage.recognise(failure, shrinking=shrinking)
