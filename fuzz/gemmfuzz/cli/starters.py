"""The files with which a user starts."""

from importlib.resources import files
from pathlib import Path

from gemmharness.model import BadInput

KINDS = {kind: f"{kind}_gemm" for kind in ("triton", "cuda", "cutlass", "torch", "numpy")} | {
    "rmsnorm": "rmsnorm",
    "fp8": "fp8_matmul",
    "moe": "moe_matmul",
    "paged": "paged_gather",
    "conv1d": "causal_conv1d",
}  # with the names of their files


def write(kind: str, folder: Path) -> list[Path]:
    """Writes all of them or none, and never over a file. The target comes first."""
    held = files("gemmfuzz").joinpath("templates", "starters")
    names = [name for suffix in ("py", "cu") if held.joinpath(name := f"{KINDS[kind]}.{suffix}").is_file()]
    written: list[Path] = []
    try:
        for name in names:
            with (folder / name).open("xb") as file:
                written.append(folder / name)
                file.write(held.joinpath(name).read_bytes())
    except OSError as error:
        for path in written:
            path.unlink()
        why = "it is already there; move it, or use another folder" if isinstance(error, FileExistsError) else None
        raise BadInput(f"cannot write {name}: {why or error.strerror}") from None
    return written
