"""How often a case fails."""

from gemmfuzz.findings.evidence import Rate
from gemmharness.harness import Harness
from gemmharness.model import Call, Verdict

_STEADY = 8  # failures in a row from the first run
_MOST_RUNS, _MOST_SECONDS = 800, 5
_MOST_LOST_WORKERS = 2


def measure_rate(harness: Harness, placed: Call, *, thorough: bool = False) -> Rate:
    """Unless `thorough`, it stops at the first few failures."""
    once = placed.but(repeats=1)
    most = min(max(int(_MOST_SECONDS / harness.estimate(once)), 2), _MOST_RUNS)
    failures = runs = lost = 0
    while runs < most and lost < _MOST_LOST_WORKERS and (thorough or failures < _STEADY):
        if runs and harness.out_of_faults:
            break
        verdict = harness.run(once)
        failures, runs, lost = failures + verdict.failed, runs + 1, lost + verdict.fatal
    return Rate(failures, runs)


def is_cheap(harness: Harness, failed: Verdict) -> bool:
    """To see again and again."""
    return failed.kind != "hang" and not (failed.fatal and harness.spec.device.costly_faults)


def first_pass(harness: Harness, placed: Call) -> Verdict | None:
    """For a case that has failed. None if it is steady, and goes on failing."""
    verdicts = (harness.run(placed.but(repeats=1)) for _ in range(_STEADY))
    return next((each for each in verdicts if each.passed), None)
