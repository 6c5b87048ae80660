"""From bytes to numbered lines of bounded length."""

import io
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from gemmharness.model import KIB, MIB, BadInput, show_bytes

MAX_LINE = 64 * KIB  # characters
MAX_DEPTH = 32  # of JSON, YAML and its includes
TOO_LONG = f"the line is over the limit of {MAX_LINE:,} characters"

_MAX_SKIPPED = 64 * MIB
_PACKED = {
    (b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "is compressed; unpack it into a pipe, and import -",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a workbook or an archive, not text; save the table as CSV",
}
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_QUOTING = re.compile(r"^(?:> ?)+")
# What a browser or a word processor makes of spaces, dashes and quotes.
_PLAIN = str.maketrans("\xa0\u2009\u202f\u2011\u2013\u2014−\u2018\u2019\u201c\u201d", "   ----''\"\"", "\ufeff\u200b")


class Line(NamedTuple):
    number: int
    text: str
    too_long: bool = False  # then the text is empty


def lines(stream: io.BufferedReader) -> Iterator[Line]:
    head = stream.peek(8)[:8]
    if why := next((why for magic, why in _PACKED.items() if head.startswith(magic)), None):
        raise BadInput(why)
    file = io.TextIOWrapper(stream, json.detect_encoding(head), errors="replace")
    for number, text in enumerate(iter(lambda: file.readline(MAX_LINE + 1), ""), 1):
        text = text.removesuffix("\n")
        if len(text) > MAX_LINE:
            _skip_line(file, number)
            yield Line(number, "", too_long=True)
        else:
            text = _COLOUR.sub("", text) if "\x1b" in text else text
            text = text if text.isascii() else text.translate(_PLAIN)
            if text.startswith((">", "+")):  # quoted in a reply, or added in a diff
                text = f" {text[1:]}" if text[0] == "+" else _QUOTING.sub("", text)
            yield Line(number, text)


def _skip_line(file: io.TextIOWrapper, number: int) -> None:
    for _ in range(_MAX_SKIPPED // MAX_LINE):
        if file.readline(MAX_LINE)[-1:] in ("\n", ""):
            return
    raise BadInput(f"line {number} has not ended after {show_bytes(_MAX_SKIPPED)}, so the rest was not read")
