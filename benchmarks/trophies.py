"""Makes trophies again with today's code: shrinks each one's cases in an empty corpus, and runs its reproducers.

A trophy keeps its id and its link. It is left as it is if its case passes here, or if no reproducer shows its bug.
"""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from gemmfuzz.repro import verify
from gemmfuzz.store import files
from gemmfuzz.store.corpus import Corpus, find_finding
from gemmharness.operators import casefile
from gemmharness.targets.settings import STEERING


def remake(path: Path, options: list[str]) -> str:
    (_, old), started = find_finding(path, path), time.monotonic()
    environment = os.environ | {key: value for key, value in old.versions.items() if key in STEERING}
    with TemporaryDirectory() as folder:
        for each in old.every_instance:
            (case := Path(folder, "case.json")).write_text(casefile.to_line(each.case))
            shrink = ["shrink", str(case), "--target", str(old.target), "--corpus", f"{folder}/corpus", *options]
            done = subprocess.run(
                [sys.executable, "-m", "gemmfuzz", *shrink], env=environment, capture_output=True, text=True
            )
            if each.case == old.case:
                first, said = [each.id for each in Corpus(Path(folder, "corpus")).findings], done.stdout + done.stderr
        new = next((each for each in Corpus(Path(folder, "corpus")).findings if [each.id] == first), None)
    if not new or not new.shrunk or not (programs := verify.verified(new)):
        return f"{old.id} is left as it was:\n{said}"
    versions = {key: value for key, value in new.versions.items() if key != "library" or old.target.names_a_file}
    files.write_finding(path, replace(new, id=old.id, link=old.link, versions=versions, original=old.original))
    lines = ", ".join(f"{each.file} has {len(each.source().splitlines())} lines" for each in programs)
    return f"{old.id} in {time.monotonic() - started:.0f} s: {lines}. {new.cause}"


@click.command(help=__doc__)
@click.argument("folders", nargs=-1, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--at-once", default=1)
@click.option("--memory", help="For each.")
def main(folders: tuple[Path, ...], at_once: int, memory: str | None) -> None:
    paths = [path for folder in folders for path in sorted(folder.rglob(files.FINDING_FILE))]
    with ThreadPoolExecutor(at_once) as pool:
        for line in pool.map(lambda path: remake(path, ["--memory", memory] if memory else []), paths):
            print(line, flush=True)


if __name__ == "__main__":
    main()
