"""A case's data as NumPy arrays: the twin of `device/data.h`."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gemmharness.data import Recipe

_BLOCK = 1 << 16  # elements worked on at once: bounds temporaries, and fits the cache
_U = np.uint64


def blocks(shape: tuple[int, ...]) -> Iterator[tuple[slice, slice]]:
    """Cuts a matrix into pieces of bounded size, in row-major order."""
    rows, columns = shape
    width = max(min(columns, _BLOCK), 1)
    height = _BLOCK // width
    for row in range(0, rows, height):
        for column in range(0, columns, width):
            yield slice(row, min(row + height, rows)), slice(column, min(column + width, columns))


def values(recipe: Recipe, matrix: int, shape: tuple[int, int]) -> NDArray[np.int8]:
    """op(A), op(B) or the old C, for `matrix` 0, 1 or 2."""
    result = np.empty(shape, np.int8)
    for rows, columns in blocks(shape):
        i = np.arange(rows.start, rows.stop, dtype=_U)[:, None]
        j = np.arange(columns.start, columns.stop, dtype=_U)[None, :]
        hashed = _hash(recipe.salt, matrix, i, j)
        hashed *= _U(2 * recipe.amplitude)
        hashed >>= _U(32)
        block = hashed.astype(np.int8)
        block -= recipe.amplitude
        block += block >= 0
        if matrix == recipe.thinned and recipe.head:
            term, line = (i, j) if matrix else (j, i)
            window = _U(recipe.window)
            block *= (term >= recipe.head) | (term % window == _hash(recipe.salt, 3, line, term // window) % window)
        result[rows, columns] = block
    return result


def _hash(salt: int, stream: int, i: NDArray[np.uint64], j: NDArray[np.uint64]) -> NDArray[np.uint64]:
    start = _U((salt * 4 + stream + 1) * 0xD1B54A32D192ED03 % (1 << 64))
    x: NDArray[np.uint64] = (i * _U(0x9E3779B97F4A7C15) + start) + j * _U(0xC2B2AE3D27D4EB4F)
    x ^= x >> _U(32)
    x *= _U(0xBF58476D1CE4E5B9)
    x ^= x >> _U(29)
    x *= _U(0x94D049BB133111EB)
    x >>= _U(32)
    return x
