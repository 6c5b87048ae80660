"""A cause in a sentence or two. The experiments that it rests on go in the report's table."""

import textwrap
from collections.abc import Callable, Sequence

from gemmharness.model import listed

MOST_CHARACTERS = 300


def cause(
    start: str,
    notes: Sequence[str],
    call: str,
    effects: Sequence[str],
    needs: Sequence[str],
    said: Callable[[str], str],
) -> str:
    """`start` has a `{}` for the notes, and leads up to the call. `said` puts a text into its reader's terms.

    If it is too long, it loses its later effects, and then the needs that come last.
    """
    aside, needs = f" ({'; '.join(notes)})" if notes else "", list(dict.fromkeys(needs))
    also = "also " if start.endswith(" so") else ""
    for shown, kept in ((len(effects), len(needs)), *((1, kept) for kept in range(len(needs), -1, -1))):
        rest = [*needs[:kept], *(["more, as the table shows"] if kept < len(needs) else [])]
        text = f"{start.replace('{}', aside)} {call} {listed(effects[:shown])}."
        text = said(text + (f" It {also}needs {'; '.join(rest)}." if rest else ""))
        if len(text) <= MOST_CHARACTERS:
            break
    return textwrap.shorten(text, MOST_CHARACTERS, placeholder="…")
