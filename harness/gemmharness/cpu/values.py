"""A case's data as NumPy arrays: the twin of `device/data.h`."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gemmharness import data
from gemmharness.data import POSITION, Recipe
from gemmharness.operand import OPERANDS, Operand

Block = tuple[slice, slice, slice]  # members, rows and columns

_BLOCK = 1 << 16  # elements worked on at once: bounds temporaries, and fits the cache
_THINNING, _IMAGINARY = 3, 8
_U = np.uint64


def blocks(shape: tuple[int, ...]) -> Iterator[Block]:
    """Cuts a batch of matrices into pieces of bounded size."""
    batch, rows, columns = shape
    if not rows or not columns:
        return
    width = min(columns, _BLOCK)
    height = min(rows, _BLOCK // width)
    depth = _BLOCK // (width * height)
    for member in range(0, batch, depth):
        for row in range(0, rows, height):
            for column in range(0, columns, width):
                yield (
                    slice(member, min(member + depth, batch)),
                    slice(row, min(row + height, rows)),
                    slice(column, min(column + width, columns)),
                )


def values(recipe: Recipe, operand: Operand) -> NDArray[np.int8]:
    """What the operand holds before the call, indexed by part (real or imaginary), member, row and column."""
    result = np.empty((operand.dtype.parts, operand.batch, *operand.shape), np.int8)
    if operand.name == "scales":
        result[...] = 1 + (np.arange(operand.columns) == recipe.doubled)
        return result
    stream = OPERANDS.index(operand.name)
    for block in blocks(result.shape[1:]):
        key, i, j = _keys(operand, block)
        for part in range(len(result)):
            hashed = _hash(recipe.salt, stream + part * _IMAGINARY, key)
            hashed *= _U(2 * recipe.amplitude)
            hashed >>= _U(32)
            numbers = hashed.astype(np.int8)
            numbers -= recipe.amplitude
            numbers += numbers >= 0
            result[part][block] = np.abs(numbers) if recipe.positive else numbers
        if stream == recipe.thinned and recipe.head:
            term, line = (i, j) if stream else (j, i)
            window = _U(recipe.window)
            survivor = _hash(recipe.salt, _THINNING, line * _U(POSITION[1]) + term // window * _U(POSITION[2]))
            result[:, *block] *= (term >= recipe.head) | (term % window == survivor % window)
    return result


def fractions(salt: int, operand: Operand, block: Block, part: int) -> NDArray[np.float64]:
    """Numbers from 0 to 1, each with all the digits of a float64."""
    stream, (key, _, _) = OPERANDS.index(operand.name) + part * _IMAGINARY, _keys(operand, block)
    return (_hash(salt, stream, key) + _hash(salt, stream, ~key) * 2.0**-32) * 2.0**-32


def _keys(operand: Operand, block: Block) -> tuple[NDArray[np.uint64], ...]:
    """Each element's key in the hash, its row and its column."""
    weights = [_U(weight) for weight in data.weights(operand)]
    member, i, j = (np.arange(each.start, each.stop, dtype=_U) for each in block)
    i = i[:, None]
    return (member[:, None, None] * weights[0] + i * weights[1]) + j * weights[2], i, j


def _hash(salt: int, stream: int, key: NDArray[np.uint64]) -> NDArray[np.uint64]:
    x: NDArray[np.uint64] = key + _U((salt * 16 + stream + 1) * 0xD1B54A32D192ED03 % (1 << 64))
    x ^= x >> _U(32)
    x *= _U(0xBF58476D1CE4E5B9)
    x ^= x >> _U(29)
    x *= _U(0x94D049BB133111EB)
    x >>= _U(32)
    return x
