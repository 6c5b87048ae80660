"""A long campaign on the correct planted kernel, in which any failure is a false alarm.

python benchmarks/false_alarms.py cpu|cuda CASES SEED
"""

import sys
import time

from gemmfuzz.selftest import hunt
from gemmharness.budget import Budget
from gemmharness.targets.planted import PLANTED


def main() -> None:
    device, cases, seed = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    start = time.monotonic()
    outcome = hunt(PLANTED["correct"], device, seed, Budget(max_faults=5), cases=cases)
    print(
        f"seed {seed}: {outcome.cases:,} cases in {time.monotonic() - start:.0f} s; {outcome.problem or 'no failure'}"
    )
    sys.exit(outcome.problem is not None)


if __name__ == "__main__":
    main()
