"""At which sizes a tail fails. Another bug in a tail along the same size differs in that alone."""

from gemmfuzz.cause.lab import Lab
from gemmfuzz.findings.triggers import Stored, Tail, with_period
from gemmfuzz.space.edit import reshape

_SIZES = 64


def measured(lab: Lab, trigger: Stored) -> Stored:
    """A tail with its period, where a failure is cheap and sure. Any other trigger as it is."""
    if not isinstance(trigger, Tail) or lab.is_costly or lab.shrinker.is_heavy or lab.case.repeats > 1:
        return trigger
    cases = (reshape(lab.case, {trigger.size: trigger.failing + step}) for step in range(_SIZES))
    fails = [not lab.keeps_family(each) or lab.run(each).state != "passes" for each in cases]
    return with_period(trigger, lab.case, fails)
