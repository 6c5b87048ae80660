"""NumPy under CuPy's name, with the few things of CuPy's own that a reproducer uses."""

import ctypes
from types import SimpleNamespace

import numpy as np


class Pointer(int):
    ptr = property(int)

    def __add__(self, offset):
        return Pointer(int(self) + offset)


class Bytes(np.ndarray):
    data = property(lambda self: Pointer(self.ctypes.data))


def ndarray(shape, dtype, pointer, strides=None):
    interface = {"version": 3, "data": (int(pointer), False), "typestr": np.dtype(dtype).str, "shape": shape}
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"strides": strides})).view(Bytes)


def empty(count, dtype):
    return np.empty(count, dtype).view(Bytes)


def __getattr__(name):
    return getattr(np, name)


cuda = SimpleNamespace(
    UnownedMemory=lambda address, size, owner, device: ctypes.c_void_p(address),
    MemoryPointer=lambda memory, offset: Pointer(memory.value + offset),
    runtime=SimpleNamespace(deviceSynchronize=lambda: None),
)
