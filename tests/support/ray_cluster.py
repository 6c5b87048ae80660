"""A real Ray cluster that listens on loopback only and contacts no other host. Run as a script, it is one node.

`ray start --head` will not do. Even with the dashboard and usage statistics off, it starts a process that asks the
cloud metadata addresses where it is, and reports that statistics are off.
"""

import contextlib
import ctypes
import ipaddress
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from processes import descendants, running

QUIET = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # or Ray finds its outward address with a socket to 8.8.8.8
    "RAY_USAGE_STATS_ENABLED": "0",
}
_QUICK = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 250,
    "gcs_rpc_server_reconnect_timeout_s": 5,
    "enable_worker_prestart": False,
}
_PR_SET_CHILD_SUBREAPER = 36
_LISTEN = "0A"


class Node:
    """All that it starts stays below its process, which kills them when its standard input closes."""

    def __init__(self, folder, env, head, cpus, gpus):
        command = [sys.executable, __file__, head, str(cpus), str(gpus)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = subprocess.Popen(command, cwd=folder, env=env, start_new_session=True, **pipes)
        self.address = self._process.stdout.readline().strip()
        assert self.address.startswith("127.0.0.1:")

    def processes(self, named=""):
        return [pid for pid in descendants(self._process.pid) if running(pid) and named in _command(pid)]

    def kill(self):
        """Every process of it, with SIGKILL."""
        self._process.stdin.close()
        self._process.wait()
        self._process.stdout.close()


class Cluster(contextlib.ExitStack):
    def __init__(self, env):
        super().__init__()
        self._folder = tempfile.mkdtemp(prefix="ray")  # pytest's are too long for the paths of Ray's sockets
        self.callback(shutil.rmtree, self._folder, ignore_errors=True)
        inherited = {name: value for name, value in env.items() if not name.startswith("RAY_")}
        own = {"RAY_TMPDIR": self._folder, "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self.env = inherited | QUIET | own  # for its drivers too
        self.nodes = []

    @property
    def address(self):
        return self.nodes[0].address

    def add(self, cpus, gpus=0):
        """The first is the head."""
        node = Node(self._folder, self.env, self.address if self.nodes else "", cpus, gpus)
        self.callback(node.kill)
        self.nodes.append(node)
        return node

    def processes(self, named=""):
        return [pid for node in self.nodes for pid in node.processes(named)]


def sockets(pids):
    """Of their TCP and UDP sockets: the addresses that they listen on, and those that they are connected to."""
    owned, listening, peers = set(), [], []
    for pid in pids:
        with contextlib.suppress(OSError):
            for link in Path(f"/proc/{pid}/fd").iterdir():
                with contextlib.suppress(OSError):
                    owned.add(os.readlink(link))
    for table in filter(Path.exists, (Path("/proc/net", name) for name in ("tcp", "tcp6", "udp", "udp6"))):
        for row in map(str.split, table.read_text().splitlines()[1:]):
            if f"socket:[{row[9]}]" in owned:
                listens = row[3] == _LISTEN or row[2].endswith(":0000")
                (listening if listens else peers).append(_address(row[1 if listens else 2]))
    return listening, peers


def _address(text):
    words = bytes.fromhex(text.partition(":")[0])
    packed = b"".join(int.from_bytes(words[at : at + 4]).to_bytes(4, sys.byteorder) for at in range(0, len(words), 4))
    address = ipaddress.ip_address(packed)
    return getattr(address, "ipv4_mapped", None) or address


def _command(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text(errors="replace")
    except OSError:
        return ""


def _start(head, cpus, gpus):
    from ray._private import node, parameter, utils

    class QuietNode(node.Node):
        def start_api_server(self, **_):
            pass

    assert hasattr(node.Node, "start_api_server"), "see what this Ray starts in its place before running it"
    settings = parameter.RayParams(
        node_ip_address="127.0.0.1",
        gcs_address=head or None,
        num_cpus=cpus,
        num_gpus=gpus,
        resources={"TPU": 0},  # on finding one, Ray would ask the metadata server for its type
        object_store_memory=80 << 20,
        plasma_directory=os.getcwd(),
        min_worker_port=0,
        max_worker_port=0,
        node_manager_port=0,
        dashboard_agent_listen_port=0,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        _system_config={} if head else _QUICK,
    )
    started = QuietNode(settings, head=not head, shutdown_at_exit=False, spawn_reaper=False)
    if not head:
        utils.write_ray_address(started.gcs_address)
    return started


def main():
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    try:
        node = _start(sys.argv[1], *map(int, sys.argv[2:]))
        print(node.gcs_address, file=answer, flush=True)
        sys.stdin.read()
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        while left := descendants(os.getpid()):
            for pid in left:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            with contextlib.suppress(ChildProcessError):
                os.wait()
        os._exit(0)


if __name__ == "__main__":
    main()
