"""Runs a command, and reports the peak resident memory of it and all its descendants, page tables included.

python benchmarks/resident.py gemmfuzz run openblas --cases 100000
"""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

from gemmharness.units import KIB, show_bytes


def resident(pid: str) -> int:
    """Each living process counts at its own high-water mark, so that no peak slips between two samples."""
    with contextlib.suppress(OSError, KeyError):
        status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        own = sum(int(status[key].split()[0]) for key in ("VmHWM", "VmPTE")) * KIB
        return own + sum(map(resident, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    return 0


def main() -> None:
    process, peak = subprocess.Popen(sys.argv[1:]), 0
    while process.poll() is None:
        peak = max(peak, resident(str(process.pid)))
        time.sleep(0.1)
    print(f"peak resident memory: {show_bytes(peak)}; exit status {process.returncode}")


if __name__ == "__main__":
    main()
