"""A disposable Python process: started by exec, dying with its parent, talking over a descriptor of its own."""

import contextlib
import ctypes
import fcntl
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_OUTPUT_TAIL = 4096
_SPIN_SECONDS = 0.002 if len(os.sched_getaffinity(0)) >= 4 else 0


class Died(Exception):
    """The child is gone."""


class Child:
    """The parent's end. The child calls `connect`."""

    def __init__(self, module: str, shared: Sequence[int] = (), environment: Mapping[str, str] | None = None) -> None:
        """It runs the module's `main`, with `environment` added to ours."""
        ours, theirs = socket.socketpair()
        self._output = os.memfd_create("gemmfuzz-output")
        fcntl.fcntl(self._output, fcntl.F_SETFL, os.O_APPEND)
        with theirs:
            descriptors = (theirs.fileno(), *shared)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(os.getpid()), *map(str, descriptors)],
                env=os.environ | dict(environment or {}) | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                start_new_session=True,  # Ctrl-C must not reach it and look like a crash
            )
        self._connection = Connection(ours.detach())
        self._poll = select.poll()
        self._poll.register(self._connection, select.POLLIN)

    def fileno(self) -> int:
        """Readable when `receive` will return or raise."""
        return self._connection.fileno()

    def send(self, message: object) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` reports the death
            self._connection.send(message)

    def ready(self, seconds: float) -> bool:
        """Whether `receive` will return or raise at once."""
        return _spin(self._poll) or bool(self._poll.poll(seconds * 1000))

    def receive(self) -> Any:
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError):
            raise Died from None

    def exit_status(self) -> int:
        """After `Died`: the exit status, or minus the signal."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.wait(10)
        self.kill()
        return self._process.wait()

    def last_output(self) -> str:
        start = max(os.fstat(self._output).st_size - _OUTPUT_TAIL, 0)
        lines = os.pread(self._output, _OUTPUT_TAIL, start).decode(errors="replace").strip().splitlines()
        return lines[-1][:200] if lines else ""

    def resident(self) -> int:
        """The bytes of host memory that it holds, other than mapped files."""
        try:
            _, resident, shared, *_ = Path(f"/proc/{self._process.pid}/statm").read_bytes().split()
        except (OSError, ValueError):
            return 0
        return (int(resident) - int(shared)) * resource.getpagesize()

    def forget_output(self) -> None:
        os.ftruncate(self._output, 0)

    def kill(self) -> None:
        if self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def gone(self) -> bool:
        return self._process.poll() is not None

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._connection.close()
        os.close(self._output)


def _spin(poll: "select.poll") -> bool:
    """Waits a moment without sleeping, where there are cores to spare: waking a process can take longer than a case."""
    end = time.monotonic() + _SPIN_SECONDS
    while time.monotonic() < end:
        if poll.poll(0):
            return True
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
    parent, descriptor, *shared = map(int, sys.argv[1:])
    prctl = ctypes.CDLL(None).prctl
    prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(1)
    # Crashes are routine here, and a core file would span the moats. A piped core handler ignores the limit.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    prctl(_PR_SET_DUMPABLE, ctypes.c_ulong(0))
    os.set_inheritable(descriptor, False)
    return Connection(descriptor), shared
