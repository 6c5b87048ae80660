"""Bringing a case within a target's domain, and within the address space that a guard covers."""

from gemmfuzz.space.edit import Changes, change, move, reshape
from gemmharness.model.call import DIMENSIONS, FIELDS, OWN_FIELDS, Case
from gemmharness.model.domain import Domain, Rule
from gemmharness.model.tensor import MATRICES, Axis
from gemmharness.model.units import round_up

_ROUNDS = 8
_MULTIPLE = 16  # meets every rule


def fit(case: Case, domain: Domain) -> Case:
    """Each step may undo a little of another, so they go round until the case is still."""
    for _ in range(_ROUNDS):
        before, case = case, as_declared(_within_limits(_by_the_rule(case, domain), domain), domain)
        if case is before:
            break
    return case


def as_declared(case: Case, domain: Domain) -> Case:
    """With its sizes rounded up to ones that a user's kernel takes, and packed where that asks for it."""
    if not domain.declared:
        return case
    wanted: Changes = {
        field: min(max(round_up(getattr(case, field), sizes.step), sizes[0]), sizes[-1])
        for field, sizes in domain.declared.sizes.items()
    }
    case = _with(case, wanted)
    for x in [each for each in case.matrices if each.name in domain.packed]:
        if x.offset or getattr(case, f"step_{x.name}") is not None or any(axis.padding for axis in x.axes):
            case = change(case, {field: FIELDS[field] for field in OWN_FIELDS[x.name]})
    return _with(case, {"stride_bias": 0}) if case.batch > 1 and "bias" in case.epilogue else case


def _by_the_rule(case: Case, domain: Domain) -> Case:
    rule = domain.rule(case.dtype)
    wanted: Changes = {"order": "col", "transa": "T", "transb": "N"} if rule.tn_only else {}
    if rule.binary_scalars:
        wanted |= {"alpha": int(case.alpha != 0), "beta": int(case.beta != 0)}
    if domain.declared:
        wanted["epilogue"] = domain.epilogues[0]
    elif case.out_dtype in rule.no_epilogue:
        wanted["epilogue"] = "none"
    elif "none" not in domain.epilogues:
        wanted |= {"order": "col", "epilogue": case.epilogue if case.epilogue != "none" else domain.epilogues[0]}
    elif wanted.get("order", case.order) == "row":
        wanted["epilogue"] = "none"
    case = _with(case, wanted)
    if rule == Rule() and case.epilogue == "none":
        return case
    for name in [operand.name for operand in case.operands]:
        operand = case.operand(name)
        multiple = rule.multiple(operand)
        if name in MATRICES and multiple > 1:
            rows = {operand.dims[1 - operand.outer]: round_up(operand.rows, multiple)} if rule.whole_rows else {}
            case = _with(case, rows | {f"offset_{name}": round_up(operand.offset, multiple)})
        for field in [axis.field for axis in operand.axes if multiple > 1]:
            if (axis := case.axis(field)) and axis.stride % multiple:
                case = move(case, field, round_up(axis.stride, multiple))
    return case


def _within_limits(case: Case, domain: Domain) -> Case:
    largest = domain.max_int
    sizes = {field: min(getattr(case, field), largest) for field in DIMENSIONS}
    case = _with(case, sizes | {"batch": min(case.batch, domain.max_batch)})
    for field in [axis.field for axis in case.axes if not (domain.declared and axis.operand.name == "bias")]:
        axis = case.axis(field)
        if axis and axis.stride > largest:
            cut = axis.at(largest - largest % _MULTIPLE) if axis.width < largest - _MULTIPLE else {axis.count_field: 1}
            case = reshape(case, cut)
        elif axis and axis.number > 1 and axis.operand.span > domain.max_span:
            case = _within_span(case, axis, domain)
        elif axis and axis.is_batch and axis.padding < 0 and not _takes_close_members(axis, domain):
            case = change(case, axis.at(axis.width))
    return case


def _within_span(case: Case, axis: Axis, domain: Domain) -> Case:
    """Fewer columns or members, in a number that no rule will round up again."""
    most = domain.max_span // axis.size
    if axis.is_batch:
        return _with(case, {"batch": min(max((most - axis.width) // max(axis.stride, 1) + 1, 1), axis.number)})
    room = max(most // max(axis.stride, 1), 1)
    if room >= axis.number:
        return case
    if room < _MULTIPLE and domain.rule(case.dtype).whole_rows:
        return _with(case, {axis.count_field: min(axis.number, _MULTIPLE)} | axis.at(most // _MULTIPLE))
    return _with(case, {axis.count_field: room - room % _MULTIPLE or room})


def _takes_close_members(axis: Axis, domain: Domain) -> bool:
    return domain.interleaves and (domain.broadcast or bool(axis.stride) or not axis.operand.elements)


def _with(case: Case, wanted: Changes) -> Case:
    changes = {field: value for field, value in wanted.items() if getattr(case, field) != value}
    return reshape(case, changes) if changes else case
