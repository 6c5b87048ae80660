"""Searches outside the campaign's own process: in others on this machine, or on a Ray cluster."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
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
    rig: Rig, budget: Budget, workers: int | None, devices: Sequence[str], ray: str | None,
    usual: Callable[[Harness], int] | None = None,
) -> Iterator[tuple[Harness, Sequence[Node]]]:  # fmt: skip
    """A harness for the target, and the nodes, of which there are none if the harness is all it takes.

    Without `workers` each device has one search, or a lone device the `usual` number.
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
            count = workers or (usual(harness) if usual and not places[1:] else len(places))
            if count == 1:
                yield harness, ()
                return
            harness.close()
            nodes = [ProcessNode(at, places[at % len(places)], rig, budget) for at in range(count)]
        for node in nodes:
            stack.enter_context(closing(node))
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
