"""What two targets share: the cases that both take, and the memory."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from gemmharness.harness import Harness, Options
from gemmharness.model import Budget, CannotTest, Domain, Rule, round_up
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
    for name in ("transa", "transb", "epilogues"):
        if not _both(getattr(old, name), getattr(new, name)):
            raise CannotTest(f"the targets have no {name.removesuffix('s')} in common")
    knobs = {name: _both(values, new.knobs.get(name, ())) for name, values in old.knobs.items()}
    return replace(
        old,
        types=types,
        transa=_both(old.transa, new.transa),
        transb=_both(old.transb, new.transb),
        orders=_orders(old, new),
        max_int=min(old.max_int, new.max_int),
        max_batch=min(old.max_batch, new.max_batch),
        broadcast=old.broadcast and new.broadcast,
        interleaves=old.interleaves and new.interleaves,
        scalars=_both(old.scalars, new.scalars),
        epilogues=_both(old.epilogues, new.epilogues),
        separate_d=old.separate_d and new.separate_d,
        views=old.views if _VIEWS.index(old.views) < _VIEWS.index(new.views) else new.views,
        rules={dtype: _stricter(old.rule(dtype), new.rule(dtype)) for dtype in old.rules | new.rules},
        knobs={name: values for name, values in knobs.items() if values and old.algorithms == new.algorithms},
        algorithms=old.algorithms and new.algorithms,
        declared=_declared(old.declared, new.declared),
    )


def _orders(old: Domain, new: Domain) -> tuple[str, ...]:
    """A library takes either, and a user's kernel only its own."""
    declared = [each.orders for each in (old, new) if each.declared] or [old.orders, new.orders]
    if not (orders := _both(declared[0], declared[-1])):
        raise CannotTest("the targets have no layout of c in common")
    return orders


def _declared(old: Declared | None, new: Declared | None) -> Declared | None:
    """Where their configurations differ, each runs with its first."""
    if not old or not new:
        return (one := old or new) and one._replace(configs=())
    sizes = {name: _shared(own, new.sizes[name]) for name, own in old.sizes.items()}
    if empty := [name for name, each in sizes.items() if not each]:
        raise CannotTest(f"the targets have no {empty[0]} in common")
    return Declared(sizes, tuple(dict.fromkeys((*old.packed, *new.packed))), _both(old.configs, new.configs))


def _shared(old: range, new: range) -> range:
    step = math.lcm(old.step, new.step)
    return range(round_up(max(old.start, new.start), step), min(old.stop, new.stop), step)


def _both(old: Sequence[T], new: Sequence[T]) -> tuple[T, ...]:
    return tuple(each for each in old if each in new)


def _stricter(old: Rule, new: Rule) -> Rule:
    return Rule(
        elements=math.lcm(old.elements, new.elements),
        bytes=math.lcm(old.bytes, new.bytes),
        whole_rows=old.whole_rows or new.whole_rows,
        tn_only=old.tn_only or new.tn_only,
        binary_scalars=old.binary_scalars or new.binary_scalars,
        no_epilogue=tuple({*old.no_epilogue, *new.no_epilogue}),
        exempt=tuple({*old.exempt, *new.exempt}),
    )
