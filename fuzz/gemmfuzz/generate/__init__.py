"""Drawing a case. Both engines draw through here, each with its own source of choices."""

from gemmfuzz.generate import parts
from gemmfuzz.generate.aim import aim
from gemmfuzz.generate.choices import Choices, one_in, pick
from gemmfuzz.space.edit import reshape
from gemmfuzz.space.fit import fit
from gemmharness.model import Call, Changes, Domain, Domains, Tensor, change, least_call


def draw_domain(choose: Choices, domains: Domains) -> Domain:
    return pick(choose, [each for each in domains for _ in range(each.operator.share)] if domains[1:] else domains)


def draw_call(choose: Choices, domain: Domain, alignment: int) -> Call:
    """Everything but the strides, which are packed."""
    changes = pick(choose, domain.types)._asdict() | parts.seed_and_repeats(choose)
    for part in (parts.batch, parts.parameters, parts.algo):
        changes |= part(choose, domain)
    least = least_call(domain.operator)
    summed = [size for size in least.operator.sizes if size not in _output(least, changes).sizes]
    changes |= parts.shape(choose, domain.operator, summed, alignment)
    if (splits := changes["algo"].get("splitk", 1)) > 1 and domain.algorithms and not one_in(choose, 8):
        changes |= {size: parts.split_depth(choose, splits) for size in summed}
    return fit(change(least, changes), domain)


def draw_case(choose: Choices, domains: Domains) -> Call:
    domain, alignment = draw_domain(choose, domains), parts.alignment(choose)
    case = draw_call(choose, domain, alignment)
    aims = pick(choose, (1, 1, 1, 1, 1, 0, 0, 2))  # tails and padding break too, so some cases are not aimed
    case = change(case, parts.layout(choose, case, domain, alignment))
    for _ in range(aims):
        case = aim(choose, case, domain, alignment)
    if one_in(choose, 6):
        case = reshape(case, parts.misalignment(choose, case, alignment))
    return fit(case, domain)


def _output(case: Call, changes: Changes) -> Tensor:
    return case.operator.tensor(case.fields() | changes, case.output.name)
