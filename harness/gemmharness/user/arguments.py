"""A kernel's argument block as the host lays it out, and whether the compiled kernel agrees."""

import ctypes
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from gemmharness.model import BadInput, Refused, round_up, shown


class Argument(NamedTuple):
    offset: int
    size: int


def checked_types(types: Sequence[type]) -> tuple[type, ...]:
    for number, each in enumerate(types, 1):
        try:
            ctypes.alignment(each if isinstance(each, type) else None)
        except TypeError:
            raise BadInput(f"argument {number} is {shown(each)}, but must be a ctypes type, such as c_int") from None
    return tuple(types)


def slots(types: Sequence[Any]) -> Iterator[Argument]:
    end = 0
    for each in types:
        yield (slot := Argument(round_up(end, ctypes.alignment(each)), ctypes.sizeof(each)))
        end = slot.offset + slot.size


def compare(types: Sequence[type], compiled: Sequence[Argument], kernel: str) -> None:
    """Raises BadInput unless they agree. The driver copies what the kernel expects, whatever the host holds."""
    if len(types) != len(compiled):
        raise BadInput(f"{kernel} takes {len(compiled)} arguments, but {len(types)} are listed")
    shift = 0
    for number, (each, ours, theirs) in enumerate(zip(types, slots(types), compiled, strict=True), 1):
        what = f"argument {number} of {kernel}"
        if ours.size != theirs.size:
            raise BadInput(f"{what} is {theirs.size} bytes, but the host passes a {each.__name__} of {ours.size}")
        # ctypes cannot say that a structure is aligned beyond its members. The driver puts each in its place.
        is_structure = issubclass(each, ctypes.Structure | ctypes.Union | ctypes.Array)
        if is_structure and theirs.offset % 16 == 0 and theirs.offset > ours.offset + shift:
            shift = theirs.offset - ours.offset
        if ours.offset + shift != theirs.offset:
            raise BadInput(
                f"{what} lies at byte {theirs.offset}, but the host's {each.__name__} at {ours.offset + shift}, "
                "so their members differ"
            )


def held(types: Sequence[Any], values: Sequence[Any], kernel: str) -> list[Any]:
    """Each value in its type. ctypes would cut a number short without a word."""
    if len(values) != len(types):
        raise BadInput(f"{kernel} is given {len(values)} values for its {len(types)} arguments")
    return [_held(number, *pair, kernel) for number, pair in enumerate(zip(types, values, strict=True), 1)]


def check_numbers(types: Sequence[Any], values: Sequence[Any], function: str) -> None:
    """For a ctypes function, which takes a number for which it has no type as a C int."""
    for number, (kind, value) in enumerate(zip_longest(types, values), 1):
        if isinstance(value, int) and kind:
            _held(number, kind, value, function)
        elif isinstance(value, int) and ctypes.c_int(value).value != value:
            raise BadInput(
                f"argument {number} of {function} is {value:,}, which ctypes would cut to 32 bits; "
                "pass it as c_void_p(...) or c_int64(...), or set argtypes"
            )


def _held(number: int, kind: Any, value: Any, kernel: str) -> Any:
    if isinstance(value, kind):
        return value
    address = value.data_ptr() if hasattr(value, "data_ptr") else getattr(getattr(value, "data", None), "ptr", value)
    try:
        made = ctypes.cast(address, kind) if issubclass(kind, ctypes._Pointer) else kind(address)
    except (TypeError, ctypes.ArgumentError):
        made = None
    if made is None or isinstance(made, ctypes.Structure | ctypes.Union | ctypes.Array):
        raise BadInput(f"argument {number} of {kernel} is {shown(value)}, which is no {kind.__name__}")
    if type(number_held := getattr(made, "value", None)) is int and number_held != address:
        raise Refused(f"argument {number} of {kernel} is a {kind.__name__}, which cannot hold {address:,}")
    return made
