"""A NumPy matrix multiply for gemmfuzz. Put your own in its place, and run: gemmfuzz run numpy_gemm.py"""

import numpy as np

import gemmfuzz


# a is m x k and b is k x n, each row- or column-major, with any distance between its rows or columns.
# The result goes to c. A function with no c returns its result, which takes real memory at 2^31 elements.
# Each value of `config` is tested.
@gemmfuzz.target(arrays="numpy", dtypes=["f32", "f64"], config={"depth": [64, 256]})
def matmul(a, b, c, config):
    depth, (m, k) = config["depth"], a.shape
    for top in range(0, m, 256):
        rows = slice(top, top + 256)
        c[rows] = 0
        for first in range(0, k, depth):  # to see a finding, stop at k - 1
            c[rows] += np.einsum("il,lj->ij", a[rows, first : first + depth], b[first : first + depth])
