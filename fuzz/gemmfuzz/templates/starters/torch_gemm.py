"""A PyTorch linear layer for gemmfuzz. Put your own in its place, and run: gemmfuzz run torch_gemm.py"""

import torch

import gemmfuzz

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


# a is m x k, b is k x n, and bias has n elements. Because the function takes c, it writes its result there, where a
# stray write is seen. A function with no c returns its result.
@gemmfuzz.target(arrays="torch", device=DEVICE, dtypes=["f32"])
def linear(a, b, bias, c):
    c.copy_(torch.nn.functional.linear(a.contiguous(), b.T.contiguous(), bias))  # to see a finding, use c.add_
