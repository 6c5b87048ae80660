"""What a worker says about its target and device, as data."""

from dataclasses import dataclass
from typing import Literal

from gemmharness.case import Case
from gemmharness.dtypes import Types

INT32_MAX = (1 << 31) - 1

Device = Literal["cpu", "cuda"]


@dataclass(frozen=True)
class Domain:
    """The cases that a target takes. Generators stay inside it."""

    types: tuple[Types, ...]
    transa: tuple[str, ...] = ("N", "T")
    transb: tuple[str, ...] = ("N", "T")
    max_int: int = INT32_MAX  # the largest dimension or ld that its interface carries

    def objection(self, case: Case) -> str | None:
        """Why the target cannot be called with this case at all."""
        if case.types not in self.types:
            return f"it takes {', '.join(map(str, self.types))}, not {case.types}"
        for field in ("m", "n", "k", "lda", "ldb", "ldc"):
            if getattr(case, field) > self.max_int:
                return f"{field} = {getattr(case, field):,} is past its limit of {self.max_int:,}"
        return None

    def generates(self, case: Case) -> bool:
        """Whether a campaign narrowed to this domain may run the case."""
        return case.transa in self.transa and case.transb in self.transb and not self.objection(case)


@dataclass(frozen=True)
class Description:
    device: Device
    domain: Domain
    page: int  # the unit in which the device maps memory
    free_memory: int
    names_kernels: bool  # whether `probe` can answer
    entry_points: dict[str, str]  # the function called, by dtype
    versions: dict[str, str]  # of the device, the driver and the library, and settings that change the numerics
