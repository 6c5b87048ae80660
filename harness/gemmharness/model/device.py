"""What differs between kinds of device, outside their back ends and their admission."""

from dataclasses import dataclass

from gemmharness.model.units import GIB, MIB, TIB


@dataclass(frozen=True)
class Device:
    name: str
    is_host: bool  # its memory is the worker's own, and a call has finished when it returns
    guard: str  # the default
    worker_memory: int  # an idle worker's: the interpreter, or the CUDA context
    spares: int  # the most workers that wait warm
    costly_faults: bool  # a fault takes seconds and disturbs others, so faults are rationed
    slowest: int  # times the estimated work that a target is given on top of the timeout
    batch: int  # the most cases in one
    search_memory: int  # the most that a search takes, unless its user has named an amount
    thin: int  # what a checklist's contiguous cases have for the sizes that need not be large
    checklist_seconds: float  # estimated, for its heavy cases in bands that have been crossed in another way
    test_seconds: float  # the most that a case drawn for a user's own test may take

    def __str__(self) -> str:
        return self.name


HOST = Device(
    "cpu", is_host=True, guard="fence", worker_memory=48 * MIB, spares=1, costly_faults=False,
    slowest=80, batch=64, search_memory=GIB, thin=2, checklist_seconds=75, test_seconds=0.1,
)  # fmt: skip
# Its worker takes seconds to start, and shrinking loses several in a row. A second fills 2^31 packed elements.
GPU = Device(
    "cuda", is_host=False, guard="fold", worker_memory=768 * MIB, spares=3, costly_faults=True,
    slowest=20, batch=512, search_memory=TIB, thin=16, checklist_seconds=20, test_seconds=1.0,
)  # fmt: skip
DEVICES = {each.name: each for each in (HOST, GPU)}
