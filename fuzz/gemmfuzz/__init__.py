"""gemmfuzz finds the sizes and strides at which a matrix multiply breaks. Names not listed here are private."""

from gemmfuzz.testing import cases, check
from gemmharness.case import Case
from gemmharness.own.cuda import cuda_kernel, cuda_library
from gemmharness.own.declaration import target

__all__ = ["Case", "cases", "check", "cuda_kernel", "cuda_library", "target"]
