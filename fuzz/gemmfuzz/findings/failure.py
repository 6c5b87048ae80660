"""A failing run."""

from typing import NamedTuple

from gemmfuzz.findings.symptom import BAD_VALUES, HANG, POISONED, WRONG, Symptom
from gemmfuzz.space.boundaries import MAX_TILE
from gemmfuzz.space.family import family
from gemmharness.model import MIB, Call, Location, Side, Verdict


class Failure(NamedTuple):
    case: Call  # with the placement that showed it
    verdict: Verdict
    kernels: tuple[str, ...]

    @property
    def family(self) -> str:
        return family(self.kernels)

    @property
    def side(self) -> Side:
        return self.verdict.side

    @property
    def stray(self) -> Location | None:
        """Where a stray access landed, if that is known."""
        seen = self.verdict.observation
        return seen.fault.at if seen.fault else next((stray.first for stray in seen.strays), None)

    @property
    def symptom(self) -> Symptom:
        seen, at = self.verdict.observation, self.stray
        if seen.changed:
            return Symptom("near", self.case.tensor(seen.changed[0].operand).known_as)
        if not at:
            if seen.fault:
                return Symptom("fault", code=seen.fault.what, source=seen.fault.source)
            return HANG if not seen.wrong else POISONED if seen.wrong.wild else WRONG
        x = self.case.tensor(at.operand)
        if seen.fault and seen.fault.access != "write" and at.region != "inside":
            return Symptom(at.region, x.known_as, seen.fault.access or "access")
        stride = max(abs(dim.stride) for dim in x.dims if dim.kind in ("ld", "inc"))
        reach = max(MIB, MAX_TILE * stride * x.dtype.size)  # of a tile that overhangs
        return Symptom("far" if at.region != "inside" and at.distance > reach else "near", x.known_as)

    @property
    def unwritten(self) -> bool | None:
        """Whether its bad outputs were never written.

        None if only some were not, if they may have been written elsewhere, or if that cannot be told.
        """
        wrong = self.verdict.observation.wrong
        if not wrong or self.stray or self.case.tensor(wrong.operand).dtype.size == 1:
            return None
        if self.case.is_exact and self.case.product.beta:
            return None
        return None if 0 < wrong.unwritten < wrong.count else bool(wrong.unwritten)

    def may_become(self, later: Symptom) -> bool:
        """Whether its bug can show, in a simpler case, with that symptom."""
        symptom, output = self.symptom, self.case.output.known_as
        becomes = {
            Symptom("near", symptom.operand): Symptom("far", symptom.operand),  # a smaller ld narrows what is near
            POISONED: WRONG,  # packing an operand turns a read of its padding into a read of its data
            Symptom("past", output, "read"): Symptom("near", output),  # a tile that overhangs is read first
        }
        # A store that misses its place is both a stray write and a wrong result, and only the second once C is packed.
        misplaced = bool(self.stray and self.verdict.observation.wrong) and later in BAD_VALUES
        return later in (symptom, becomes.get(symptom)) or misplaced
