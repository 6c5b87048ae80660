"""Cases in words, for the terminal and for reports."""

from collections.abc import Sequence

from gemmfuzz.findings.terms import in_own_terms, layout_of
from gemmharness.model.call import Case
from gemmharness.model.domain import Interface
from gemmharness.model.dtypes import Types
from gemmharness.model.placement import Placement
from gemmharness.model.units import show_bytes
from gemmharness.operators import casefile

_IN_WORDS = ("format", "order", "transa", "transb", *Types._fields, "algo", "placement", "repeats", "seed")


def describe(case: Case, interface: Interface | None = None) -> str:
    """With an interface, in the terms of that the user."""
    if interface and interface.arrays != "pointers":
        return _as_arrays(case, interface)
    written = casefile.to_json(case)
    shown = [key for key in written if key not in _IN_WORDS and (key, written[key]) != ("batch", 1)]
    fields = [_field(key, written[key]) for key in shown] + [str(case.algo)] * bool(case.algo and "id" not in case.algo)
    order = " row-major" if case.order == "row" else ""
    return f"{case.types} {case.transa}{case.transb}{order} {' '.join(fields)} (spans {show_bytes(case.span)})"


def _as_arrays(case: Case, interface: Interface) -> str:
    given, written = [x for x in case.matrices if x.name in interface.parameters], casefile.to_json(case)
    shapes = (
        f"{x.name} {'×'.join(f'{size:,}' for size in (x.batch, *x.shape)[not interface.batched :])} {layout_of(x)}"
        for x in given
    )
    strides = [_field(axis.field, axis.sign * axis.stride) for x in given for axis in x.axes if axis.padding]
    rest = [_field(key, value) for key, value in written.items() if key.startswith(("step", "offset", "alpha", "beta"))]
    settings = in_own_terms(" ".join([*strides, *rest]), case, interface)
    parts = [f"{case.types} {', '.join(shapes)}", settings, str(case.algo)]
    return f"{'; '.join(filter(None, parts))} (spans {show_bytes(case.span)})"


def difference(case: Case, other: Case, interface: Interface | None = None) -> str:
    """A workspace that only follows the sizes is left out."""
    changed = {key: value for key, value in other.fields().items() if value != getattr(case, key)}
    if interface:  # where strides only follow the sizes, they say nothing
        tight = {x.field for x in other.axes if not x.padding and (own := case.axis(x.field)) and not own.padding}
        changed = {key: value for key, value in changed.items() if key not in tight}
    if ("id" in case.algo or interface) and other.algo.without("workspace") == case.algo.without("workspace"):
        changed.pop("algo", None)
    types = [str(other.types)] * (other.types != case.types)
    fields = [_field(key, value) for key, value in changed.items() if key not in Types._fields]
    return in_own_terms(" ".join(types + fields), other, interface)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def _field(key: str, value: object) -> str:
    if isinstance(value, Placement):
        return " ".join([f"guard={value.guard}", *(f"{name}={side}" for name, side in value.flush)])
    if key == "algo" and value:
        return f"algo {value}"
    return f"{key}={value:,}" if isinstance(value, int) else f"{key}={value}" if value else f"the default {key}"
