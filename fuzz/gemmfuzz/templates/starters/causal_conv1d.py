"""A CUDA causal conv1d for gemmfuzz. Put your own kernel in its place, and run: gemmfuzz run causal_conv1d.py"""

from ctypes import c_longlong, c_void_p

import numpy

import gemmfuzz

# The types are compared with the compiled kernel's parameters before its first launch.
kernel = gemmfuzz.cuda_kernel("causal_conv1d.cu", "conv1d", [c_void_p] * 4 + [c_longlong] * 10)


def plain_conv1d(x, weight, state, length):
    history = numpy.concatenate([state, x], axis=2)
    return sum(history[:, :, tap : tap + length] * weight[:, tap, None] for tap in range(4)), history[:, :, -3:]


# The tensors are addresses. state is among both the inputs and the outputs, and so is updated in place.
@gemmfuzz.target(
    arrays="pointers",
    inputs={"x": "f32[batch, channels, length]", "weight": "f32[channels, 4]", "state": "f32[batch, channels, 3]"},
    outputs={"y": "f32[batch, channels, length]", "state": "f32[batch, channels, 3]"},
    max_int=2**63 - 1,
    reference=plain_conv1d,
)
def causal_conv1d(x, weight, state, y, batch, channels, length, strides):
    outer = (*strides["x"][:2], strides["weight"][0], *strides["state"][:2], *strides["y"][:2])
    kernel(min(batch * channels, 2**20), 128, x, weight, state, y, batch, channels, length, *outer)
