"""What the worker needs from a device."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from gemmharness.model import Call, Matrix, Observation
from gemmharness.process.status import Status

if TYPE_CHECKING:  # the command line reads this module, and need not wait for NumPy
    from numpy.typing import NDArray


class Trial(Protocol):
    """One case, placed and filled."""

    @property
    def bases(self) -> Sequence[int]:
        """Each operand's base."""

    def settle(self) -> None:
        """Waits until the operands are filled."""

    def start_checks(self) -> None:
        """Queues the checks behind a target that works on the harness's own stream."""

    def observe(self) -> Observation:
        """Checks every element and every guarded byte, after the target has run."""


class FastCheck(Protocol):
    """Checks a batch of cases with one wait and one scan, and says only whether to look closer."""

    def enter(self, index: int, case: Call, allowance: int) -> Sequence[int]:
        """Queues the fill, and gives the bases: the very same object as before, if only the seed has changed."""

    def settle(self) -> None:
        """Waits until the operands are filled."""

    def leave(self) -> None:
        """Queues the checks of the case just entered."""

    def finish(self) -> tuple[set[int], bool]:
        """The cases that had a bad element, and whether any case wrote on poison."""


@runtime_checkable
class ChecksInBulk(Protocol):
    """A back end on which a batch is cheaper than its cases."""

    def fast_check(self, status: Status) -> FastCheck | None: ...


@runtime_checkable
class TracksPages(Protocol):
    """A back end on which it is cheaper to look for some stray writes afterwards than to make them fault."""

    def prepare_tracked(self, case: Call, allowance: int) -> AbstractContextManager[Trial]: ...


class Buffers(Protocol):
    """One case, placed in poison. Numbers go by part (real or imaginary), batch entry, row and column."""

    @property
    def bases(self) -> Sequence[int]: ...

    def write(self, operand: Matrix, numbers: "NDArray[Any]") -> None:
        """Returns once they are in place."""

    def read(self, operand: Matrix) -> bytes: ...


class Backend(Protocol):
    page: int
    max_span: int  # of an operand under `fold` or `fence`; 0 where there is only `dense`
    names_kernels: bool  # whether `capture` can tell

    def versions(self) -> dict[str, str]: ...

    def free_memory(self) -> int: ...

    def spare_memory(self) -> int:
        """What the guards leave of the last case's allowance, on a device where a framework can be held to that."""

    def prepare(self, case: Call, allowance: int) -> AbstractContextManager[Trial]:
        """Places and fills the operands, as `case.placement` says. Raises Skipped if memory runs out."""

    def buffers(self, case: Call, allowance: int) -> AbstractContextManager[Buffers]:
        """Places the operands as `prepare` does, and leaves their elements to the caller."""

    def wait(self) -> None:
        """Returns when the target's work is done. Raises TargetFault if the device failed."""

    def capture(self, case: Call, launch: Callable[[Sequence[int]], None]) -> tuple[str, ...]:
        """The kernels that `launch` would run, given the operands' bases, without running them."""

    def stand_ins(self, case: Call) -> list[int]:
        """Bases that have the alignment of the real ones, and must not be read."""
