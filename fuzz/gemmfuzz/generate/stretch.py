"""A user's own case: made into one that the target takes, and moved to a boundary with its shape kept."""

from gemmfuzz.generate import parts
from gemmfuzz.generate.aim import aim, alignment_of
from gemmfuzz.generate.choices import Choices, one_in, pick
from gemmfuzz.space.bands import case_bands
from gemmfuzz.space.edit import large_strides, relax, with_fewer_operands
from gemmfuzz.space.fit import fit
from gemmharness.model import DTYPES, NO_ALGO, Call, Changes, Domain, Domains, Types, change, domain_of, type_rank

Shape = tuple[object, ...]  # the routine and its sizes
_ATTEMPTS = 24  # with the batch kept too, and as many again with any


def adapt(case: Call, domains: Domains) -> Call | None:
    """The nearest case that the target takes, if it has the operator. It keeps the sizes, if rules allow."""
    domain = domain_of(domains, case)
    if not domain or not domain.objection(case):
        return case if domain else None
    changes: Changes = min(domain.types, key=lambda types: _distance(case.types, types))._asdict() | {"algo": NO_ALGO}
    if domain.views == "none" or (domain.views == "forward" and min(min(x.strides) for x in case.tensors) < 0):
        changes |= {x.dims[0].label: None for x in case.operands if x.is_view}
    case = change(case, changes)
    fitted = fit(case, domain)
    if len(fitted.operands) < len(case.operands):
        case = with_fewer_operands(case) or case
    case = change(case, {x.name: getattr(fitted, x.name) for x in case.operator.parameters if not x.lays_out})
    if any(x.mirrors and case.order != domain.values(x)[0] for x in case.operator.parameters):
        case = case.operator.mirrored(case)
    return fit(case, domain)


def stretch(choose: Choices, case: Call, domain: Domain) -> Call:
    """A large stride over many columns can span more than a guard covers, so it may take several aims to keep them."""
    start = change(case if one_in(choose, 4) else relax(case, large_strides(case)), parts.seed_and_repeats(choose))
    for attempt in range(2 * _ATTEMPTS):
        stretched = start
        for _ in range(pick(choose, (1, 1, 1, 2))):
            stretched = aim(choose, stretched, domain, alignment_of(case), keep_shape=True)
        stretched = fit(stretched, domain)
        kept = shape(stretched) == shape(case) and (stretched.batch == case.batch or attempt >= _ATTEMPTS)
        if kept and case_bands(stretched):
            return stretched
    return start


def shape(case: Call) -> Shape:
    return case.operator.name, *(getattr(case, size) for size in case.operator.sizes)


def _distance(wanted: Types, types: Types) -> tuple[object, ...]:
    ours, theirs = DTYPES[wanted.dtype], DTYPES[types.dtype]
    differences = [one != other for one, other in zip(wanted, types, strict=True)]
    return ours.kind != theirs.kind, abs(ours.size - theirs.size), differences, type_rank(types)
