"""A failing run, and confirming it."""

from typing import NamedTuple

from gemmfuzz.generate.stretch import adapt
from gemmfuzz.space.boundaries import MAX_TILE
from gemmfuzz.space.family import family
from gemmfuzz.space.order import shown_name
from gemmharness.harness import Harness
from gemmharness.model.call import Case
from gemmharness.model.observation import Location
from gemmharness.model.units import MIB
from gemmharness.model.verdict import Verdict

_TRIES = 3
_HANG_PATIENCE = 3
WRONG = "wrong result"
POISONED = "poison in the result"
BAD_VALUES = (WRONG, POISONED)  # a narrow type or a finite poison makes the second look like the first
_TRANSITIONS = (
    (POISONED, WRONG),  # packing an operand turns a read of its padding into a read of its data
    ("read past the end of C", "stray write near C"),  # a tile that overhangs C is read first, unless beta is 0
)


class Failure(NamedTuple):
    case: Case  # with the placement that showed it
    verdict: Verdict
    kernels: tuple[str, ...]

    @property
    def family(self) -> str:
        return family(self.kernels)

    @property
    def stray(self) -> Location | None:
        """Where a stray access landed, if that is known."""
        seen = self.verdict.observation
        return seen.fault.at if seen.fault else next((stray.first for stray in seen.strays), None)

    @property
    def symptom(self) -> str:
        """What went wrong, coarsely enough that it stays the same while one bug's case shrinks."""
        seen, at = self.verdict.observation, self.stray
        if seen.changed:
            return f"stray write near {shown_name(seen.changed[0].operand)}"
        if at and seen.fault and seen.fault.access != "write" and at.region != "inside":
            where = "past the end" if at.region == "past" else "before the start"
            return f"{seen.fault.access or 'access'} {where} of {shown_name(at.operand)}"
        if at:
            operand = self.case.operand(at.operand)
            reach = max(MIB, MAX_TILE * abs(operand.ld) * operand.dtype.size)  # of a tile that overhangs
            far = at.region != "inside" and at.distance > reach
            return f"stray write {'far from' if far else 'near'} {shown_name(at.operand)}"
        if seen.fault:
            return seen.fault.what
        if seen.wrong:
            return POISONED if seen.wrong.wild else WRONG
        return "hang"

    @property
    def unwritten(self) -> bool | None:
        """Whether its bad outputs were never written.

        None if only some were not, if they may have been written elsewhere, or if that cannot be told.
        """
        wrong = self.verdict.observation.wrong
        if not wrong or self.stray or self.case.beta or self.case.output.dtype.size == 1:
            return None
        return None if 0 < wrong.unwritten < wrong.count else bool(wrong.unwritten)

    def may_become(self, later: str) -> bool:
        """Whether its bug can show, in a simpler case, with that symptom."""
        symptom = self.symptom
        narrower = symptom.replace(" near ", " far from ")  # a smaller ld narrows what counts as near
        # A store that misses its place is both a stray write and a wrong result, and only the second once C is packed.
        misplaced = bool(self.stray and self.verdict.observation.wrong) and later in BAD_VALUES
        return later in (symptom, narrower) or (symptom, later) in _TRANSITIONS or misplaced


def confirm(harness: Harness, failure: Failure) -> Failure | None:
    """The failure as it recurs alone in a fresh worker, under the same placement."""
    for attempt in range(_TRIES):
        verdict = harness.run(failure.case, fresh=attempt == 0, patience=_HANG_PATIENCE)
        if verdict.kind == "hang" and not _anything_finishes(harness, failure.case):
            return None
        if verdict.failed:
            return failure._replace(verdict=verdict)
    return None


def _anything_finishes(harness: Harness, case: Case) -> bool:
    """Tells a hang from a machine that has stalled."""
    domain = harness.description.domain
    for size in (1, 8, 64):
        small = Case(m=size, n=size, k=size, transa="T", placement=harness.admission.plainest, **case.types._asdict())
        if harness.run(adapt(small, domain) if domain.declared else small).passed:
            return True
    return False
