"""Stations on a Ray cluster: an actor for each GPU or CPU. The corpus stays with the campaign."""

import hashlib
import logging
import os
import re
import signal
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gemmfuzz.doctor import version
from gemmfuzz.stations.host import Answer, Host
from gemmfuzz.stations.remote import TICK, RemoteStation
from gemmharness.budget import Budget
from gemmharness.errors import BadInput, CannotTest, OutOfReach, shown
from gemmharness.harness import Options
from gemmharness.targets import Spec

try:
    import ray
except ImportError:
    raise CannotTest("--ray needs Ray: install gemmfuzz with its ray extra") from None

_CONNECT_SECONDS = 5
_START_SECONDS = 120


@contextmanager
def stations(
    address: str, spec: Spec, options: Options, budget: Budget, workers: int | None
) -> Iterator[list["RayStation"]]:
    _connect(address)
    try:
        resource = "GPU" if spec.device == "cuda" else "CPU"
        slots = int(ray.cluster_resources().get(resource, 0))  # type: ignore[no-untyped-call, unused-ignore]
        if not slots:
            raise CannotTest(f"{spec} needs a {resource}, and the Ray cluster at {address} has none")
        count = workers or slots
        sharing = -(-count // slots) if spec.device == "cuda" else 1
        yield [RayStation(number, sharing, spec, options, budget) for number in range(count)]
    finally:
        ray.shutdown()


def _connect(address: str) -> None:
    """Ray would try a dead address for many minutes, and would take `local` as leave to start a cluster."""
    if parts := re.fullmatch(r"(?:ray://)?\[?([\w.:-]+?)\]?:(\d{1,5})", address):
        try:
            socket.create_connection((parts[1], int(parts[2])), _CONNECT_SECONDS).close()
        except (OSError, OverflowError, UnicodeError) as error:
            raise CannotTest(f"no Ray cluster answers at {address}: {error}") from None
    elif address != "auto":
        raise BadInput(f"--ray takes HOST:PORT or auto, not {shown(address)}")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ours = signal.getsignal(signal.SIGTERM)
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RuntimeError, ValueError) as error:
        raise CannotTest(f"cannot join the Ray cluster at {address}: {' '.join(str(error).split())[:300]}") from None
    finally:
        signal.signal(signal.SIGTERM, ours)


class Actor:
    def inspect(self, path: str) -> tuple[str, str, str]:
        """Its node, its version, and the digest of the file that it has at that path."""
        return socket.gethostname(), version("gemmfuzz"), _digest(path)

    def load(self, spec: Spec, options: Options, contents: bytes | None) -> None:
        self._host = Host(spec, options, "" if contents is None else _store(Path(spec.argument).name, contents))

    def answer(self, method: str, arguments: tuple[object, ...]) -> Answer:
        return self._host.answer(method, arguments)


class RayStation(RemoteStation):
    may_return = True

    def __init__(self, number: int, sharing: int, spec: Spec, options: Options, budget: Budget) -> None:
        """`sharing` actors take one GPU."""
        super().__init__(f"actor {number + 1}", str(number // sharing), spec, options, budget)
        self._number = number
        self._needs = {"num_gpus": 1 / sharing, "num_cpus": 0} if spec.device == "cuda" else {"num_cpus": 1}
        self._actor: Any = None

    def _start(self) -> None:
        self._actor = ray.remote(Actor).options(**self._needs).remote()
        path = self._spec.argument if self._spec.names_a_file else ""
        node, theirs, digest = self._get(self._actor.inspect.remote(path), _START_SECONDS)
        self.name = f"actor {self._number + 1} on {node}"
        if theirs != version("gemmfuzz"):
            raise CannotTest(f"{node} has gemmfuzz {theirs}, and this is {version('gemmfuzz')}")
        contents = None if digest == _digest(path) else Path(path).read_bytes()
        self._get(self._actor.load.remote(self._spec, self._options, contents))

    def _stop(self) -> None:
        if self._actor:
            ray.kill(self._actor)
        self._actor = None

    def _exchange(self, method: str, arguments: tuple[object, ...]) -> Answer:
        answer: Answer = self._get(self._actor.answer.remote(method, arguments))
        return answer

    def _get(self, reference: Any, seconds: float = float("inf")) -> Any:
        give_up = time.monotonic() + seconds
        try:
            while not ray.wait([reference], timeout=TICK)[0]:
                self._budget.check()
                if time.monotonic() > give_up:
                    raise OutOfReach(f"the Ray cluster had no room for an actor within {seconds:g} s")
            return ray.get(reference)
        except ray.exceptions.RayError as error:
            lines = [line.strip() for line in str(error).splitlines() if line.strip()]
            raise OutOfReach(f"{type(error).__name__}: {lines[-1][:300] if lines else ''}") from None


def _digest(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def _store(name: str, contents: bytes) -> str:
    """In memory, since an actor is killed with no chance to tidy up. Only a link of that name stays behind."""
    with open(descriptor := os.memfd_create(name), "wb", closefd=False) as file:
        file.write(contents)
    link = Path(tempfile.mkdtemp(prefix="gemmfuzz-"), name)
    link.symlink_to(f"/proc/{os.getpid()}/fd/{descriptor}")
    return str(link)
