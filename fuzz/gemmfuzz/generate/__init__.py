"""Drawing a case. Both engines draw through here, each with its own source of choices."""

from gemmfuzz.generate import parts
from gemmfuzz.generate.aim import aim
from gemmfuzz.generate.choices import Choices, one_in, pick
from gemmfuzz.space.edit import change
from gemmfuzz.space.fit import fit
from gemmharness.model.call import Case
from gemmharness.model.domain import Domain

_BLANK = Case(m=1, n=1, k=1)


def draw_call(choose: Choices, domain: Domain, alignment: int) -> Case:
    """Everything but the strides, which are packed."""
    changes = pick(choose, domain.types)._asdict() | parts.shape(choose, alignment) | parts.seed_and_repeats(choose)
    for part in (parts.batch, parts.operations, parts.scalars, parts.outputs, parts.algo):
        changes |= part(choose, domain)
    if (splits := changes["algo"].get("splitk", 1)) > 1 and domain.algorithms and not one_in(choose, 8):
        changes["k"] = parts.split_depth(choose, splits)
    return fit(change(_BLANK, changes), domain)


def draw_case(choose: Choices, domain: Domain) -> Case:
    alignment = parts.alignment(choose)
    case = draw_call(choose, domain, alignment)
    aims = pick(choose, (1, 1, 1, 1, 1, 0, 0, 2))  # tails and padding break too, so some cases are not aimed
    case = change(case, parts.layout(choose, case, domain, alignment))
    for _ in range(aims):
        case = aim(choose, case, domain, alignment)
    return fit(case, domain)
