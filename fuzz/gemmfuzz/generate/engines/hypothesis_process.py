"""The Hypothesis engine. It only generates: our own shrinker knows what a fault costs, and Hypothesis's does not."""

import itertools
import os
import socket

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.configuration import set_hypothesis_home_dir

from gemmfuzz.generate.engines import Brief
from gemmfuzz.generate.engines.strategies import cases
from gemmharness.model import Call
from gemmharness.operators import casefile
from gemmharness.process import child

_AHEAD = 48 << 10  # bytes of cases that it draws before they are asked for: about a hundred
_ROUND = 2000  # Hypothesis remembers every example of a round, so rounds bound its memory


def main() -> None:
    connection, _ = child.connect()
    brief: Brief = connection.recv()
    with socket.socket(fileno=os.dup(connection.fileno())) as ours:
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _AHEAD)
    set_hypothesis_home_dir(os.devnull)  # it would leave a cache folder wherever the campaign was started
    stored = iter(brief.corpus)
    offered: set[Call] = set()  # different choices often give the same case
    for number in itertools.count():
        offered.clear()

        @seed(brief.seed << 32 | number)
        @settings(
            settings.get_profile("default"),
            max_examples=_ROUND,
            phases=[Phase.generate],
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(cases(brief.domains))
        def offer(case: Call) -> None:
            if case not in offered:
                for line in itertools.takewhile(bool, stored):
                    connection.send(casefile.from_line(line))
                offered.add(case)
                connection.send(case)

        offer()


if __name__ == "__main__":
    main()
