"""oneMKL's log, from MKL_VERBOSE=1. Arguments are in Fortran's order, whichever interface was called."""

import re
from collections.abc import Iterator

from gemmfuzz.shapes.draft import NO_SCALARS, Draft, Logged, unsupported
from gemmfuzz.shapes.source import Reading, Source, without_pointers
from gemmfuzz.shapes.text import Line
from gemmharness.model import BadInput, shown

_START = re.compile(r"mkl_verbose\s+([\w:]{0,60}gemm[\w:\[\]<>]{0,60})|mkl_verbose\s*$", re.IGNORECASE)
_ROUTINE = re.compile(r"(?:([sdczh])gemm(?:3m)?|gemm_(bf16|f16)\2f32)(_batch_strided)?(?:_64)?")
_NO_PRODUCT = re.compile(r"gemmt|_pack|_alloc|_free")
_PLAIN = "transa transb m n k alpha a lda b ldb beta c ldc"
_STRIDED = "transa transb m n k alpha a lda stride_a b ldb stride_b beta c ldc stride_c batch"
_NUMBERS = ("m", "n", "k", "lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c", "batch")


def starts(lowered: str) -> bool:
    return "mkl_verbose" in lowered and bool(_START.search(lowered))


def read(line: Line, source: Source) -> Iterator[Reading]:
    start = _START.search(line.text)
    assert start
    pieces = source.wrapped(
        line, start.start(), lambda pieces, text: ")" not in pieces[-1] and not source.is_logged_call(text)
    )
    call, bracket, _ = "".join(pieces).lower().partition(")")
    yield from source.read(line, _parse, without_pointers([call + bracket]))


def _parse(text: str) -> Logged | None:
    routine, _, listed = "".join(text.split()).removeprefix("mkl_verbose").partition("(")
    if "gemm" not in routine or _NO_PRODUCT.search(routine):
        return None
    if not (match := _ROUTINE.fullmatch(routine)):
        raise unsupported(f"the routine {shown(routine.upper())}")
    letter, half, strided = match.groups()
    keys, values = (_STRIDED if strided else _PLAIN).split(), listed.removesuffix(")").split(",")
    if len(values) != len(keys) or not listed.endswith(")"):
        raise BadInput(f"{routine.upper()} has {len(keys)} arguments and a closing bracket, and this record does not")
    words, draft = dict(zip(keys, values, strict=True)), Draft()
    draft.transposes(words)
    draft.numbers(words, *_NUMBERS)
    draft.set_types(letter or half, d="f32" if half else None)
    if "0x" in words["alpha"] + words["beta"]:
        draft.notes.append(NO_SCALARS)
    else:
        draft.scalars(words)
    return draft.finish()
