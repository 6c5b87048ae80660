"""A failing case and its control as the numbers that a reproducer holds."""

from typing import NamedTuple

from gemmharness.guard import data
from gemmharness.guard.data import Recipe
from gemmharness.model import DTYPES, Call, Tensor, past_a_line, skew
from gemmharness.operators.gemm import MATRICES

_ALWAYS_SHOWN = ("m", "n", "k", "lda", "ldb", "ldc")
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
        self.views = [x.name for x in case.tensors if any(_is_view(each, x.name) for each in cases.values())]
        self.runs = {name: Row(each, self._numbers(each), data.recipe(each)) for name, each in cases.items()}
        self.thinned = any(run.recipe.head for run in self.runs.values())
        self.names = list(self.runs["failing"].numbers)

    @property
    def shown(self) -> list[str]:
        varied = (name for name in self.names if len({run.numbers[name] for run in self.runs.values()}) > 1)
        return list(dict.fromkeys((*_ALWAYS_SHOWN, *varied)))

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

    def arguments(self, x: Tensor) -> list[str]:
        """For C: rows, columns, whether it is stored turned, ld, any batch and stride, and the offset."""
        name, by_rows = x.name, self._case.order == "row"
        shapes = {"bias": ("p.m", "1"), "aux": ("(p.m + 127) / 128 * 16", "p.n"), "workspace": ("p.workspace", "1")}
        shape = tuple(f"p.{each}" for each in x.dims) if name in MATRICES else shapes.get(name, map(str, x.shape))
        turned = f"p.trans{name} {'==' if by_rows else '!='} 'N'" if name in ("a", "b") else str(1 - x.outer)
        ld = "p.workspace" if name == "workspace" else self.number(f"ld{name}", x.ld)
        batch = ["p.batch", f"p.stride_{name}"] if f"stride_{name}" in self.names else ["1", "0"] * self.batched
        return [*shape, turned, ld, *batch, self.number(f"offset_{name}", 0)]

    def _numbers(self, case: Call) -> dict[str, int | str]:
        names = ("m", "n", "k", *["batch"] * self.batched, "transa", "transb", "alpha", "beta")
        numbers: dict[str, int | str] = {name: getattr(case, name) for name in names}
        own = {x.name: x for x in case.tensors}
        for model in self._case.tensors:
            x = own.get(model.name, model)
            name = x.name
            if name not in ("scales", "workspace"):
                numbers |= {f"ld{name}": x.ld} | ({f"stride_{name}": x.stride} if self.batched else {})
            if self.side(x) == "line" or model.offset:
                numbers[f"offset_{name}"] = past_a_line(x) if self.side(x) == "line" else x.offset
            if name in self.views:
                view = {"step": x.step, "span": x.span, "origin": x.origin, "aliased": int(x.overlaps)}
                numbers |= {f"{key}_{name}": value for key, value in view.items()}
        parts = (part for part in ("bias", "relu", "aux") if part in self._case.epilogue)
        numbers |= {part: int(part in case.epilogue) for part in parts}
        if "scales" in own:
            numbers["doubled"] = data.recipe(case).doubled
        if "workspace" in self._case.algo:
            numbers["workspace"] = case.algo["workspace"]
        return numbers


def _is_view(case: Call, name: str) -> bool:
    """Whether `ld × columns` and a hash of the position will not do for it."""
    overlaps = any(x.name == name and x.overlaps for x in case.tensors)
    return overlaps or getattr(case, f"step_{name}", None) is not None


def _same_program(control: Call, case: Call) -> bool:
    def fixed(each: Call) -> tuple[object, ...]:
        return each.types, each.order, each.ldd is None, each.algo.without("workspace"), "workspace" in each.algo

    offsets = zip(control.operands, case.operands, strict=False)
    return (
        fixed(control) == fixed(case)
        and set(control.epilogue.split("_")) <= {"none", *case.epilogue.split("_")}
        and all(own.offset or not other.offset for other, own in offsets)
    )
