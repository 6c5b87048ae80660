"""A node in a process of its own on this machine."""

import os
from contextlib import suppress

from gemmfuzz.campaign.nodes import Rig
from gemmfuzz.remote.host import Answer, Host, Message
from gemmfuzz.remote.node import TICK, RemoteNode
from gemmharness.model import Budget, OutOfReach
from gemmharness.process import child
from gemmharness.process.child import Child, Died


class ProcessNode(RemoteNode):
    def __init__(self, number: int, device: str, rig: Rig, budget: Budget) -> None:
        """`device` is a GPU as CUDA_VISIBLE_DEVICES names it, or empty to leave that alone."""
        super().__init__(f"search {number + 1}" + (f" on GPU {device}" if device else ""), device, rig, budget)

    def _start(self) -> None:
        self._child = Child(__name__, environment={"CUDA_VISIBLE_DEVICES": self.device} if self.device else {})
        self._child.send(self._rig)

    def _stop(self) -> None:
        if started := self.__dict__.pop("_child", None):
            started.close()

    def _exchange(self, message: Message) -> Answer:
        self._child.send(message)
        while not self._child.ready(TICK, spinning=False):
            self._budget.check()
        try:
            answer: Answer = self._child.receive()
        except (Died, OSError):  # the second, if it died halfway through an answer
            status, said = self._child.exit_status(), self._child.last_output()
            raise OutOfReach(f"its process ended with status {status} {said}".strip()) from None
        return answer


def main() -> None:
    connection, _ = child.connect()
    with suppress(EOFError):
        host = Host(connection.recv())
        while True:
            connection.send(host.answer(connection.recv()))
    os._exit(0)
