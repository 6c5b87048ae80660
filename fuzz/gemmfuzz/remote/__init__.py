"""Searches outside the campaign's own process: in others on this machine, or on a Ray cluster."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace

from gemmfuzz.campaign.nodes import Node, Rig
from gemmfuzz.remote import cluster
from gemmfuzz.remote.node import RemoteNode
from gemmfuzz.remote.process import ProcessNode
from gemmharness.harness import Harness
from gemmharness.model import GIB, BadInput, Budget, CannotTest, OutOfReach, show_bytes

_TRIES = 3
_MOST_SEARCHES = 3  # by default. With more, triage waits too long for its turns on the GPU
_CORES, _MEMORY = 4, 12 * GIB  # for each, and for triage. With less memory, rings are mapped again and again


@contextmanager
def open_nodes(
    rig: Rig, budget: Budget, workers: int | None, devices: Sequence[str], ray: str | None, *, lasts: bool = False
) -> Iterator[tuple[Harness, Sequence[Node]]]:
    """A harness for the target, and the nodes, of which there are none if the harness is all it takes.

    A search `lasts` if only time limits it.
    """
    if workers and workers < len(devices):
        raise BadInput(f"--workers {workers} leaves some of the {len(devices)} devices idle; name fewer devices")
    with ExitStack() as stack:
        nodes: Sequence[RemoteNode]
        if ray is not None:
            nodes = stack.enter_context(cluster.nodes(ray, rig, budget, workers))
            harness = _open_first(stack.enter_context(closing(nodes[0])))
        else:
            harness, places = stack.enter_context(rig.build(budget)), devices or [""]
            count = workers or (_searches_for(harness) if lasts and not places[1:] else len(places))
            if count == 1:
                yield harness, ()
                return
            harness.close()
            nodes = [ProcessNode(at, places[at % len(places)], rig, budget) for at in range(count)]
        for node in nodes:
            stack.enter_context(closing(node))
        _check_shares(harness, max(Counter(node.device for node in nodes).values()))
        yield harness, nodes


def _searches_for(harness: Harness) -> int:
    """One search keeps a GPU busy for a fifth of the time. A user's function needs the idle cores to compile."""
    if harness.spec.device.is_host or harness.description.interface:
        return 1
    shares = min(len(os.sched_getaffinity(0)) // _CORES, harness.admission.memory // _MEMORY)
    return max(min(shares - 1, _MOST_SEARCHES), 1)


def _open_first(node: Node) -> Harness:
    for _ in range(_TRIES - 1):
        with suppress(OutOfReach):
            return node.open()[0]
    return node.open()[0]


def _check_shares(harness: Harness, sharing: int) -> None:
    whole = harness.admission.memory
    try:
        replace(harness.admission, memory=whole // sharing)
    except CannotTest as error:
        raise CannotTest(f"{sharing} workers share {show_bytes(whole)}, and {error} or lower --workers") from None
