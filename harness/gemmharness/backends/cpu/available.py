"""The memory that this process may still take: what the machine has available, or less in a container."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gemmharness.model import KIB

# By the controller that /proc/self/cgroup names, which is none in version 2: the files of a limit and of its use.
_CONTROLLERS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def available(root: Path = Path("/")) -> int:
    return min([_field(root / "proc/meminfo", "MemAvailable:") * KIB, *_left_in_cgroups(root)])


def _left_in_cgroups(root: Path) -> Iterator[int]:
    for line in (root / "proc/self/cgroup").read_text(encoding="utf-8").splitlines():
        _, controller, name = line.split(":", 2)
        own = Path(name.lstrip("/"))
        for group in (own, *own.parents) if controller in _CONTROLLERS else ():
            folder, (limit, used) = root / "sys/fs/cgroup" / controller / group, _CONTROLLERS[controller]
            with suppress(OSError, ValueError):  # it is not mounted here, or its limit is "max"
                yield int((folder / limit).read_bytes()) - _field(folder / "memory.stat", used)


def _field(path: Path, name: str) -> int:
    found = re.search(rf"^{name} +(\d+)", path.read_text(encoding="ascii"), re.MULTILINE)
    return int(found[1]) if found else 0
