"""Cases in words, for the terminal and for reports."""

from gemmfuzz.findings.terms import in_own_terms, layout_of, operands_of
from gemmharness.model import Call, Interface, Placement, Types, show_bytes
from gemmharness.operators import casefile

_IN_WORDS = ("format", "routine", "order", *Types._fields, "algo", "placement", "repeats", "seed")


def describe(case: Call, interface: Interface | None = None) -> str:
    """With an interface, in its user's terms."""
    if interface and interface.arrays != "pointers":
        return _as_arrays(case, interface)
    written = casefile.to_json(case)
    turns = {name: getattr(case, name) for name in case.operator.flags}
    shown = [key for key in written if key not in (*_IN_WORDS, *turns) and (key, written[key]) != ("batch", 1)]
    words = [written.get("routine"), str(case.types), "".join(turns.values()), case.order == "row" and "row-major"]
    words += [*(_field(key, written[key]) for key in shown), "id" not in case.algo and str(case.algo)]
    return f"{' '.join(map(str, filter(None, words)))} (spans {show_bytes(case.span)})"


def _as_arrays(case: Call, interface: Interface) -> str:
    given, written = [x for x in operands_of(case) if x.name in interface.parameters], casefile.to_json(case)
    shapes = (
        f"{x.name} {'×'.join(f'{size:,}' for size in (x.batch, *x.shape)[not interface.batched :])} {layout_of(x)}"
        for x in given
    )
    strides = [_field(axis.field, axis.sign * axis.stride) for x in given for axis in x.axes if axis.padding]
    rest = [_field(key, value) for key, value in written.items() if key.startswith(("step", "offset", "alpha", "beta"))]
    settings = in_own_terms(" ".join([*strides, *rest]), case, interface)
    parts = [f"{case.types} {', '.join(shapes)}", settings, str(case.algo)]
    return f"{'; '.join(filter(None, parts))} (spans {show_bytes(case.span)})"


def difference(case: Call, other: Call, interface: Interface | None = None) -> str:
    """A workspace that only follows the sizes is left out."""
    changed = {key: value for key, value in other.fields().items() if value != getattr(case, key)}
    if interface:  # where strides only follow the sizes, they say nothing
        tight = {x.field for x in other.axes if not x.padding and (own := case.axis(x.field)) and not own.padding}
        changed = {key: value for key, value in changed.items() if key not in tight}
    if ("id" in case.algo or interface) and other.algo.without("workspace") == case.algo.without("workspace"):
        changed.pop("algo", None)
    types = [str(other.types)] if other.types != case.types else []
    fields = [_field(key, value) for key, value in changed.items() if key not in Types._fields]
    return in_own_terms(" ".join(types + fields), other, interface)


def _field(key: str, value: object) -> str:
    if isinstance(value, Placement):
        sides = " ".join(f"{name}={side}" for name, side in value.flush)
        return f"guard={value.guard} {sides}" if sides else "no operand at unmapped memory or across a line"
    if key == "algo" and value:
        return f"algo {value}"
    return f"{key}={value:,}" if isinstance(value, int) else f"{key}={value}" if value else f"the default {key}"
