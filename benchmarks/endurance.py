"""Runs a long campaign, and prints its memory, open files and rate in each period.

python benchmarks/endurance.py 30 openblas --only routine=gemm --only dtype=f32,f64
"""

import contextlib
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from gemmfuzz.store.corpus import Corpus
from gemmharness.model import KIB, MIB

_PERIODS = 10


def descendants(pid: int) -> Iterator[Path]:
    yield Path(f"/proc/{pid}")
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in (task / "children").read_text().split():
                yield from descendants(int(child))


def usage(pid: int) -> tuple[int, int, int, float]:
    """Resident bytes with page tables, open files, processes, and seconds of CPU."""
    memory = descriptors = processes = ticks = 0
    for process in descendants(pid):
        with contextlib.suppress(OSError, KeyError):
            status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
            memory += sum(int(status[key].split()[0]) for key in ("VmRSS", "VmPTE")) * KIB
            descriptors += len(os.listdir(process / "fd"))
            ticks += sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:15]))
            processes += 1
    return memory, descriptors, processes, ticks / os.sysconf("SC_CLK_TCK")


def main() -> None:
    seconds, arguments = 60 * float(sys.argv[1]), sys.argv[2:]
    with TemporaryDirectory() as corpus:
        command = [sys.executable, "-m", "gemmfuzz", "run", *arguments, f"--time={seconds + 15}", "--corpus", corpus]
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert process.stderr
        started = last = time.monotonic()
        cases, cpu, samples = 0, 0.0, []
        print("minute  cases/s  cases/CPU s  median MiB  least MiB  files  processes  corpus")
        for line in process.stderr:
            if not (progress := re.search(r"([\d,]+) cases?, ", line)):
                print(line, end="")
                continue
            samples.append(usage(process.pid))
            if (now := time.monotonic()) - last >= seconds / _PERIODS - 1:
                done, sizes = int(progress[1].replace(",", "")) - cases, sorted(each[0] / MIB for each in samples)
                print(
                    f"{(now - started) / 60:6.0f} {done / (now - last):8,.0f} {done / (samples[-1][3] - cpu):12,.0f} "
                    f"{sizes[len(sizes) // 2]:11,.0f} {sizes[0]:10,.0f} {max(each[1] for each in samples):6} "
                    f"{max(each[2] for each in samples):10} {len(Corpus(Path(corpus))):7,}",
                    flush=True,
                )
                last, cases, cpu, samples = now, cases + done, samples[-1][3], []
        sys.exit(process.wait())


if __name__ == "__main__":
    main()
