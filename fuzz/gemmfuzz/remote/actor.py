"""The Ray actor: a `Host` on a node that may lack the target's file."""

import hashlib
import os
import pickle
import socket
import tempfile
from pathlib import Path

from gemmfuzz.campaign.nodes import Rig
from gemmfuzz.findings.command import version
from gemmfuzz.remote.host import Host
from gemmharness.process.memfile import memory_file


class Actor:
    def inspect(self, path: str) -> tuple[str, str, str]:
        """Its node, its version, and the digest of the file that it has at that path."""
        return socket.gethostname(), version("gemmfuzz"), digest(path)

    def load(self, rig: Rig, contents: bytes | None) -> None:
        self._host = Host(rig, "" if contents is None else _store(Path(rig.specs[0].argument).name, contents))

    def answer(self, request: bytes) -> bytes:
        """Pickled, so that the relay need not look inside."""
        return pickle.dumps(self._host.answer(pickle.loads(request)))


def digest(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def _store(name: str, contents: bytes) -> str:
    """In memory, since an actor is killed with no chance to tidy up. Only a link of that name stays behind."""
    with open(descriptor := memory_file("gemmfuzz-target"), "wb", closefd=False) as file:
        file.write(contents)
    link = Path(tempfile.mkdtemp(prefix="gemmfuzz-"), name)
    link.symlink_to(f"/proc/{os.getpid()}/fd/{descriptor}")
    return str(link)
