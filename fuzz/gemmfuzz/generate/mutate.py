"""Changing a case a little, for the coverage-guided engine. A mutation is a plain function."""

from collections.abc import Callable
from functools import partial

from gemmfuzz.generate import draw_case, parts
from gemmfuzz.generate.aim import aim, alignment_of
from gemmfuzz.generate.choices import Choices, one_in, pick
from gemmfuzz.space.edit import is_large, large_strides, move, relax, reshape, retype
from gemmfuzz.space.fit import fit
from gemmharness.model import Call, Changes, Domain, Domains, change, domain_of, round_up

Mutation = Callable[[Choices, Call, Domain], Call]


def _aim_again(choose: Choices, case: Call, domain: Domain) -> Call:
    """Mostly with the shape and the alignment kept, so that the same kernel meets another boundary."""
    alignment = alignment_of(case)
    keep_shape = not one_in(choose, 4)
    case = case if one_in(choose, 4) else relax(case, large_strides(case))
    for _ in range(choose.integer(1, 3) if keep_shape else 1):
        case = aim(choose, case, domain, alignment, keep_shape=keep_shape)
    return case


def _step_stride(choose: Choices, case: Call, domain: Domain) -> Call:
    axis = pick(choose, case.axes)
    step = pick(choose, (-1, 1)) << choose.integer(0, 6)
    stride = pick(choose, (axis.stride + step, axis.stride + step, axis.stride * 2, axis.stride // 2))
    return move(case, axis.field, max(stride, axis.width))


def _misalign(choose: Choices, case: Call, domain: Domain) -> Call:
    return reshape(case, parts.misalignment(choose, case, alignment_of(case)))


def _new_dimension(choose: Choices, case: Call, domain: Domain) -> Call:
    return reshape(case, {pick(choose, case.operator.sizes): max(parts.dimension(choose), case.operator.least_size)})


def _step_dimension(choose: Choices, case: Call, domain: Domain) -> Call:
    field = pick(choose, case.operator.sizes)
    size = getattr(case, field)
    size = pick(choose, (size + 1, size - 1, size + 8, size - 8, size * 2, size // 2))
    return reshape(case, {field: max(size, 1)}, hold=one_in(choose, 2))


def _to_a_constant(choose: Choices, case: Call, domain: Domain) -> Call:
    """To a size that the target's source may compare with, or divide by."""
    first, second = (pick(choose, domain.constants) for _ in range(2))
    multiple = first * choose.integer(1, 8)
    size = pick(choose, (first, first, first + 1, first - 1, multiple, multiple + second % first))
    return reshape(case, {pick(choose, case.operator.sizes): max(size, case.operator.least_size)})


def _new_types(choose: Choices, case: Call, domain: Domain) -> Call:
    return retype(case, pick(choose, domain.types), keep_bytes=one_in(choose, 2))


def _new_layout(choose: Choices, case: Call, domain: Domain) -> Call:
    alignment = parts.alignment(choose)
    changed = change(case, parts.layout(choose, case, domain, alignment))
    for axis in filter(is_large, case.axes):
        changed = move(changed, axis.field, round_up(axis.stride, alignment))
    return changed


def _step_algo(choose: Choices, case: Call, domain: Domain) -> Call:
    if "id" not in case.algo or domain.configs or one_in(choose, 3):
        return change(case, parts.algo(choose, domain))
    name = pick(choose, list(domain.knobs))
    return change(case, {"algo": {**case.algo, name: pick(choose, domain.knobs[name])}})


def _redraw(part: Callable[[Choices, Domain], Changes]) -> Mutation:
    return lambda choose, case, domain: reshape(case, part(choose, domain))


def _mutations(domain: Domain) -> list[Mutation]:
    groups = dict.fromkeys(each.group for each in domain.operator.parameters if domain.values(each)[1:])
    weights: dict[Mutation, int] = {
        _aim_again: 6,
        _new_dimension: 2,
        **dict.fromkeys((_step_stride, _misalign, _step_dimension, _new_types, _new_layout), 1),
        **{_redraw(partial(parts.parameters, group=group)): 1 for group in groups},
        _redraw(parts.batch): int(domain.max_batch > 1),
        _step_algo: 3 if domain.algorithms or domain.configs[1:] else len(domain.knobs) > 0,
        _to_a_constant: 3 if domain.constants else 0,
    }
    return [mutation for mutation, weight in weights.items() for _ in range(weight)]


def mutate(choose: Choices, case: Call, domains: Domains) -> Call:
    domain = domain_of(domains, case)
    if not domain or one_in(choose, 4):
        return draw_case(choose, domains)
    mutations = _mutations(domain)
    for _ in range(pick(choose, (1, 1, 2, 3))):
        case = pick(choose, mutations)(choose, case, domain)
    return _finished(choose, case, domain)


def nudge(choose: Choices, case: Call, domains: Domains) -> Call:
    """One change, of those that a wrapper's branches most often turn on, so that the rest stay as they were taken."""
    if not (domain := domain_of(domains, case)):
        return draw_case(choose, domains)
    sizes = [_new_dimension, _step_dimension, *([_to_a_constant] * 2 if domain.constants else [])]
    mutation = pick(choose, sizes if one_in(choose, 2) else _mutations(domain))
    return _finished(choose, mutation(choose, case, domain), domain)


def _finished(choose: Choices, case: Call, domain: Domain) -> Call:
    drawn = parts.seed_and_repeats(choose)
    return fit(case.reseeded(drawn["seed"], drawn["repeats"]), domain)


def cross(choose: Choices, first: Call, second: Call, domains: Domains) -> Call:
    """The types and strides of one case, with some sizes of another."""
    if not (domain := domain_of(domains, first)):
        return draw_case(choose, domains)
    shared = [size for size in first.operator.sizes if second.sizes.get(size, -1) >= first.operator.least_size]
    sizes = [size for size in shared if one_in(choose, 2)] or (shared and [pick(choose, shared)])
    return fit(reshape(first, {size: second.sizes[size] for size in sizes} | parts.seed_and_repeats(choose)), domain)
