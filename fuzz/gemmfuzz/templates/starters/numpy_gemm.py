"""A NumPy matrix multiply for gemmfuzz. Put your own in its place, and run: gemmfuzz run numpy_gemm.py"""

import numpy as np

import gemmfuzz


# a is m x k and b is k x n, each row- or column-major, with any distance between its rows or columns.
# Each value of `config` is tested.
@gemmfuzz.target(arrays="numpy", dtypes=["f32", "f64"], config={"depth": [64, 256]})
def matmul(a, b, config):
    depth, k = config["depth"], a.shape[1]
    product = np.zeros((a.shape[0], b.shape[1]), a.dtype)
    for first in range(0, k, depth):  # to see a finding, stop at k - 1
        product += np.einsum("il,lj->ij", a[:, first : first + depth], b[first : first + depth])
    return product
