"""What went wrong, coarsely enough that it stays the same while one bug's case shrinks."""

from msgspec import Struct

from gemmfuzz.space.traits import shown_name
from gemmharness.model import fault_words

_WORDS = {
    "wrong": "wrong result",
    "poisoned": "poison in the result",
    "hang": "hang",
    "near": "stray write near {}",
    "far": "stray write far from {}",
    "past": "{code} past the end of {}",
    "before": "{code} before the start of {}",
    # Only a shrunk case is told apart this finely.
    "write_past": "stray write past the end of {}",
    "write_before": "stray write before the start of {}",
    "write_inside": "stray write in the padding of {}",
    "changed": "write to the elements of {}",
    "unwritten": "unwritten output",
    "nan_old": "NaN from the old {}",
    "nan_unused": "NaN from unused memory",
    "carry": "lost carry",
    "any": "failure",
}


class Symptom(Struct, frozen=True, omit_defaults=True):
    kind: str  # "fault", or one of the above
    operand: str = ""
    code: str = ""  # a fault's, or the kind of access
    source: str = ""  # of a fault

    def __str__(self) -> str:
        if self.kind not in _WORDS:
            return fault_words(self.code, self.source)
        return _WORDS[self.kind].format(shown_name(self.operand), code=self.code)


WRONG, POISONED, HANG = Symptom("wrong"), Symptom("poisoned"), Symptom("hang")
BAD_VALUES = (WRONG, POISONED)  # a narrow type or a finite poison makes the second look like the first
