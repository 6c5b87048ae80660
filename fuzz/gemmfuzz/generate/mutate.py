"""Changing a case a little, for the coverage-guided engine. A mutation is a plain function."""

from collections.abc import Callable

from gemmfuzz.generate import draw_case, parts
from gemmfuzz.generate.aim import aim, alignment_of
from gemmfuzz.generate.choices import Choices, one_in, pick
from gemmfuzz.space.edit import Changes, change, is_large, large_strides, move, relax, reshape, retype
from gemmfuzz.space.fit import fit
from gemmharness.model.call import DIMENSIONS, Case
from gemmharness.model.domain import Domain
from gemmharness.model.units import round_up

Mutation = Callable[[Choices, Case, Domain], Case]


def _aim_again(choose: Choices, case: Case, domain: Domain) -> Case:
    """Mostly with the shape and the alignment kept, so that the same kernel meets another boundary."""
    alignment = alignment_of(case)
    keep_shape = not one_in(choose, 4)
    case = case if one_in(choose, 4) else relax(case, large_strides(case))
    for _ in range(choose.integer(1, 3) if keep_shape else 1):
        case = aim(choose, case, domain, alignment, keep_shape=keep_shape)
    return case


def _step_stride(choose: Choices, case: Case, domain: Domain) -> Case:
    axis = pick(choose, case.axes)
    step = pick(choose, (-1, 1)) << choose.integer(0, 6)
    stride = pick(choose, (axis.stride + step, axis.stride + step, axis.stride * 2, axis.stride // 2))
    return move(case, axis.field, max(stride, axis.width))


def _new_dimension(choose: Choices, case: Case, domain: Domain) -> Case:
    return reshape(case, {pick(choose, DIMENSIONS): parts.dimension(choose)})


def _step_dimension(choose: Choices, case: Case, domain: Domain) -> Case:
    field = pick(choose, DIMENSIONS)
    size = getattr(case, field)
    size = pick(choose, (size + 1, size - 1, size + 8, size - 8, size * 2, size // 2))
    return reshape(case, {field: max(size, 1)}, hold=one_in(choose, 2))


def _to_a_constant(choose: Choices, case: Case, domain: Domain) -> Case:
    """To a size that the target's source may compare with, or divide by."""
    assert domain.declared
    first, second = (pick(choose, domain.declared.constants) for _ in range(2))
    multiple = first * choose.integer(1, 8)
    size = pick(choose, (first, first, first + 1, first - 1, multiple, multiple + second % first))
    return reshape(case, {pick(choose, DIMENSIONS): size})


def _new_types(choose: Choices, case: Case, domain: Domain) -> Case:
    return retype(case, pick(choose, domain.types), keep_bytes=one_in(choose, 2))


def _new_layout(choose: Choices, case: Case, domain: Domain) -> Case:
    alignment = parts.alignment(choose)
    changed = change(case, parts.layout(choose, case, domain, alignment))
    for axis in filter(is_large, case.axes):
        changed = move(changed, axis.field, round_up(axis.stride, alignment))
    return changed


def _step_algo(choose: Choices, case: Case, domain: Domain) -> Case:
    if "id" not in case.algo or domain.configs or one_in(choose, 3):
        return change(case, parts.algo(choose, domain))
    name = pick(choose, list(domain.knobs))
    return change(case, {"algo": {**case.algo, name: pick(choose, domain.knobs[name])}})


def _redraw(part: Callable[[Choices, Domain], Changes]) -> Mutation:
    return lambda choose, case, domain: reshape(case, part(choose, domain))


def _start_again(choose: Choices, case: Case, domain: Domain) -> Case:
    return draw_case(choose, domain)


def _mutations(domain: Domain) -> list[Mutation]:
    mutations: list[Mutation] = [*[_aim_again] * 6, *[_new_dimension] * 2, *[_start_again] * 3]
    mutations += [_step_stride, _step_dimension, _new_types, _new_layout]
    redrawn = [parts.operations] + [parts.scalars] * bool(domain.scalars) + [parts.batch] * (domain.max_batch > 1)
    redrawn += [parts.outputs] * (domain.separate_d or len(domain.epilogues) > 1)
    mutations += map(_redraw, redrawn)
    mutations += [_step_algo] * (3 if domain.algorithms or domain.configs else bool(domain.knobs))
    return mutations + [_to_a_constant] * 3 * bool(domain.declared and domain.declared.constants)


def mutate(choose: Choices, case: Case, domain: Domain) -> Case:
    mutations = _mutations(domain)
    for _ in range(pick(choose, (1, 1, 2, 3))):
        case = pick(choose, mutations)(choose, case, domain)
    return _finished(choose, case, domain)


def nudge(choose: Choices, case: Case, domain: Domain) -> Case:
    """One change, of those that a wrapper's branches most often turn on, so that the rest stay as they were taken."""
    sizes = [_new_dimension, _step_dimension] + [_to_a_constant] * 2 * bool(
        domain.declared and domain.declared.constants
    )
    return _finished(
        choose, pick(choose, sizes if one_in(choose, 2) else _mutations(domain))(choose, case, domain), domain
    )


def _finished(choose: Choices, case: Case, domain: Domain) -> Case:
    drawn = parts.seed_and_repeats(choose)
    return fit(case.reseeded(drawn["seed"], drawn["repeats"]), domain)


def cross(choose: Choices, first: Case, second: Case, domain: Domain) -> Case:
    """The types and strides of one case, with some dimensions of another."""
    fields = [field for field in DIMENSIONS if one_in(choose, 2)] or [pick(choose, DIMENSIONS)]
    return fit(
        reshape(first, {field: getattr(second, field) for field in fields} | parts.seed_and_repeats(choose)), domain
    )
