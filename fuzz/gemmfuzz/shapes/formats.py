"""Reading a file of any format, or of several: each line goes to the format that it starts a record of."""

import io
from collections.abc import Iterator
from pathlib import Path

from gemmfuzz.shapes import bench, casefiles, cublas, cublaslt, gtest, mkl, text, tunableop
from gemmfuzz.shapes.source import Reading, Source
from gemmfuzz.shapes.table import Table
from gemmharness.model import BadInput

KNOWN = "cuBLAS, cuBLASLt and MKL logs, bench lines, test YAML, TunableOp files, tables headed m, n, k, and JSON cases"

# Each has `starts(lowered line)` and `read(line, source)`. Some also know a `stray` piece of one of their records.
_LOGS = (cublaslt, cublas, bench, mkl, tunableop)
_FORMATS = (*_LOGS, gtest, casefiles)


def read(stream: io.BufferedReader, path: Path, order: str | None = None) -> Iterator[Reading]:
    """`order` is that of a table which does not state its own."""
    source = Source(path, text.lines(stream), _is_logged_call)
    try:
        yield from _records(source, order)
    except BadInput as error:
        yield Reading(source.name, None, str(error))


def _records(source: Source, order: str | None) -> Iterator[Reading]:
    table: Table | None = None
    while line := source.next():
        lowered = line.text.lower()
        if table and table.is_plainly_row(line.text):
            yield from table.read(line, source)
        elif form := next((each for each in _FORMATS if each.starts(lowered)), None):
            yield from form.read(line, source)
        elif headed := Table.headed_by(line.text, order):
            table = headed
        elif why := cublas.stray(lowered) or bench.stray(lowered) or gtest.stray(lowered):
            yield Reading(source.name, line.number, why)
        elif table:
            yield from table.read(line, source)
        else:
            source.pass_over(line)
        while source.too_long:
            yield Reading(source.name, source.too_long.pop(0), text.TOO_LONG)


def _is_logged_call(line: str) -> bool:
    lowered = line.lower()
    return any(each.starts(lowered) for each in _LOGS)
