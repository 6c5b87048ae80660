"""Pairs of a boundary case and its control, as the text of each form."""

from collections.abc import Callable, Sequence

from gemmfuzz.generate.pairs import Pair
from gemmfuzz.shapes import bench, gtest
from gemmharness import casefile
from gemmharness.case import Case


def _json(pairs: Sequence[Pair], arch: str | None) -> str:
    return "".join(f"{casefile.to_line(case)}\n" for pair in pairs for case in (pair.case, pair.control))


def _bench(pairs: Sequence[Pair], arch: str | None) -> str:
    return "".join(
        f"# {number}: {_title(pair)}\n{bench.write(pair.case, arch)}\n"
        f"# {number}, control: {pair.field} one step below\n{bench.write(pair.control, arch)}\n"
        for number, pair in enumerate(pairs, 1)
    )


def _gtest(pairs: Sequence[Pair], arch: str | None) -> str:
    cases: dict[str, Case] = {}
    for number, pair in enumerate(pairs, 1):
        name = f"gemmfuzz_{number}_{pair.field}_{pair.edge}".replace(",", "").replace("^", "p")
        cases |= {name: pair.case, f"{name}_control": pair.control}
    return gtest.write(cases, arch)


def _title(pair: Pair) -> str:
    return f"{pair.product} reaches {pair.edge}".replace("×", "*").replace("−", "-")


FORMS: dict[str, Callable[[Sequence[Pair], str | None], str]] = {
    "json": _json,
    "hipblaslt-bench": _bench,
    "gtest-yaml": _gtest,
}
