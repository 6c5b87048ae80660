"""Where a case's operands are put: the guard, and which edges touch unmapped memory."""

from dataclasses import dataclass

from gemmharness.errors import BadInput, unknown
from gemmharness.operand import Operand
from gemmharness.units import GIB

GUARDS = ("fold", "fence", "dense")
SIDES = ("start", "end")
OPERANDS = ("a", "b", "c")

MOAT = 64 * GIB  # a wrapped address lands gigabytes away, on either side
LINE = 4 * GIB  # guarded regions start on such a line, so that an address's low 32 bits recur in every worker
PAGE_ALIGNMENT = 4096  # how much of a base offset shows in the pointer


@dataclass(frozen=True)
class Placement:
    guard: str
    flush: tuple[tuple[str, str], ...] = ()  # (operand, side) for each edge that lies against a hole

    def __post_init__(self) -> None:
        if self.guard not in GUARDS:
            raise unknown("guard", self.guard, GUARDS)
        for name, side in self.flush:
            if name not in OPERANDS:
                raise unknown("placement key", name, ("guard", *OPERANDS))
            if side not in SIDES:
                raise unknown(f"placement of {name}", side, SIDES)
        if self.flush and self.guard != "fence":
            raise BadInput(f"only the fence guard can put an operand against a hole, not {self.guard}")
        object.__setattr__(self, "flush", tuple(sorted(self.flush)))

    def side(self, operand: Operand) -> str | None:
        return dict(self.flush).get(operand.name)


def skew(operand: Operand) -> int:
    """The bytes by which the operand's base lies past a page boundary."""
    return operand.offset * operand.dtype.size % PAGE_ALIGNMENT


def back_from_hole(operand: Operand, alignment: int) -> int:
    """How far below a hole the base goes, so that the span ends as near it as the base's alignment allows."""
    return operand.span + -(operand.span + skew(operand)) % alignment
