"""Rendering templates. Text from findings passes through these filters, and so stays text."""

import json
import re
import textwrap
from functools import cache
from typing import Any

from gemmfuzz.repro import layout

_WIDTH = 117


def render(template: str, **context: object) -> str:
    text: str = _environment().get_template(template).render(**context)
    return text


@cache
def _environment() -> Any:
    import jinja2  # only here, since most commands never need it

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gemmfuzz"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    filters = (c_comment, python_comment, python_value, markdown, fenced, prefixed, suffixed, *layout.FILTERS)
    environment.filters |= {each.__name__: each for each in filters}
    return environment


def c_comment(text: object, wrap: bool = True) -> str:
    """Any text after `//`, which it cannot continue onto the next line."""
    lines = _lines(re.sub(r"(?<=\?)(?=\?)", " ", _printable(text)), wrap)
    return "\n// ".join(line + "." if line.rstrip().endswith("\\") else line for line in lines)


def python_comment(text: object, wrap: bool = True) -> str:
    """In its first two lines, even a comment may name the file's encoding."""
    return "\n# ".join(_lines(re.sub(r"(?<=coding)(?=[:=])", " ", _printable(text)), wrap))


def python_value(value: object) -> str:
    return json.dumps(value) if isinstance(value, str) and value.isascii() and value.isprintable() else ascii(value)


def markdown(text: object) -> str:
    """Any text as part of a paragraph or a table cell: no markup, link, mention or reference."""
    escaped = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _printable(text).strip())
    escaped = re.sub(r"^(\d+(?=[.)])|(?=[-+=>]))", r"\1\\", escaped)  # what starts a list or a quotation
    return re.sub("[#@]", r"\g<0><!-- -->", escaped.replace("&", "&amp;").replace("<", "&lt;"))


def fenced(code: str, language: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code.rstrip()}\n{fence}"


def prefixed(text: str, prefix: str) -> str:
    return prefix + text


def suffixed(text: str, suffix: str) -> str:
    return text + suffix


def _printable(text: object) -> str:
    return "".join(each if each.isprintable() else " " for each in str(text))


def _lines(text: str, wrap: bool) -> list[str]:
    return textwrap.wrap(text, _WIDTH, break_long_words=False, break_on_hyphens=False) if wrap else [text]
