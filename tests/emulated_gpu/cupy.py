"""The part of CuPy that the harness uses, on the host, so that GPU code is tested where there is no GPU.

It runs the real kernels. It says nothing about concurrency or the driver's own behaviour.
"""

import ctypes
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from cuda.bindings import driver

uint8 = np.uint8
cuda = SimpleNamespace(
    Stream=lambda non_blocking: SimpleNamespace(ptr=1, use=lambda: None),
    runtime=SimpleNamespace(
        getDeviceProperties=lambda _: {"name": b"emulated GPU", "major": 0, "minor": 0, "multiProcessorCount": 1}
    ),
)


class Array(np.ndarray):
    def get(self):
        return np.array(self)


def empty(size, dtype):
    return np.empty(size, dtype).view(Array)


class RawModule:
    def __init__(self, code, options):
        header = Path(__file__).with_name("emulation.h")
        with tempfile.TemporaryDirectory() as folder:
            command = ["c++", *options, "-O1", "-shared", "-fPIC", "-include", header, "-x", "c++", "-"]
            subprocess.run([*command, "-o", f"{folder}/module.so"], input=code, text=True, check=True)
            self.library = ctypes.CDLL(f"{folder}/module.so")

    def get_function(self, name):
        def launch(grid, block, arguments):
            if driver.captured is not None:
                driver.captured.append(name.encode())
                return
            structure, *arrays = arguments
            fields = [("words", ctypes.c_int64 * (structure.nbytes // 8))]
            by_value = type("Words", (ctypes.Structure,), {"_fields_": fields}).from_buffer_copy(structure.tobytes())
            for row in range(grid[1]):
                (ctypes.c_uint * 2).in_dll(self.library, "blockIdx")[1] = row
                self.library[name](by_value, *(ctypes.c_void_p(array.ctypes.data) for array in arrays))

        return launch
