"""Nodes on a Ray cluster: an actor for each GPU or CPU, reached through the relay. The corpus stays here."""

import re
import socket
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from multiprocessing.connection import Connection
from typing import Any

from gemmfuzz.campaign.nodes import Rig
from gemmfuzz.remote.host import Answer, Message
from gemmfuzz.remote.node import TICK, RemoteNode
from gemmharness.model import BadInput, Budget, CannotTest, OutOfReach, shown
from gemmharness.process.child import Child, Died

_CONNECT_SECONDS = 5
_JOIN_SECONDS = 60
_CLUSTER_LOST = "the Ray cluster's head, or this machine's node, is gone"


@contextmanager
def nodes(address: str, rig: Rig, budget: Budget, workers: int | None) -> Iterator[list["RayNode"]]:
    """Ray kills the actors when the relay ends, however that comes about."""
    _check(address)
    door, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        relay = Child("gemmfuzz.remote.relay", [theirs.fileno()], {"RAY_USAGE_STATS_ENABLED": "0"})
    with door, closing(relay):
        relay.send((address, rig))
        (spec,) = rig.specs
        resource = "CPU" if spec.device.is_host else "GPU"
        if not (slots := int(_join(relay, address, budget).get(resource, 0))):
            raise CannotTest(f"{spec} needs a {resource}, and the Ray cluster at {address} has none")
        count = workers or slots
        if count > slots and count % slots:  # Ray does not say beforehand which actors will share one
            raise BadInput(f"--workers {count} does not divide evenly among the cluster's {slots} {resource}s")
        yield [RayNode(door, number, max(count // slots, 1), rig, budget) for number in range(count)]


def _check(address: str) -> None:
    """Ray would try a dead address for many minutes, and would take `local` as leave to start a cluster."""
    parts = re.fullmatch(r"(?:ray://)?\[?([\w.:-]+?)\]?:([0-9]{1,5})", address)
    if address != "auto" and not (parts and 0 < int(parts[2]) < 1 << 16):
        raise BadInput(f"--ray takes HOST:PORT or auto, not {shown(address)}")
    if not find_spec("ray"):
        raise CannotTest("--ray needs Ray: install gemmfuzz with its ray extra")
    try:
        if parts:
            socket.create_connection((parts[1], int(parts[2])), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise CannotTest(f"no Ray cluster answers at {address}: {error}") from None


def _join(relay: Child, address: str, budget: Budget) -> dict[str, float]:
    """Gives the cluster's resources."""
    give_up = time.monotonic() + _JOIN_SECONDS
    while not (ready := relay.ready(TICK, spinning=False)) and time.monotonic() < give_up:
        budget.check()
    try:
        answer = relay.receive() if ready else f"no answer within {_JOIN_SECONDS} s"
    except Died:
        answer = relay.last_output()
    if not isinstance(answer, dict):
        raise CannotTest(f"cannot join the Ray cluster at {address}: {answer}")
    return answer


class RayNode(RemoteNode):
    is_local = False

    def __init__(self, door: socket.socket, number: int, sharing: int, rig: Rig, budget: Budget) -> None:
        """`sharing` actors take one GPU or CPU."""
        super().__init__(f"actor {number + 1}", str(number // sharing), rig, budget)
        self._door, self._number = door, number
        on_host = rig.specs[0].device.is_host
        self._needs = {"num_cpus": 1 / sharing} if on_host else {"num_gpus": 1 / sharing, "num_cpus": 0}
        self._connection: Connection | None = None

    def _start(self) -> None:
        ours, theirs = socket.socketpair()
        self._connection = Connection(ours.detach())
        with theirs, suppress(ConnectionError):  # `_ask` reports the relay's death
            socket.send_fds(self._door, [b"."], [theirs.fileno()])
        self.name = f"actor {self._number + 1} on {self._ask(self._needs)}"

    def _stop(self) -> None:
        if self._connection:
            self._connection.close()

    def _exchange(self, message: Message) -> Answer:
        answer: Answer = self._ask(message)
        return answer

    def _ask(self, message: object) -> Any:
        assert self._connection
        try:
            self._connection.send(message)
            while not self._connection.poll(TICK):
                self._budget.check()
            answer = self._connection.recv()
        except (EOFError, OSError):
            raise OutOfReach(_CLUSTER_LOST) from None
        if isinstance(answer, CannotTest):
            raise answer
        return answer
