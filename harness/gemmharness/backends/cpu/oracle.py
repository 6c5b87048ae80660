"""The host's oracle: fills a placed case, then checks every element and every guarded byte."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmharness.backends.base import Box
from gemmharness.backends.cpu import memory
from gemmharness.backends.cpu.blocks import Block, blocks, holding, shape_of, turned
from gemmharness.backends.cpu.guards import Guarded
from gemmharness.backends.cpu.reference import Reference
from gemmharness.guard import data
from gemmharness.model import BANDS, Call, Matrix, Mismatch, Observation, Slot, Stray, gather

_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


class HostTrial:
    def __init__(self, case: Call, guarded: Sequence[Guarded], *, filled: bool = False) -> None:
        self._case, self._guarded = case, guarded
        self._held = {x.name: holding(x, each.live) for x, each in zip(case.product.matrices, guarded, strict=True)}
        self._reference, self._poison = Reference(case, self._held), data.poison(case)
        self.bases = [each.base for each in guarded]
        placed = zip(case.product.matrices, self.bases, strict=True)
        self._views = {x.name: memory.view(*parts(x, base)) for x, base in placed}
        self._checked = [operand for operand in case.product.matrices if operand.role != "scratch"]
        if not filled:
            self._fill()

    def _fill(self) -> None:
        for each in self._guarded:
            each.poison(self._poison)
        for operand in self._checked:
            if data.starts_blank(self._case, operand):
                self._set_bits(operand.name, data.blank(self._case, operand.dtype))
            else:
                for block, numbers in self._reference.pieces[operand.slot]:
                    self._views[operand.name][:, *block] = numbers

    def _set_bits(self, name: str, bits: int) -> None:
        for block in self._held[name]:
            _bits(self._views[name])[:, *block] = bits

    def _blocks(self, operand: Matrix) -> Iterator[Block]:
        """Of bounded size, and long where its memory is contiguous."""
        return (turned(operand, each) for held in self._held[operand.name] for each in blocks(turned(operand, held)))

    def settle(self) -> None:
        """Nothing is queued on the host."""

    def start_checks(self) -> None:
        """Nothing is queued on the host."""

    def observe(self) -> Observation:
        mismatches = [(operand, self._describe(operand)) for operand in self._checked if self._differs(operand)]
        for name, view in self._views.items():
            self._set_bits(name, int.from_bytes(bytes([self._poison]) * view.itemsize))
        return gather(mismatches, strays(self._case, self._guarded))

    def _differs(self, operand: Matrix) -> bool:
        return any(np.count_nonzero(self._compare(operand, block)[1]) for block in self._blocks(operand))

    def _initial(self, operand: Matrix, block: Block) -> NDArray[Any]:
        got = self._views[operand.name][:, *block]
        if data.starts_blank(self._case, operand):
            return np.full_like(_bits(got), data.blank(self._case, operand.dtype)).view(got.dtype)
        return self._reference.before(operand, block).astype(got.dtype)

    def _compare(self, operand: Matrix, block: Block) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """What a block must hold, and where it does not. An input keeps its bits; an output's zero has any sign."""
        got = self._views[operand.name][:, *block]
        if operand.role == "input":
            expected = self._initial(operand, block)
            return expected, _bits(got) != _bits(expected)
        expected = self._reference.mask(block, got) if operand.slot == Slot.AUX else self._reference.output(block)
        return expected, got.astype(np.float64) != expected

    def _describe(self, operand: Matrix) -> Mismatch:
        view = self._views[operand.name]
        limit = 0xFF if operand.slot == Slot.AUX else self._reference.recipe.limit
        count = unwritten = wild = 0
        error_squared = norm_squared = 0.0
        bands = np.zeros((2, BANDS), np.int64)
        firsts = []
        for block in self._blocks(operand):
            expected, bad = self._compare(operand, block)
            expected = expected.astype(np.float64)
            norm_squared += float(np.square(expected).sum())
            bad[1:] &= ~bad[:1]  # an element counts once, by its first wrong part
            if not bad.any():
                continue
            want, got = expected[bad], view[:, *block][bad].astype(np.float64)
            part, *within = np.nonzero(bad)
            member, i, j = (index + axis.start for index, axis in zip(within, block, strict=True))
            untouched = (_bits(view[:, *block]) == _bits(self._initial(operand, block)))[bad]
            count += len(got)
            unwritten += int(untouched.sum())
            wild += int((~untouched & ~(np.abs(got) <= limit)).sum())
            error_squared += float(np.square(got - want).sum())
            for axis, positions in enumerate((i, j)):
                bands[axis] += np.bincount(positions * BANDS // operand.shape[axis], minlength=BANDS)
            row, column = (i, j) if operand.outer else (j, i)
            order = (member * operand.columns + column) * operand.rows + row
            at = order.argmin()
            firsts.append([each[at].item() for each in (order, member, i, j, part, want, got)])
        _, first_member, first_i, first_j, first_part, first_expected, first_actual = min(firsts)
        return Mismatch(
            operand=operand.name,
            count=count,
            total=sum(math.prod(shape_of(block)) for block in self._held[operand.name]),
            first=(first_i, first_j),
            member=first_member if self._case.batch > 1 else None,
            imaginary=bool(first_part),
            expected=first_expected,
            actual=first_actual,
            unwritten=unwritten,
            wild=wild,
            norm_error=math.sqrt(error_squared / (norm_squared or 1)),
            row_bands=tuple(bands[0].tolist()),
            column_bands=tuple(bands[1].tolist()),
        )


def strays(case: Call, guarded: Sequence[Guarded]) -> list[Stray]:
    """Once the elements have been poisoned again."""
    return [stray for each in guarded if (stray := each.strays(data.poison(case)))]


def parts(operand: Matrix, base: int) -> Box:
    """The operand's numbers, indexed by part (real or imaginary), batch entry, row and column."""
    count, (member, i, j) = operand.dtype.parts, operand.strides
    shape, strides = (count, operand.batch, *operand.shape), (1, count * member, count * i, count * j)
    return Box(base + operand.origin, memory.numpy_type(operand.dtype.part), shape, strides)


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    return array.view(_UNSIGNED[array.itemsize])
