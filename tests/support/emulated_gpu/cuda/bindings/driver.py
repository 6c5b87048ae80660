"""The driver calls that the harness makes, over mmap. Mapping twice, or unmapping what is not mapped, is an error."""

import ctypes
import enum
import mmap
import os
from types import SimpleNamespace

from gemmharness.backends.cpu import memory
from gemmharness.process.memfile import memory_file

GRANULE = 2 << 20
MAP_FIXED = 0x10
VERSION = int(os.environ.get("EMULATED_DRIVER", 13000))
ADDRESSES = int(os.environ.get("EMULATED_ADDRESSES", 1 << 47))  # 0 for no virtual memory at all

CUresult = enum.Enum("CUresult", "CUDA_SUCCESS CUDA_ERROR_OUT_OF_MEMORY CUDA_ERROR_INVALID_VALUE")
OK, INVALID = CUresult.CUDA_SUCCESS, CUresult.CUDA_ERROR_INVALID_VALUE

captured = None
kernels = []
mapped = set()
allocations = {}
reservations = {}


class Names:
    def __getattr__(self, name):
        return name


CUmemAllocationType = CUmemLocationType = CUmemAllocationGranularity_flags = Names()
CUdevice_attribute = CUmemAccess_flags = CUstreamCaptureMode = CUgraphNodeType = Names()


def CUmemAllocationProp():
    return SimpleNamespace(location=SimpleNamespace())


def answer(*results):
    return lambda *arguments: (OK, *results)


CUmemAccessDesc = SimpleNamespace
cuDriverGetVersion = answer(VERSION)
cuDeviceGetAttribute = answer(int(ADDRESSES > 0))
cuMemGetInfo = answer(8 << 30, 8 << 30)
cuMemGetAllocationGranularity = answer(GRANULE) if ADDRESSES else None
cuGraphNodeGetType = answer("CU_GRAPH_NODE_TYPE_KERNEL")
cuStreamSynchronize = cuCtxSynchronize = cuGraphDestroy = cuMemHostRegister = answer()


def cuMemAlloc(size):
    address = memory.reserve(size)
    memory.protect(address, size, memory.READ_WRITE)
    allocations[address] = size
    return OK, address


def cuMemFree(address):
    return cuMemAddressFree(address, allocations.pop(address))


def cuMemsetD8Async(address, byte, count, stream):
    ctypes.memset(address, byte, count)
    return (OK,)


def cuMemcpyHtoDAsync(to, source, count, stream):
    return _copy(to, source, count, on_gpu=to, on_host=source)


def cuMemcpyDtoHAsync(to, source, count, stream):
    return _copy(to, source, count, on_gpu=source, on_host=to)


def _copy(to, source, count, on_gpu, on_host):
    if not (_is_ours(on_gpu) and _is_ours(on_gpu + count - 1)) or _is_ours(on_host):
        return (INVALID,)
    ctypes.memmove(to, source, count)
    return (OK,)


def _is_ours(address):
    return any(start <= address < start + size for start, size in (allocations | reservations).items())


def cuMemCreate(size, properties, flags):
    descriptor = memory_file("ring")
    os.ftruncate(descriptor, size)
    return OK, descriptor


def cuMemRelease(descriptor):
    os.close(descriptor)
    return (OK,)


def cuMemAddressReserve(size, alignment, address, flags):
    if size + sum(reservations.values()) > ADDRESSES:
        return CUresult.CUDA_ERROR_OUT_OF_MEMORY, 0
    address = memory.reserve(size)
    reservations[address] = size
    return OK, address


def cuMemAddressFree(address, size):
    reservations.pop(address, None)
    memory.release(address, size)
    return (OK,)


def cuMemMap(address, size, offset, descriptor, flags):
    if address in mapped or address % GRANULE:
        return (INVALID,)
    mapped.add(address)
    memory._libc.mmap(address, size, 0, mmap.MAP_SHARED | MAP_FIXED, descriptor, 0)
    return (OK,)


def cuMemUnmap(address, size):
    if address not in mapped:
        return (INVALID,)
    mapped.remove(address)
    return (OK,)


def cuMemSetAccess(address, size, descriptions, count):
    memory.protect(address, size, memory.READ_WRITE if descriptions[0].flags.endswith("WRITE") else memory.READ)
    return (OK,)


def cuMemHostGetDevicePointer(address, flags):
    return OK, address


class Structure(ctypes.Structure):
    """A kernel's one parameter. To pass more bytes than it takes does no harm."""

    _fields_ = (("words", ctypes.c_int64 * 256),)


def cuLaunchKernel(kernel, blocks, rows, depth, x, y, z, shared, stream, parameters, extra):
    library, name = kernels[kernel]
    if captured is not None:
        captured.append(name.encode())
        return (OK,)
    structure = Structure.from_address(ctypes.c_void_p.from_address(parameters).value)
    for row in range(rows):
        (ctypes.c_uint * 2).in_dll(library, "blockIdx")[1] = row
        library[name](structure)
    return (OK,)


def cuStreamBeginCapture(stream, mode):
    global captured
    captured = []
    return (OK,)


def cuStreamEndCapture(stream):
    global captured
    graph, captured = captured, None
    return OK, graph


def cuGraphGetNodes(graph, count):
    return OK, graph[:count], len(graph)


def cuGraphKernelNodeGetParams(node):
    return OK, SimpleNamespace(func=0, kern=node)


def cuKernelGetName(kernel):
    if VERSION < 12030:
        raise RuntimeError('Function "cuKernelGetName" not found')
    return OK, kernel
