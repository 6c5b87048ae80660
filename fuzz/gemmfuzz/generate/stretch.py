"""A user's own case: made into one that the target takes, and moved to a boundary with its shape kept."""

from gemmfuzz.generate import parts
from gemmfuzz.generate.aim import aim, alignment_of
from gemmfuzz.generate.choices import Choices, one_in, pick
from gemmfuzz.space.boundaries import case_bands
from gemmfuzz.space.edit import Changes, change, d_as_c, large_strides, relax, reshape
from gemmfuzz.space.fit import fit
from gemmharness.model.algo import NO_ALGO
from gemmharness.model.call import SWAPPED, Case, column_major
from gemmharness.model.domain import SCALARS, Domain
from gemmharness.model.dtypes import DTYPES, Types, type_rank
from gemmharness.model.tensor import MATRICES

_ATTEMPTS = 24  # with the batch kept too, and as many again with any


def adapt(case: Case, domain: Domain) -> Case:
    """The nearest case in the domain. It keeps the sizes, unless a rule of the target forbids them."""
    if domain.generates(case):
        return case
    changes: Changes = min(domain.types, key=lambda types: _distance(case.types, types))._asdict() | {"algo": NO_ALGO}
    if case.epilogue not in domain.epilogues:
        changes["epilogue"] = domain.epilogues[0]
    changes |= {name: value for name, value in SCALARS.items() if name not in domain.scalars}
    if domain.views == "none" or (domain.views == "forward" and min(min(x.strides) for x in case.operands) < 0):
        changes |= {f"step_{name}": None for name in MATRICES}
    case = change(case, changes)
    case = column_major(case if domain.separate_d else d_as_c(case))
    if "col" not in domain.orders and case.order == "col":
        case = change(case, {one: getattr(case, other) for one, other in SWAPPED.items()} | {"order": "row"})
    allowed = {"transa": domain.transa, "transb": domain.transb}
    return fit(reshape(case, {key: ops[0] for key, ops in allowed.items() if getattr(case, key) not in ops}), domain)


def stretch(choose: Choices, case: Case, domain: Domain) -> Case:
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


def shape(case: Case) -> tuple[int, int, int]:
    return case.m, case.n, case.k


def _distance(wanted: Types, types: Types) -> tuple[object, ...]:
    ours, theirs = DTYPES[wanted.dtype], DTYPES[types.dtype]
    differences = [one != other for one, other in zip(wanted, types, strict=True)]
    return ours.kind != theirs.kind, abs(ours.size - theirs.size), differences, type_rank(types)
