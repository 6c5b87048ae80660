"""`gemmfuzz.cases` and `gemmfuzz.check`. The work is imported on first use, since every target file imports these."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from gemmharness.model import Call

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Target = str | os.PathLike[str] | Callable[..., Any]


def cases(target: Target, **only: str | Iterable[str]) -> "SearchStrategy[Call]":
    """A Hypothesis strategy for the cases that a target takes, most of them at a boundary and none of them slow.

    Args:
        target: A function with `@gemmfuzz.target`, or what `gemmfuzz run` takes, such as "cublas".
        only: Narrows them as `--only` does, as in `dtype=["f16", "bf16"]`.
    """
    from gemmfuzz.testing import drawing

    return drawing.strategy(target, only)


def check(
    target: Target, case: Call | Mapping[str, Any] | str | os.PathLike[str] | None = None, *,
    memory: int | str | None = None, corpus: str | os.PathLike[str] | None = None,
) -> None:  # fmt: skip
    """Runs the checklist, or else one case, in a worker that a crash takes with it. Raises AssertionError on a bug.

    The checklist is an error if a required row is missing. A case that is refused, does not fit, or meets a known
    finding skips the test, or under `@given` the example. A finding that cannot be judged is an error.

    Args:
        target: As for `cases`.
        case: Or a dict of a case file's keys, which need not repeat the target's declared tensors. Or the path of
            a case file, a finding, or a folder of them.
        memory: As `--memory`: bytes, or such as "2GiB". The default is half of what is free.
        corpus: That holds the known findings. The default is `gemmfuzz-corpus`, here or beside the target's file.
    """
    __tracebackhide__ = True
    from gemmfuzz.testing import checking

    if failure := checking.failure(target, case, memory, corpus):
        raise AssertionError(failure)
