"""gemmfuzz finds the sizes and strides at which a matrix multiply breaks. Names not listed here are private."""

from gemmfuzz.testing import cases, check
from gemmharness.operators.gemm import Case
from gemmharness.operators.gemv import Gemv
from gemmharness.user.cuda import cuda_kernel, cuda_library
from gemmharness.user.declaration import target

__all__ = ["Case", "Gemv", "cases", "check", "cuda_kernel", "cuda_library", "target"]
