"""The fork server: imports one module, forks children that run its `main`, and outlives all that they start.

A request carries descriptors, the first of which is the child's lifeline. Over it go the child's pid and then its exit
status, and the child is killed when the other end is shut. The server ends with the process that started it.
"""

import contextlib
import ctypes
import gc
import importlib
import json
import os
import resource
import select
import signal
import socket
import sys
from pathlib import Path
from typing import NamedTuple

AHEAD = "GEMMFUZZ_IMPORT_AHEAD"  # a variable that names more modules for the server to import

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36
_MAX_REQUEST = 1 << 16
_MAX_DESCRIPTORS = 253
# What a module imports only once it runs. None of these loads a target or CUDA.
_AHEAD = {
    "gemmharness.worker.service": (
        "ml_dtypes",
        "gemmharness.backends.cpu.backend",
        *(f"gemmharness.targets.{name}" for name in ("blas", "demo", "frameworks", "planted")),
    )
}

_prctl = ctypes.CDLL(None).prctl
_prctl.argtypes = [ctypes.c_int, ctypes.c_ulong]


class ForkRequest(NamedTuple):
    variables: dict[str, str]
    folder: int
    output: int
    descriptors: list[int]


class Server:
    def __init__(self, creator: int, control: socket.socket) -> None:
        self._creator, self._control = creator, control
        self._lifelines: dict[int, socket.socket] = {}  # by pid
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._poll = select.poll()
        for each in (control, self._woken):
            self._poll.register(each, select.POLLIN)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())  # the thread that started us may have blocked some
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        # Only a wake-up, since it also comes when the thread that started us ends.
        _prctl(_PR_SET_PDEATHSIG, signal.SIGCHLD)
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)

    def serve(self) -> ForkRequest:
        """Returns only in a child."""
        while os.getppid() == self._creator:
            ready = dict(self._poll.poll())
            for pid, lifeline in self._lifelines.items():
                if lifeline.fileno() in ready:
                    self._poll.unregister(lifeline)
                    _kill(pid)
            if self._woken.fileno() in ready:
                self._woken.recv(4096)
                self._reap(os.WNOHANG)
            if self._control.fileno() in ready:
                message, descriptors, *_ = socket.recv_fds(self._control, _MAX_REQUEST, _MAX_DESCRIPTORS)
                if not message:
                    break
                if request := self._fork(message, *descriptors):
                    return request
        for pid in self._lifelines:
            _kill(pid)
        self._reap(0)
        os._exit(0)

    def _fork(self, message: bytes, lifeline: int, folder: int, output: int, *descriptors: int) -> ForkRequest | None:
        server = os.getpid()
        if pid := os.fork():
            for descriptor in (folder, output, *descriptors):
                os.close(descriptor)
            self._lifelines[pid] = socket.socket(fileno=lifeline)
            self._poll.register(lifeline, select.POLLIN)
            _tell(self._lifelines[pid], pid)
            return None
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != server:
            os._exit(1)
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.close(lifeline)
        for each in (self._control, self._woken, self._waker, *self._lifelines.values()):
            each.close()
        return ForkRequest(json.loads(message), folder, output, list(descriptors))

    def _reap(self, flags: int) -> None:
        """Reports each child that has ended, and kills what it left behind, which has become ours."""
        with contextlib.suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT | flags):
                _kill(ended.si_pid)  # its group, while the number cannot be reused
                _, status = os.waitpid(ended.si_pid, 0)
                for orphan in _children() - self._lifelines.keys():
                    _kill(orphan)
                if lifeline := self._lifelines.pop(ended.si_pid, None):
                    with contextlib.suppress(KeyError):
                        self._poll.unregister(lifeline)
                    _tell(lifeline, os.waitstatus_to_exitcode(status))
                    lifeline.close()


def _children() -> set[int]:
    try:
        return set(map(int, Path(f"/proc/self/task/{os.getpid()}/children").read_bytes().split()))
    except OSError:
        return set()  # not every kernel lists them


def _kill(pid: int) -> None:
    for kill in (os.kill, os.killpg):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)


def _tell(lifeline: socket.socket, number: int) -> None:
    with contextlib.suppress(ConnectionError):
        lifeline.send(b"%d" % number)


def _become(request: ForkRequest) -> None:
    os.setsid()
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # so that a daemon of its own is no orphan until it ends
    os.fchdir(request.folder)
    for stream in (1, 2):
        os.dup2(request.output, stream)
    os.close(request.folder)
    os.close(request.output)
    for descriptor in request.descriptors:
        os.set_inheritable(descriptor, False)
    os.environ.update(request.variables)
    sys.argv[1:] = map(str, request.descriptors)


def main() -> None:
    module, creator, control = sys.argv[1:]
    # Crashes are routine here, and a core file would span the guard regions. A piped core handler ignores the limit.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    _prctl(_PR_SET_DUMPABLE, 0)
    gc.disable()
    for name in (module, *_AHEAD.get(module, ()), *os.environ.get(AHEAD, "").split()):
        with contextlib.suppress(Exception):  # the child meets it again, where its creator can read it
            importlib.import_module(name)
    gc.freeze()  # a collection in a child would copy every page
    gc.enable()
    sys.stdout.flush()
    os.chdir("/")
    # NumPy's OpenBLAS stops its threads before a fork, and starts them again when it is next called.
    _become(Server(int(creator), socket.socket(fileno=int(control))).serve())
    importlib.import_module(module).main()


if __name__ == "__main__":
    main()
