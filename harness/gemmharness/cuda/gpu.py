"""One GPU: its stream, memory and kernels."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import cupy
import numpy as np
from cuda.bindings import driver

from gemmharness import device
from gemmharness.errors import HarnessError, Skipped, TargetFault
from gemmharness.units import ceil_div

_THREADS = 256
_BLOCKS_PER_MULTIPROCESSOR = 8
# Errors that are the machine's doing, whichever code was running.
_NOT_THE_TARGET = ("ECC_UNCORRECTABLE", "NVLINK_UNCORRECTABLE", "DEVICE_UNAVAILABLE", "OUT_OF_MEMORY", "LAUNCH_TIMEOUT")


def call(function: Any, *arguments: object) -> Any:
    """Calls the driver, and returns what follows its status."""
    status, *results = function(*arguments)
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise Skipped(f"the GPU ran out of memory in {function.__name__}")
    if status != driver.CUresult.CUDA_SUCCESS:
        raise HarnessError(f"{function.__name__} returned {status.name}")
    return results[0] if len(results) == 1 else results


@cache
def _words(count: int) -> np.dtype[Any]:
    return np.dtype([("words", np.int64, count)])


class Gpu:
    def __init__(self) -> None:
        self._stream = cupy.cuda.Stream(non_blocking=True)
        self._stream.use()
        self.stream: int = self._stream.ptr
        self._properties = cupy.cuda.runtime.getDeviceProperties(0)
        self._max_blocks = self._properties["multiProcessorCount"] * _BLOCKS_PER_MULTIPROCESSOR

    def versions(self) -> dict[str, str]:
        version = call(driver.cuDriverGetVersion)
        return {
            "device": self._properties["name"].decode(),
            "architecture": f"sm_{self._properties['major']}{self._properties['minor']}",
            "driver": f"CUDA {version // 1000}.{version % 1000 // 10}",
        }

    def free_memory(self) -> int:
        return int(call(driver.cuMemGetInfo)[0])

    def allocate(self, size: int) -> int:
        return int(call(driver.cuMemAlloc, size))

    def fill(self, address: int, size: int, byte: int) -> None:
        call(driver.cuMemsetD8Async, address, byte, size, self.stream)

    def upload(self, copies: Iterable[tuple[int, int, int]]) -> None:
        """Each copy is an address on the GPU, one on the host, and a size. They follow the fills on our stream."""
        for on_gpu, on_host, size in copies:
            call(driver.cuMemcpyHtoDAsync, on_gpu, on_host, size, self.stream)
        self.finish()

    def download(self, copies: Iterable[tuple[int, int, int]]) -> None:
        for on_gpu, on_host, size in copies:
            call(driver.cuMemcpyDtoHAsync, on_host, on_gpu, size, self.stream)
        self.finish()

    def compile(self, source: str, *names: str) -> list[Any]:
        module = cupy.RawModule(code=device.ON_GPU + source, options=("--std=c++17",))
        return [module.get_function(name) for name in names]

    def launch(self, kernel: Any, items: int, rows: int, structure: bytes, *others: object) -> None:
        """Starts a grid-stride kernel over `items`, once for each of `rows`. `structure` has 64-bit fields."""
        blocks = max(min(ceil_div(items, _THREADS), self._max_blocks), 1)
        kernel((blocks, rows), (_THREADS,), (np.frombuffer(structure, _words(len(structure) // 8)), *others))

    def finish(self) -> None:
        """Waits for the harness's own work."""
        call(driver.cuStreamSynchronize, self.stream)

    def wait_for_target(self) -> None:
        """Waits for all work, on whichever stream."""
        (status,) = driver.cuCtxSynchronize()
        if status.name.removeprefix("CUDA_ERROR_") in _NOT_THE_TARGET:
            raise HarnessError(f"the GPU reported {status.name}")
        if status != driver.CUresult.CUDA_SUCCESS:
            raise TargetFault(status.name, fatal=True)
