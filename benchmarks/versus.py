"""Runs one campaign with an older gemmfuzz and then with this one, and prints the two side by side.

git worktree add ../old 3847c5c
python benchmarks/versus.py ../old -- openblas --only dtype=f64 --deadline 120s --seed 1

Each has a cold Triton cache. Give --corpora twice the same folder, and the second time their bugs are known.
"""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

HERE = Path(__file__).resolve().parents[1]
_COUNTS = ("seconds", "cases", "boundary_cases", "avoided", "skipped", "features", "kernels", "gpu_faults")


def campaign(checkout: Path, corpus: Path, arguments: list[str]) -> dict[str, Any]:
    path = os.pathsep.join([str(checkout / "fuzz"), str(checkout / "harness"), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, "-m", "gemmfuzz", "run", *arguments, "--corpus", str(corpus), "--json"]
    with TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPATH": path.rstrip(os.pathsep), "TRITON_CACHE_DIR": cache}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if not done.stdout:
        raise click.ClickException(done.stderr)
    result: dict[str, Any] = json.loads(done.stdout)
    return result | {"files": sum(each.is_file() for each in corpus.rglob("*")), "unexamined": len(result["pending"])}


@click.command(help=__doc__)
@click.argument("old", type=click.Path(exists=True, file_okay=False, path_type=Path, resolve_path=True))
@click.argument("arguments", nargs=-1)
@click.option("--corpora", type=click.Path(file_okay=False, path_type=Path), help="Default: empty ones.")
@click.option("--new-only", default="", help="More arguments for this gemmfuzz, such as '--only routine=gemm'.")
def main(old: Path, arguments: tuple[str, ...], corpora: Path | None, new_only: str) -> None:
    with TemporaryDirectory() as scratch:
        folder = corpora or Path(scratch)
        before = campaign(old, folder / "old", [*arguments])
        after = campaign(HERE, folder / "new", [*arguments, *shlex.split(new_only)])
    print(f"{'':16}{'old':>12}{'new':>12}")
    for key in (*_COUNTS, "files", "unexamined"):
        ratio = f"{after[key] / before[key]:8.2f} ×" if before[key] else ""
        print(f"{key:16}{before[key]:12,.0f}{after[key]:12,.0f}{ratio}")
    print("stages:", ", ".join(f"{stage} {seconds:.1f} s" for stage, seconds in after["stages"].items() if seconds))
    for name, result in (("old", before), ("new", after)):
        print(f"{name} stopped on {result['stop_reason']}", *(each["title"] for each in result["findings"]), sep="\n  ")


if __name__ == "__main__":
    main()
