"""Address space on the host, and NumPy views of it."""

import ctypes
import importlib
import mmap
import os
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmharness.dtypes import DType
from gemmharness.errors import Skipped

PAGE = mmap.PAGESIZE
READ = mmap.PROT_READ
READ_WRITE = mmap.PROT_READ | mmap.PROT_WRITE
_NO_ACCESS = 0
MAP_NORESERVE = 0x4000

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]
_libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def reserve(size: int) -> int:
    """Address space that faults on any access and costs no memory."""
    address: int = _libc.mmap(None, size, _NO_ACCESS, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
    if address == -1:
        raise _out_of_memory("mmap")
    _libc.madvise(address, size, mmap.MADV_NOHUGEPAGE)
    return address


def protect(address: int, size: int, access: int) -> None:
    if _libc.mprotect(address, size, access):
        raise _out_of_memory("mprotect")


def release(address: int, size: int) -> None:
    _libc.munmap(address, size)


def _out_of_memory(call: str) -> Skipped:
    return Skipped(f"{call} failed: {os.strerror(ctypes.get_errno())}")


def numpy_type(dtype: DType) -> np.dtype[Any]:
    if not hasattr(np, dtype.numpy):
        importlib.import_module("ml_dtypes")  # teaches NumPy the name; not sooner, as every crash starts a new worker
    return np.dtype(dtype.numpy)


def view(address: int, dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...]) -> NDArray[Any]:
    """An array over memory that it does not own. Strides are in elements."""
    size = dtype.itemsize
    interface = {
        "version": 3,
        "data": (address, False),
        "typestr": f"|V{size}",
        "shape": shape,
        "strides": tuple(stride * size for stride in strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(dtype)
