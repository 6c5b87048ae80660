import numpy as np

import gemmfuzz


@gemmfuzz.target(limits={"m": 64, "n": 64, "k": 64})
def matmul(a, b, c):
    c[...] = np.einsum("il,lj->ij", a, b)
    c[4:5] += 1
