"""What two targets share: the cases that both take, and the memory."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from gemmharness.budget import Budget
from gemmharness.domain import Domain, Rule
from gemmharness.errors import CannotTest
from gemmharness.harness import Harness, Options
from gemmharness.targets import Spec

T = TypeVar("T")

_VIEWS = ("none", "forward", "any")


@contextmanager
def harnesses(old: Spec, new: Spec, options: Options, budget: Budget) -> Iterator[tuple[Harness, Harness]]:
    """On one device their halves of the memory are equal, so that a case has the same placement in both."""
    with Harness(old, options, budget) as first, Harness(new, options, budget) as second:
        wholes = [(each.spec.device, each.admission.memory) for each in (first, second)]
        try:
            for each in (first, second):
                each.confine(min(memory for device, memory in wholes if device == each.spec.device) // 2)
        except CannotTest as error:
            raise CannotTest(f"{error}, of which each target gets half") from None
        yield first, second


def domain(old: Domain, new: Domain) -> Domain:
    if not (types := _both(old.types, new.types)):
        first, second = (", ".join(map(str, each.types)) for each in (old, new))
        raise CannotTest(f"the targets have no type in common: OLD takes {first}, and NEW takes {second}")
    knobs = {name: _both(values, new.knobs.get(name, ())) for name, values in old.knobs.items()}
    return replace(
        old,
        types=types,
        transa=_both(old.transa, new.transa),
        transb=_both(old.transb, new.transb),
        orders=_both(old.orders, new.orders),
        max_int=min(old.max_int, new.max_int),
        max_batch=min(old.max_batch, new.max_batch),
        broadcast=old.broadcast and new.broadcast,
        interleaves=old.interleaves and new.interleaves,
        scalars=old.scalars and new.scalars,
        epilogues=_both(old.epilogues, new.epilogues),
        separate_d=old.separate_d and new.separate_d,
        views=old.views if _VIEWS.index(old.views) < _VIEWS.index(new.views) else new.views,
        rules={dtype: _stricter(old.rule(dtype), new.rule(dtype)) for dtype in old.rules | new.rules},
        knobs={name: values for name, values in knobs.items() if values and old.algorithms == new.algorithms},
        algorithms=old.algorithms and new.algorithms,
    )


def _both(old: Sequence[T], new: Sequence[T]) -> tuple[T, ...]:
    return tuple(each for each in old if each in new)


def _stricter(old: Rule, new: Rule) -> Rule:
    return Rule(
        elements=math.lcm(old.elements, new.elements),
        bytes=math.lcm(old.bytes, new.bytes),
        whole_rows=old.whole_rows or new.whole_rows,
        tn_only=old.tn_only or new.tn_only,
        binary_scalars=old.binary_scalars or new.binary_scalars,
    )
