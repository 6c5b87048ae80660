"""This process's fork servers, one for each module and environment, and the processes that they fork for it."""

import contextlib
import fcntl
import json
import os
import select
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from multiprocessing.util import Finalize

from gemmharness.process.memfile import memory_file

# Any other variable may act during an import, as OPENBLAS_CORETYPE does, and so needs a server of its own.
_READ_LATER = ("CUDA_VISIBLE_DEVICES", "PYTEST_CURRENT_TEST")
_MAX_SERVERS = 8  # beyond which the longest unused are stopped


def output_file() -> int:
    descriptor = memory_file("gemmfuzz-output")
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND)
    return descriptor


class _Server:
    def __init__(self, module: str, environment: Mapping[str, str]) -> None:
        self.users = 0
        self.output = output_file()
        self.control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "gemmharness.process.forkserver",
                    module,
                    str(os.getpid()),
                    str(theirs.fileno()),
                ],
                env=environment,
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self.output,
                stderr=self.output,
                start_new_session=True,  # Ctrl-C must not reach it and look like a crash
            )
        self.stop = Finalize(None, self._stop, exitpriority=0)  # unlike atexit, it runs in a pool's processes too

    def _stop(self) -> None:
        self.control.shutdown(socket.SHUT_WR)
        self.process.wait()
        self.control.close()
        os.close(self.output)


_servers: list[tuple[object, _Server]] = []  # the last used comes last
_lock = threading.RLock()


def _server_for(module: str, environment: Mapping[str, str]) -> _Server:
    key = (module, environment, os.sched_getaffinity(0))
    living = (server for its_key, server in _servers if its_key == key and server.process.poll() is None)
    chosen = next(living, None) or _Server(module, environment)
    others = [each for each in _servers if each[1] is not chosen]
    _servers[:] = [*others, (key, chosen)]
    for entry in others:
        if not entry[1].users and (len(_servers) > _MAX_SERVERS or entry[1].process.returncode is not None):
            _servers.remove(entry)
            entry[1].stop()
    return chosen


def _after_fork() -> None:
    """The servers stay with the parent."""
    for _, server in _servers:
        server.control.close()
    _servers.clear()
    _lock.release()


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork)


class Forked:
    """A process that runs a module's `main`. Making one does not wait for it to start."""

    def __init__(self, module: str, shared: Sequence[int], environment: Mapping[str, str], output: int) -> None:
        """Its arguments are its numbers for the other end of `self.socket`, and for the `shared` descriptors."""
        path = os.pathsep.join(os.path.abspath(folder) for folder in sys.path if folder)
        variables = {**os.environ, **environment, "PYTHONPATH": path}
        later = {name: variables.pop(name) for name in _READ_LATER if name in variables}
        self._output = output
        self._pid: int | None = None
        self._status: int | None = None
        with _lock, contextlib.ExitStack() as sent:  # a fork by another thread would keep the far ends open
            self._server = _server_for(module, variables)
            folder = os.open(".", os.O_PATH)
            sent.callback(os.close, folder)
            self._lifeline, lifeline = socket.socketpair(type=socket.SOCK_SEQPACKET)
            self.socket, theirs = socket.socketpair()
            descriptors = [sent.enter_context(lifeline).fileno(), folder, output, sent.enter_context(theirs).fileno()]
            with contextlib.suppress(ConnectionError):  # `status` reports the server's death
                socket.send_fds(self._server.control, [json.dumps(later).encode()], [*descriptors, *shared])
            self._server.users += 1
        self._poll = select.poll()
        self._poll.register(self._lifeline, select.POLLIN)

    @property
    def pid(self) -> int | None:
        """None before it has started and after it has ended."""
        return self._pid if self.status(0) is None else None

    def status(self, seconds: float | None) -> int | None:
        """Its exit status, or minus the signal, if it ends within that time."""
        while self._status is None and self._poll.poll(seconds and seconds * 1000):
            message = self._lifeline.recv(32)
            if not message and self._pid:  # it was killed by its server's death
                self._server.process.wait()
                self._status = -signal.SIGKILL
            elif not message:  # the server died first, perhaps in an import
                self._status = self._server.process.wait()
                os.write(self._output, os.pread(self._server.output, 1 << 16, 0))
            elif self._pid is None:
                self._pid = int(message)
            else:
                self._status = int(message)
        return self._status

    def kill(self) -> None:
        """Has it killed, with all that it started, and does not wait."""
        if self._status is None:
            self._lifeline.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.kill()
        self.status(None)
        self._lifeline.close()
        with _lock:
            self._server.users -= 1
