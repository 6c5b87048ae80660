"""How long `gemmfuzz run` takes on a large corpus, from its start to its exit after one checked case."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from gemmfuzz.generate import draw_case
from gemmfuzz.generate.choices import RandomChoices
from gemmfuzz.store.corpus import Corpus, plain_name
from gemmfuzz.store.kept import Kept
from gemmharness.harness import Harness
from gemmharness.operators import casefile
from gemmharness.operators.gemm import Case
from gemmharness.targets import Spec

TARGET = Spec("openblas")
CALLS = 10_000  # drawn at random; further entries repeat them with other data


def fill(folder: Path, entries: int) -> None:
    """With distinct cases that the target could run, so that a campaign must work out what each reaches."""
    folder.mkdir(parents=True)
    choose, calls = RandomChoices(0), list[dict[str, object]]()
    with Harness(TARGET) as harness:
        while len(calls) < min(entries, CALLS):
            if isinstance(harness.place(case := draw_case(choose, harness.description.domains)), Case):
                calls.append(casefile.to_json(case))
    Kept(folder).change(add=(json.dumps(calls[number % CALLS] | {"seed": number + 1}) for number in range(entries)))


def resume(corpus: Path) -> str:
    command = [sys.executable, "-m", "gemmfuzz", "run", str(TARGET), "--cases", "1", "--seed", "1", "--json"]
    command += ["--checklist", "skip"]
    started = time.monotonic()
    process = subprocess.Popen([*command, "--corpus", str(corpus)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert process.stdout
    result = json.load(process.stdout)
    usage = os.wait4(process.pid, 0)[2]
    return (
        f"{time.monotonic() - started:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU), "
        f"{usage.ru_maxrss >> 10} MiB at most, {result['features']:,} features"
    )


@click.command()
@click.argument("sizes", nargs=-1, type=int)
def main(sizes: tuple[int, ...]) -> None:
    for entries in sizes or (0, 10_000, 100_000):
        with TemporaryDirectory(prefix="gemmfuzz-") as corpus:
            kept = Path(corpus, "cases", "kept", plain_name(TARGET))
            # In a process of its own, since a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(fill, kept, entries).result()
            print(f"{entries:,} entries: {resume(Path(corpus))}", flush=True)
            print(f"  again, with the {len(Corpus(Path(corpus))):,} that are left: {resume(Path(corpus))}", flush=True)


if __name__ == "__main__":
    main()
