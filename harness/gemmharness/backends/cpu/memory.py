"""Address space on the host, and NumPy views of it."""

import ctypes
import importlib
import mmap
import os
import struct
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmharness.model import DType, Skipped
from gemmharness.process.memfile import memory_file

Extent = tuple[int, int]  # the address and size of some whole pages

PAGE = mmap.PAGESIZE
READ = mmap.PROT_READ
READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
NO_ACCESS = 0
MAP_NORESERVE = 0x4000
_MAP_FIXED = 0x10
_MADV_POPULATE_READ, _MADV_POPULATE_WRITE = 22, 23
_SYS_PROCESS_MADVISE = 440
_PIDFD_SELF = -10000  # since Linux 6.15
_IOV_MAX = 1024
_PATTERN_SIZE = 1 << 16
_WORTH_POPULATING = 4 * PAGE
_WORTH_HUGE_PAGES = 2 << 20

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_process_madvise = _libc.syscall
_process_madvise.restype = ctypes.c_long
_process_madvise.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_char_p, *[ctypes.c_long] * 3]
# A buffer is several times quicker to use than an address, so this one spans every address from PAGE up.
_EVERYTHING = memoryview((ctypes.c_char * (sys.maxsize - PAGE)).from_address(PAGE)).cast("B")


def reserve(size: int) -> int:
    """Address space that faults on any access and costs no memory."""
    address: int = _libc.mmap(None, size, NO_ACCESS, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
    if address == -1:
        raise _out_of_memory("mmap")
    _libc.madvise(address, size, mmap.MADV_NOHUGEPAGE)
    return address


def protect(address: int, size: int, access: int) -> None:
    if _libc.mprotect(address, size, access):
        raise _out_of_memory("mprotect")


def back(extents: Sequence[Extent]) -> None:
    """Makes pages writable that are all about to be written."""
    for address, size in extents:
        if _libc.mprotect(address, size, READ_WRITE):
            raise _out_of_memory("mprotect")
    populate(extents)


def populate(extents: Sequence[Extent]) -> None:
    """Gives writable pages their memory in fewer steps than faults would. It only saves time, so it may fail."""
    for address, size in extents:
        if size >= _WORTH_HUGE_PAGES:
            _libc.madvise(address, size, mmap.MADV_HUGEPAGE)
    for first in range(0, len(extents), _IOV_MAX):
        some = extents[first : first + _IOV_MAX]
        vector = struct.pack(f"{2 * len(some)}Q", *chain.from_iterable(some))
        if _process_madvise(_SYS_PROCESS_MADVISE, _PIDFD_SELF, vector, len(some), _MADV_POPULATE_WRITE, 0) < 0:
            for address, size in some:
                if size >= _WORTH_POPULATING:
                    _libc.madvise(address, size, _MADV_POPULATE_WRITE)


def zeros(extents: Iterable[Extent]) -> None:
    """Makes pages read as zeros, which takes no memory."""
    for address, size in extents:
        protect(address, size, READ)
        _libc.madvise(address, size, mmap.MADV_HUGEPAGE)
        _libc.madvise(address, size, _MADV_POPULATE_READ)


def sink(extents: Iterable[Extent], held: int) -> None:
    """Makes pages writable that all share `held` bytes of memory."""
    descriptor = memory_file("gemmfuzz-sink")
    try:
        os.posix_fallocate(descriptor, 0, held)
        for address, size in extents:
            for at in range(address, address + size, held):
                flags = mmap.MAP_SHARED | _MAP_FIXED | mmap.MAP_POPULATE
                if _libc.mmap(at, min(held, address + size - at), READ_WRITE, flags, descriptor, 0) == -1:
                    raise _out_of_memory("mmap")
    finally:
        os.close(descriptor)


def fill(extents: Iterable[Extent], byte: int) -> None:
    pattern = memoryview(_pattern(byte))
    for address, size in extents:
        if size > _PATTERN_SIZE:
            ctypes.memset(address, byte, size)
        else:
            _EVERYTHING[address - PAGE : address - PAGE + size] = pattern[:size]


def not_filled(extents: Iterable[Extent], byte: int) -> list[Extent]:
    """The pieces of them that hold any other byte."""
    matches, found = _pattern(byte).startswith, []  # unlike == on a memoryview, this is a memcmp
    for address, size in extents:
        while size:
            piece = size if size < _PATTERN_SIZE else _PATTERN_SIZE
            if not matches(_EVERYTHING[address - PAGE : address - PAGE + piece]):
                found.append((address, piece))
            address, size = address + piece, size - piece
    return found


@cache
def _pattern(byte: int) -> bytes:
    return bytes([byte]) * _PATTERN_SIZE


def release(address: int, size: int) -> None:
    _libc.munmap(address, size)


def _out_of_memory(call: str) -> Skipped:
    return Skipped(f"{call} failed: {os.strerror(ctypes.get_errno())}")


@cache
def numpy_type(dtype: DType) -> np.dtype[Any]:
    if not hasattr(np, dtype.numpy):
        importlib.import_module("ml_dtypes")  # teaches NumPy the name
    return np.dtype(dtype.numpy)


def view(address: int, dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...]) -> NDArray[Any]:
    """An array over memory that it does not own. Strides are in elements."""
    size = dtype.itemsize
    return np.ndarray(shape, dtype, _EVERYTHING, address - PAGE, [stride * size for stride in strides])
