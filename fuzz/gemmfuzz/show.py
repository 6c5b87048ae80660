"""Cases in words, for the terminal and for reports."""

from collections.abc import Sequence

from gemmharness import casefile
from gemmharness.case import Case
from gemmharness.dtypes import Types
from gemmharness.placement import Placement
from gemmharness.units import show_bytes

_IN_WORDS = ("format", "order", "transa", "transb", *Types._fields, "algo", "placement", "repeats", "seed")


def describe(case: Case) -> str:
    written = casefile.to_json(case)
    shown = [key for key in written if key not in _IN_WORDS and (key, written[key]) != ("batch", 1)]
    fields = [_field(key, written[key]) for key in shown] + [str(case.algo)] * bool(case.algo and "id" not in case.algo)
    order = " row-major" if case.order == "row" else ""
    return f"{case.types} {case.transa}{case.transb}{order} {' '.join(fields)} (spans {show_bytes(case.span)})"


def difference(case: Case, other: Case) -> str:
    """A workspace that only follows the sizes is left out."""
    changed = {key: value for key, value in other.fields().items() if value != getattr(case, key)}
    if "id" in case.algo and other.algo.without("workspace") == case.algo.without("workspace"):
        changed.pop("algo", None)
    types = [str(other.types)] * (other.types != case.types)
    return " ".join(types + [_field(key, value) for key, value in changed.items() if key not in Types._fields])


def listed(words: Sequence[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def _field(key: str, value: object) -> str:
    if isinstance(value, Placement):
        return " ".join([f"guard={value.guard}", *(f"{name}={side}" for name, side in value.flush)])
    if key == "algo" and value:
        return f"algo {value}"
    return f"{key}={value:,}" if isinstance(value, int) else f"{key}={value}" if value else f"the default {key}"
