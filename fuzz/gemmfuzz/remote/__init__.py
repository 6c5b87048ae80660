"""Searches outside the campaign's own process: in others on this machine, or on a Ray cluster."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace

from gemmfuzz.campaign.nodes import Node, Rig
from gemmfuzz.remote import cluster
from gemmfuzz.remote.node import RemoteNode
from gemmfuzz.remote.process import ProcessNode
from gemmharness.harness import Harness
from gemmharness.model import BadInput, Budget, CannotTest, OutOfReach, show_bytes

_TRIES = 3


@contextmanager
def open_nodes(
    rig: Rig, budget: Budget, workers: int | None, devices: Sequence[str], ray: str | None
) -> Iterator[tuple[Harness, Sequence[Node]]]:
    """A harness for the target, and the nodes, of which there are none if the harness is all it takes."""
    if workers and workers < len(devices):
        raise BadInput(f"--workers {workers} leaves some of the {len(devices)} devices idle; name fewer devices")
    with ExitStack() as stack:
        nodes: Sequence[RemoteNode]
        if ray is not None:
            nodes = stack.enter_context(cluster.nodes(ray, rig, budget, workers))
        elif (count := workers or len(devices)) > 1:
            places = devices or [""]
            nodes = [ProcessNode(at, places[at % len(places)], rig, budget) for at in range(count)]
        else:
            yield stack.enter_context(rig.build(budget)), ()
            return
        for node in nodes:
            stack.enter_context(closing(node))
        harness = _open_first(nodes[0])
        _check_shares(harness, max(Counter(node.device for node in nodes).values()))
        yield harness, nodes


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
