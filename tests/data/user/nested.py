"""A dispatcher with a bug at the end of five conditions."""
# ruff: noqa: SIM102

import numpy as np

import gemmfuzz


@gemmfuzz.target(dtypes=["f32", "f64"], limits={"m": 512, "n": 512, "k": 512})
def dispatch(a, b):
    (m, k), n = a.shape, b.shape[1]
    if m % 12 == 5:
        if 40 < n < 48:
            if a.dtype == np.float64:
                if k % 28 == 0:
                    if b.strides[0] < b.strides[1]:
                        k -= 1
    return np.einsum("il,lj->ij", a[:, :k], b[:k])
