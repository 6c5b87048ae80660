"""Changing a case a little, for the coverage-guided engine. A mutation is a plain function."""

from dataclasses import replace
from random import Random

from gemmfuzz import generate
from gemmfuzz.edit import ALIGNMENT, change, is_far, relax, reshape, retype
from gemmfuzz.generate import Choices, one_in, pick
from gemmharness.case import DIMENSIONS, Case
from gemmharness.domain import Domain
from gemmharness.units import round_up


class RandomChoices:
    def __init__(self, seed: int) -> None:
        self.integer = Random(seed).randint


def _aim_again(choose: Choices, case: Case, domain: Domain) -> Case:
    near = relax(case, [operand.name for operand in case.operands if is_far(operand)])
    alignment = min(min(operand.ld & -operand.ld for operand in case.operands), ALIGNMENT)
    return generate.aim(choose, case if one_in(choose, 4) else near, domain, alignment)


def _step_ld(choose: Choices, case: Case, domain: Domain) -> Case:
    operand = pick(choose, case.operands)
    step = pick(choose, (-1, 1)) << choose.integer(0, 6)
    ld = pick(choose, (operand.ld + step, operand.ld + step, operand.ld * 2, operand.ld // 2))
    return change(case, {operand.ld_field: max(ld, operand.rows, 1)})


def _new_dimension(choose: Choices, case: Case, domain: Domain) -> Case:
    return reshape(case, {pick(choose, DIMENSIONS): generate.draw_dimension(choose)})


def _step_dimension(choose: Choices, case: Case, domain: Domain) -> Case:
    field = pick(choose, DIMENSIONS)
    size = getattr(case, field)
    size = pick(choose, (size + 1, size - 1, size + 8, size - 8, size * 2, size // 2))
    return reshape(case, {field: max(size, 1)}, hold=one_in(choose, 2))


def _new_transposes(choose: Choices, case: Case, domain: Domain) -> Case:
    return reshape(case, {"transa": pick(choose, domain.transa), "transb": pick(choose, domain.transb)})


def _new_types(choose: Choices, case: Case, domain: Domain) -> Case:
    return retype(case, pick(choose, domain.types), keep_bytes=one_in(choose, 2))


def _new_scalars(choose: Choices, case: Case, domain: Domain) -> Case:
    return change(case, generate.draw_scalars(choose))


def _new_alignment(choose: Choices, case: Case, domain: Domain) -> Case:
    alignment = generate.draw_alignment(choose)
    for operand in case.operands:
        layout = generate.draw_layout(choose, operand, alignment)
        if is_far(operand):
            layout[operand.ld_field] = round_up(operand.ld, alignment)
        case = change(case, layout)
    return case


def _start_again(choose: Choices, case: Case, domain: Domain) -> Case:
    return generate.draw_case(choose, domain)


_MUTATIONS = (
    *(_aim_again, _new_dimension, _start_again) * 2,
    *(_step_ld, _step_dimension, _new_transposes, _new_types, _new_scalars, _new_alignment),
)


def mutate(choose: Choices, case: Case, domain: Domain) -> Case:
    for _ in range(choose.integer(1, 3)):
        case = generate.fit(pick(choose, _MUTATIONS)(choose, case, domain), domain)
    return replace(case, seed=generate.draw_seed(choose), placement=None)  # new data, poison and placement


def cross(choose: Choices, first: Case, second: Case, domain: Domain) -> Case:
    """The types and strides of one case, with some dimensions of another."""
    fields = [field for field in DIMENSIONS if one_in(choose, 2)] or [pick(choose, DIMENSIONS)]
    crossed = generate.fit(reshape(first, {field: getattr(second, field) for field in fields}), domain)
    return replace(crossed, seed=generate.draw_seed(choose), placement=None)
