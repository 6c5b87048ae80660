"""Records the address of a segmentation fault, and the code that made it, before the worker dies.

The handler is a ctypes callback, so that no compiler is needed. That is sound for a synchronous fault: the thread is
stopped inside the target's code, not at an arbitrary point in the interpreter.
"""

import ctypes
import os
import platform
import signal
from collections.abc import Callable
from dataclasses import replace

from gemmharness.model import Site
from gemmharness.process.status import Status

_SA_SIGINFO = 4
_SI_KERNEL = 0x80
_X86_ERROR_CODE = 192  # the offset of REG_ERR in ucontext_t
_X86_WRITE = 2
_PROGRAM_COUNTER = {"x86_64": 168, "aarch64": 440}  # its offset in ucontext_t


class _Info(ctypes.Structure):
    _fields_ = (("number", ctypes.c_int), ("errno", ctypes.c_int), ("code", ctypes.c_int), ("address", ctypes.c_size_t))


class _Origin(ctypes.Structure):
    _fields_ = (("path", ctypes.c_char_p), ("base", ctypes.c_size_t), ("symbol", ctypes.c_size_t * 2))


_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)


class _Action(ctypes.Structure):
    _fields_ = (
        ("handler", _Handler),
        ("mask", ctypes.c_ulong * 16),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_void_p),
    )


_installed: list[_Action] = []  # keeps the callback alive


def record_crashes(status: Status, python_line: Callable[[], Site | None]) -> None:
    machine = platform.machine()
    if machine not in _PROGRAM_COUNTER:
        return  # the structures above are laid out differently

    libc = ctypes.CDLL(None)

    def handle(number: int, info_address: int, context: int) -> None:
        info = _Info.from_address(info_address)
        address = info.address if 0 < info.code < _SI_KERNEL else 0
        access = None
        if address and machine == "x86_64":
            access = "write" if ctypes.c_long.from_address(context + _X86_ERROR_CODE).value & _X86_WRITE else "read"
        status.record_crash(number, address, access)
        try:
            site, counter = python_line() or Site(), ctypes.c_size_t.from_address(context + _PROGRAM_COUNTER[machine])
            if libc.dladdr(counter, ctypes.byref(origin := _Origin())):
                site = replace(site, library=os.fsdecode(origin.path), offset=counter.value - origin.base)
            status.record_site(site)
        finally:
            os._exit(1)

    action = _Action(handler=_Handler(handle), flags=_SA_SIGINFO)
    _installed.append(action)
    for number in (signal.SIGSEGV, signal.SIGBUS):
        libc.sigaction(number, ctypes.byref(action), None)
