"""Pairs of a boundary case and its control, as the text of each form."""

from collections.abc import Callable, Sequence

from gemmfuzz.shapes import bench, gtest
from gemmfuzz.shapes.pairs import BoundaryPair
from gemmharness.operators import casefile
from gemmharness.operators.gemm import Case


def _json(pairs: Sequence[BoundaryPair], arch: str | None) -> str:
    return "".join(f"{casefile.to_line(case)}\n" for pair in pairs for case in (pair.case, pair.control))


def _bench(pairs: Sequence[BoundaryPair], arch: str | None) -> str:
    return "".join(
        f"# {number}: {_title(pair)}\n{bench.write(pair.case, arch)}\n"
        f"# {number}, control: {pair.field} one step below\n{bench.write(pair.control, arch)}\n"
        for number, pair in enumerate(pairs, 1)
    )


def _gtest(pairs: Sequence[BoundaryPair], arch: str | None) -> str:
    cases: dict[str, Case] = {}
    for number, pair in enumerate(pairs, 1):
        name = f"gemmfuzz_{number}_{pair.field}_{pair.edge}".replace(",", "").replace("^", "p")
        cases |= {name: pair.case, f"{name}_control": pair.control}
    return gtest.write(cases, arch)


def _title(pair: BoundaryPair) -> str:
    return f"{pair.product} reaches {pair.edge}".replace("×", "*").replace("−", "-")


FORMS: dict[str, Callable[[Sequence[BoundaryPair], str | None], str]] = {
    "json": _json,
    "hipblaslt-bench": _bench,
    "gtest-yaml": _gtest,
}
