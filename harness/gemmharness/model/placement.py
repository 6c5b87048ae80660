"""Where a case's operands are put: the guard, which edges touch unmapped memory, and what lies across a line."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from gemmharness.model.errors import BadInput, unknown
from gemmharness.model.tensor import Tensor
from gemmharness.model.units import GIB, round_up

GUARDS = ("fold", "fence", "dense")
SIDES = ("start", "end", "line")

GUARD_REGION = 64 * GIB  # a wrapped address lands gigabytes away, on either side
LINE = 4 * GIB  # guarded regions start on such a line, so that an address's low 32 bits recur in every worker
PAGE_ALIGNMENT = 4096  # how much of a base offset shows in the pointer
KEPT_ALIGNMENT = 16  # what selects a kernel, and so survives a move to a line or, on a GPU, to unmapped memory


@dataclass(frozen=True)
class Placement:
    guard: str
    # By tensor: its "start" or "end" is at unmapped memory, or it lies across a "line".
    flush: tuple[tuple[str, str], ...] = ()
    windows: bool = False  # its long tensors have memory, and are checked, only near their ends and the edges

    def __post_init__(self) -> None:
        if self.guard not in GUARDS:
            raise unknown("guard", self.guard, GUARDS)
        if self.windows and self.guard == "dense":
            raise BadInput("the dense guard gives every element memory, so it cannot have windows")
        for name, side in self.flush:
            if side not in SIDES:
                raise unknown(f"placement of {name}", side, SIDES)
            if side != "line" and self.guard != "fence":
                raise BadInput(f"only the fence guard can put an operand against unmapped memory, not {self.guard}")
            if self.guard == "dense":
                raise BadInput("the dense guard does not choose addresses, so it cannot put an operand across a line")
        object.__setattr__(self, "flush", tuple(sorted(self.flush)))

    def side(self, operand: Tensor) -> str | None:
        return dict(self.flush).get(operand.name)

    def only(self, names: Collection[str]) -> "Placement":
        kept = tuple(each for each in self.flush if each[0] in names)
        return self if kept == self.flush else replace(self, flush=kept)

    def renamed(self, **names: str) -> "Placement":
        return replace(self, flush=tuple((names.get(name, name), side) for name, side in self.flush))


def skew(operand: Tensor) -> int:
    """The bytes by which the operand's base lies past a page boundary."""
    return operand.offset * operand.dtype.size % PAGE_ALIGNMENT


def back_from_end(operand: Tensor, alignment: int) -> int:
    """How far below unmapped memory the base goes, so that the span ends as near it as the base's alignment allows."""
    return operand.span + -(operand.span + skew(operand)) % max(alignment, operand.alignment)


def past_a_line(operand: Tensor) -> int:
    """How far above one line the base goes, so that a later line cuts the middle column about in half."""
    middle = sum(dim.length // 2 * abs(dim.stride) for dim in operand.dims if dim.kind != "batch") * operand.dtype.size
    alignment = max(KEPT_ALIGNMENT, operand.alignment)
    back = middle - (middle + skew(operand)) % alignment
    return -(back if back > 0 else back + alignment) % LINE


def between_unmapped_pages(operand: Tensor, side: str | None, page: int, alignment: int) -> tuple[int, int, int]:
    """How far into its own pages the base goes, their size, and how far above a line they start."""
    low_bits = past_a_line(operand) if side == "line" else skew(operand)
    lead = low_bits % page + (0 if side == "start" else page)
    size = round_up(lead + operand.span + (1 if side == "end" else page), page)
    past_line = (low_bits - lead) % LINE if side == "line" else 0
    return size - back_from_end(operand, alignment) if side == "end" else lead, size, past_line
