"""A disposable Python process: forked by a server, dying with its creator, talking over a descriptor of its own."""

import contextlib
import os
import resource
import select
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from gemmharness.process.forkclient import Forked, output_file

_OUTPUT_TAIL = 4096
_SPIN_SECONDS = 0.001 if len(os.sched_getaffinity(0)) >= 4 else 0


class Died(Exception):
    """The child is gone."""


class Child:
    """The parent's end. The child calls `connect`."""

    def __init__(self, module: str, shared: Sequence[int] = (), environment: Mapping[str, str] | None = None) -> None:
        """It runs the module's `main`, in our folder and with `environment` added to ours."""
        self._output = output_file()
        self._process = Forked(module, shared, environment or {}, self._output)
        self._connection = Connection(self._process.socket.detach())
        self._poll = select.poll()
        self._poll.register(self._connection, select.POLLIN)

    @property
    def pid(self) -> int | None:
        """None before it has started and after it has ended."""
        return self._process.pid

    def fileno(self) -> int:
        """Readable when `receive` will return or raise."""
        return self._connection.fileno()

    def send(self, message: object) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` reports the death
            self._connection.send(message)

    def ready(self, seconds: float, *, spinning: bool = True) -> bool:
        """Whether `receive` will return or raise at once."""
        spinning = spinning and threading.active_count() <= 2  # or it would take the interpreter from another at work
        return (spinning and _spin(self._poll)) or bool(self._poll.poll(seconds * 1000))

    def receive(self) -> Any:
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError):
            raise Died from None

    def exit_status(self) -> int:
        """After `Died`: the exit status, or minus the signal."""
        while (status := self._process.status(10)) is None:
            self.kill()
        return status

    def last_output(self) -> str:
        self.gone()  # if its server has died, this fetches what the server printed
        start = max(os.fstat(self._output).st_size - _OUTPUT_TAIL, 0)
        lines = os.pread(self._output, _OUTPUT_TAIL, start).decode(errors="replace").strip().splitlines()
        return lines[-1][:200] if lines else ""

    def resident(self) -> int:
        """The bytes of host memory that it holds, other than mapped files."""
        try:
            _, resident, shared, *_ = Path(f"/proc/{self.pid}/statm").read_bytes().split()
        except (OSError, ValueError):
            return 0
        return (int(resident) - int(shared)) * resource.getpagesize()

    def forget_output(self) -> None:
        os.ftruncate(self._output, 0)

    def kill(self) -> None:
        self._process.kill()

    def gone(self) -> bool:
        return self._process.status(0) is not None

    def close(self) -> None:
        self._process.close()
        self._connection.close()
        os.close(self._output)


def _spin(poll: "select.poll") -> bool:
    """Waits a moment without sleeping, where there are cores to spare: waking a process can take longer than a case."""
    end = time.monotonic() + _SPIN_SECONDS
    while time.monotonic() < end:
        if poll.poll(0):
            return True
        os.sched_yield()
    return False


def requests(connection: Connection) -> Iterator[Any]:
    """In the child: each message from the parent."""
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    while True:
        _spin(poll)
        yield connection.recv()


def connect() -> tuple[Connection, list[int]]:
    """In the child: the connection to the parent, and the shared descriptors."""
    descriptor, *shared = map(int, sys.argv[1:])
    return Connection(descriptor), shared
