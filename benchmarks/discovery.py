"""How often each engine alone finds each planted fault from an empty corpus, and shrinks it to the stated case.

python benchmarks/discovery.py cpu|cuda [SEEDS [NAME...]]
"""

import statistics
import sys

from gemmfuzz import engines
from gemmfuzz.selftest import hunt
from gemmharness.budget import Budget
from gemmharness.targets.planted import PLANTED


def main() -> None:
    device, seeds = sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 10
    budget = Budget()
    for name in sys.argv[3:] or [name for name, planted in PLANTED.items() if planted.shrinks_to]:
        for engine in engines.select("both"):
            outcomes = [hunt(PLANTED[name], device, seed, budget, engine=engine) for seed in range(seeds)]
            cases = [outcome.cases for outcome in outcomes]
            print(
                f"{name:10} {engine:10} found on {sum(bool(outcome.findings) for outcome in outcomes)} and shrunk as "
                f"stated on {sum(outcome.problem is None for outcome in outcomes)} of {seeds} seeds; "
                f"cases: median {statistics.median(cases):,.0f}, most {max(cases):,}",
                flush=True,
            )


if __name__ == "__main__":
    main()
