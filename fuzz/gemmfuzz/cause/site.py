"""Where in a host library's code, or in a user's Python, a failure happened."""

import os
import shutil
import subprocess
from dataclasses import replace

from gemmfuzz.space.family import short_name
from gemmharness.model import Budget, Site

_SECONDS = 30


def named(site: Site, _: Budget) -> Site:
    """With its symbol and its line of source, and without folders. It runs where the library lies."""
    if site.library:
        path, _colon, rest = _binutils("addr2line", "-e", site.library, hex(site.offset)).rpartition(":")
        number = rest.partition(" ")[0].strip()
        if number.isdigit() and int(number) and (os.path.isfile(path) or not site.file):
            site = replace(site, file=path, line=int(number))
        site = _with_its_symbol(site)
    return replace(site.quoting(site.file), library=os.path.basename(site.library))


def _with_its_symbol(site: Site) -> Site:
    """Only one that holds the address. In a stripped library, the nearest below it may be any other function."""
    for table in ((), ("--dynamic",)):
        for row in _binutils("nm", "--print-size", "--demangle", "--defined-only", *table, site.library).splitlines():
            start, size, *rest = row.split(maxsplit=3)
            if len(size) > 1 and len(rest) == 2 and 0 <= (within := site.offset - int(start, 16)) < int(size, 16):
                return replace(site, symbol=short_name(rest[1]), offset=within)
    return site


def _binutils(*command: str) -> str:
    if not shutil.which(command[0]):
        return ""
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_SECONDS).stdout
    except subprocess.TimeoutExpired:
        return ""
