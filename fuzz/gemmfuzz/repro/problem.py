"""A failing case and its control as the numbers that a reproducer holds."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gemmharness.guard import data
from gemmharness.guard.data import Recipe
from gemmharness.model import DTYPES, Call, Matrix, Slot, Tensor, past_a_line, skew

_FEW_OUTPUTS, _TRIALS = 1 << 16, 4


class Row(NamedTuple):
    case: Call
    numbers: dict[str, int | str]
    recipe: Recipe


class Numbers:
    """The program is written for the failing case. The control differs from it in numbers alone, or is left out."""

    def __init__(self, case: Call, control: Call | None, *, mapped: bool) -> None:
        self._case, self._mapped = case, mapped
        cases = {"control": control, "failing": case} if control and _same_program(control, case) else {"failing": case}
        self.batched = any(each.batch > 1 for each in cases.values())
        # Those for which `ld × columns` and a hash of the position will not do.
        tensors = [x for each in cases.values() for x in each.tensors]
        self.views = {x.name for x in tensors if x.is_view or x.overlaps or x.dims[1].kind == "inc"}
        self.runs = {name: Row(each, self._numbers(each), data.recipe(each)) for name, each in cases.items()}
        self.thinned = any(run.recipe.head for run in self.runs.values())
        self.names = list(self.runs["failing"].numbers)

    @property
    def shown(self) -> list[str]:
        varied = (name for name in self.names if len({run.numbers[name] for run in self.runs.values()}) > 1)
        strides = (x.dims[1].label for x in self._case.tensors[:3])
        return list(dict.fromkeys((*self._case.operator.sizes, *strides, *varied)))

    @property
    def values(self) -> list[int]:
        """Those that an element may hold."""
        most = min(run.recipe.amplitude for run in self.runs.values())
        return [each for each in range(0 if DTYPES[self._case.dtype].kind == "uint" else -most, most + 1) if each]

    @property
    def trials(self) -> int:
        """With data other than the finding's own, a few outputs may be right by luck."""
        return max(self._case.repeats, _TRIALS if self._case.output.elements < _FEW_OUTPUTS else 1)

    def number(self, name: str, otherwise: int) -> str:
        return f"p.{name}" if name in self.names else str(otherwise)

    def side(self, operand: Tensor) -> str | None:
        placement = self._case.placement
        return placement.side(operand) if placement and self._mapped else None

    def low_bits(self, operand: Tensor) -> int:
        return past_a_line(operand) if self.side(operand) == "line" else skew(operand)

    def arguments(self, x: Matrix) -> list[str]:
        """For C: rows, columns, whether it is stored turned, ld, any batch and stride, and the offset."""
        name, outer = x.name, self._outer(x)
        shape = [self.either(x.slot, partial(_length, index=index)) for index in range(2)]
        ld = "p.workspace" if x.role == "scratch" else self.number(outer, x.ld)
        batch = ["p.batch", f"p.stride_{name}"] if f"stride_{name}" in self.names else ["1", "0"]
        turned = self.either(x.slot, lambda each: 1 - each.outer)
        return [*shape, turned, ld, *(batch if self.batched else ()), self.number(x.offset_field, 0)]

    def either(self, slot: int, of: Callable[[Matrix], object]) -> str:
        """In C: something about one tensor, which a transpose may make differ between the control and the case."""
        own, other = self._case, next(iter(self.runs.values())).case
        tensors = [x for each in (own, other) for x in each.product.matrices if x.slot == slot]
        ours, theirs = of(tensors[0]), of(tensors[-1])
        flags = [flag for flag in own.operator.flags if getattr(own, flag) != getattr(other, flag)]
        if ours == theirs or not flags:
            return str(ours)
        return f"(p.{flags[0]} == '{getattr(own, flags[0])}' ? {ours} : {theirs})"

    def pointer(self, x: Matrix) -> str:
        """In C. A BLAS takes a vector by its lowest address, whatever the sign of its increment."""
        return f"(char *){x.name} - p.origin_{x.name}" if x.dims[1].kind == "inc" else x.name

    def terms(self) -> str:
        """In C: how many each sum has."""
        return self.either(Slot.A, partial(_length, index=1))

    def conjugated(self, slot: int) -> str:
        return self.either(slot, lambda x: int(x.conjugate))

    @staticmethod
    def _outer(x: Matrix) -> str:
        return x.dims[1].label or f"ld{x.name}"

    def _numbers(self, case: Call) -> dict[str, int | str]:
        names = (*case.operator.sizes, *(["batch"] if self.batched else []), *case.operator.flags, "alpha", "beta")
        numbers: dict[str, int | str] = {name: getattr(case, name) for name in names}
        own = {x.name: x for x in case.product.matrices}
        for model in self._case.product.matrices:
            x = own.get(model.name, model)
            name = x.name
            if x.slot < Slot.SCALES:
                numbers |= {self._outer(x): x.ld} | ({f"stride_{name}": x.stride} if self.batched else {})
            if self.side(x) == "line" or model.offset:
                numbers[x.offset_field] = past_a_line(x) if self.side(x) == "line" else x.offset
            if name in self.views:
                view = {"step": x.step, "span": x.span, "origin": x.origin, "aliased": int(x.overlaps)}
                numbers |= {f"{key}_{name}": value for key, value in view.items()}
        numbers |= {part: int(part in _extras(case)) for part in _extras(self._case)}
        if "scales" in own:
            numbers["doubled"] = data.recipe(case).doubled
        if "workspace" in self._case.algo:
            numbers["workspace"] = case.algo["workspace"]
        return numbers


def _length(x: Matrix, index: int) -> str:
    """In C: one of `x.shape`."""
    size = x.dims[index if x.outer else 1 - index].size
    unnamed = {Slot.AUX: "(p.m + 127) / 128 * 16", Slot.WORKSPACE: "p.workspace"} if index == 0 else {}
    return f"p.{size}" if size else unnamed.get(x.slot, str(x.shape[index]))


def _extras(case: Call) -> list[str]:
    product = case.product
    parts = {"bias": product.find(Slot.BIAS), "relu": product.relu, "aux": product.find(Slot.AUX)}
    return list(filter(parts.get, parts))


def _same_program(control: Call, case: Call) -> bool:
    def fixed(each: Call) -> tuple[object, ...]:
        return each.types, each.order, len(each.operands), each.algo.without("workspace"), "workspace" in each.algo

    offsets = zip(control.operands, case.operands, strict=False)
    return (
        fixed(control) == fixed(case)
        and {*_extras(control)} <= {*_extras(case)}
        and all(own.offset or not other.offset for other, own in offsets)
    )
