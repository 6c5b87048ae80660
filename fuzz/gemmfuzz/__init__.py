"""gemmfuzz finds the sizes and strides at which a matrix multiply breaks. Names not listed here are private."""

from gemmharness.case import Case

__all__ = ["Case"]
