"""What else a bug needs. Each condition is backed by a control: the case without it, which passes."""

import math
from collections.abc import Collection, Iterator
from itertools import takewhile
from typing import NamedTuple

from gemmfuzz.cause.lab import Lab
from gemmfuzz.cause.signature import MISALIGNMENT
from gemmfuzz.rerun.algorithms import recommended
from gemmfuzz.shrink.control import STEPS, nearby_configs, steps_down
from gemmfuzz.space.edit import aligned, as_stored, relax, reshape, retype, value_of
from gemmfuzz.space.resets import resets
from gemmfuzz.space.traits import TAIL, Trait, narrowest, told_apart, traits
from gemmharness.model import Algo, Call, ceil_div, change, column_major, listed, round_up, type_rank

_LEAST_TILE, _WHOLE_TILE = 8, 64
_FEW = (3, 4, 5, 7, 8, 9, 16, 17, 32, 33, 65, 129, 257)
_TILES = tuple(1 << bits for bits in range(3, 11))


class Need(NamedTuple):
    text: str
    cases: tuple[Call, ...]  # the control, and any others that the text rests on
    names: Collection[object] = ()  # the size, the traits or the plain parameter that it is about
    only_selects: bool = False  # the kernel, which other sizes do in another layout


def needs(lab: Lab, control: Call | None, in_formula: Collection[str]) -> list[Need]:
    """`in_formula` are the fields that the cause has accounted for. Those that are likely to fail are tried last."""
    others = [*_strides(lab, in_formula), *_traits(lab), *_algorithm(lab)]
    free = [field for field in lab.case.sizes if getattr(lab.case, field) > 1 and field not in in_formula]
    found = list(_product(lab, free))
    sizes = [(field, _size(lab, field)) for field in free if not any(field in need.names for need in found)]
    found += [
        *(need._replace(names=[] if need.only_selects else [field]) for field, need in sizes if need),
        *others,
        *_plain(lab),
    ]
    found += list(_ones(lab)) or ([] if in_formula or found else _tails(lab))
    if control and not in_formula and not found:
        found += _unlike(lab.case, control)
    found = [_or_the_entry_point(lab, need) for need in found]
    for need in found:
        lab.record(f"it needs {need.text}", *need.cases)
    return found


def _unlike(case: Call, control: Call) -> Iterator[Need]:
    """The control may be the only case nearby that passes, as with an algorithm that is offered at few sizes."""
    lost = traits(case) - traits(control)
    sizes = [
        f"{x} = {size:,} rather than {control.sizes[x]:,}" for x, size in case.sizes.items() - control.sizes.items()
    ]
    if differences := sorted(str(told_apart(each, case)) for each in lost) or sorted(sizes):
        yield Need(listed(differences, "or"), (control,), lost if len(lost) == 1 else ())


def _or_the_entry_point(lab: Lab, need: Need) -> Need:
    """A control that goes to another function may pass for that reason alone."""
    control = need.cases[0]
    is_another = control.types == lab.case.types and lab.entry_point(control) != lab.entry_point(lab.case)
    return need._replace(text=f"{need.text}, or just this entry point") if is_another else need


def _product(lab: Lab, fields: list[str]) -> Iterator[Need]:
    """The sizes that make up for the largest one, as where a library chooses its code by the amount of work."""
    sizes = {field: getattr(lab.case, field) for field in fields}
    largest = max(sizes.keys() - _large_counts(lab), key=lambda field: (sizes[field], field), default=None)
    if len(sizes) < 2 or not largest or sizes[largest] < _LEAST_TILE:
        return
    if control := lab.control(reshape(lab.case, {largest: ceil_div(sizes[largest], 2)})):
        doubled = {field: lab.run(reshape(control, {field: 2 * sizes[field]})) for field in sizes if field != largest}
        # A size that fails with the largest at 1 needs none of it, as where either m or n may have a second tile.
        failing = {
            field: result.case
            for field, result in doubled.items()
            if result.state == "fails" and lab.control(reshape(result.case, {largest: 1}))
        }
        if failing:
            names = [field for field in sizes if field in (largest, *failing)]
            text = f"{' × '.join(names)} of about {math.prod(sizes[field] for field in names):,} or more"
            yield Need(text, (control, *failing.values()), names)


def _size(lab: Lab, field: str) -> Need | None:
    """A bound if another, larger size fails as well. A size with a tail is tried whole, and a whole one with a tail."""
    case, size = lab.case, getattr(lab.case, field)
    smaller = [reshape(case, {field: size - step}) for step in sorted({*STEPS, lab.domain.step(field)}) if step < size]
    control = lab.control(*sorted(smaller, key=lambda each: not lab.keeps_family(each)))
    if control is None:
        return None
    if not lab.keeps_family(control):
        if lab.failure.kernels:
            return Need("sizes that select this kernel", (control,), only_selects=True)
        return Need(_such_as(field, size), (control,))
    below = getattr(control, field)
    whole = 2 * below if below % _LEAST_TILE == 0 else 1 << size.bit_length()
    larger = whole if size % _LEAST_TILE else 2 * size - below
    other = reshape(case, {field: larger})
    above = lab.run(other) if lab.keeps_family(other) else None
    if not above or above.state == "unknown":
        return Need(_such_as(field, size), (control,))
    if above.state == "passes":
        again = reshape(case, {field: size + larger})  # which has the same tail in any tile up to `larger`
        is_ragged = below % 4 == larger % 4 == 0 and size % 4 != 0
        is_a_tail = is_ragged and lab.keeps_family(again) and lab.run(again).state == "fails"
        return Need(f"a tail such as {field} = {size:,}" if is_a_tail else _such_as(field, size), (control, above.case))
    need = Need(f"{field} ≥ {size:,}", (control, above.case))
    lengths = (length for x in case.tensors for length in x.sizes if length not in case.sizes)
    if blocks := next((x for x in lengths if "//" in x and control.sizes[x] == case.sizes[x] - 1), None):
        return need._replace(text=f"{need.text}, where {blocks[1:-1]} becomes {case.sizes[blocks]:,}")
    if (
        field in case.output.sizes
        and field not in _large_counts(lab)
        and below % _LEAST_TILE == 0
        and size - below < below
    ):
        return _second_workgroup(lab, field, below, need.cases)
    across = _across(case, field)
    if across and getattr(case, across) == 1 and not lab.shrinker.large:
        swapped = lab.run(reshape(case, {field: 1, across: size}), likely_passes=True)
        if swapped.state == "fails":
            return Need(f"{' or '.join(case.output.sizes)} ≥ {size:,}", (*need.cases, swapped.case))
    return need


def _such_as(field: str, size: int) -> str:
    return f"a particular {field}, such as {size:,}"


def _across(case: Call, size: str) -> str:
    """The output's other size, if this is one of two."""
    sizes = case.output.sizes
    return next((each for each in sizes if each != size and size in sizes and len(sizes) == 2), "")


def _large_counts(lab: Lab) -> set[str]:
    """The sizes that say how often a large stride is taken."""
    return {axis.count_field for name in lab.shrinker.large if (axis := lab.case.axis(name))}


def _second_workgroup(lab: Lab, field: str, tile: int, cases: tuple[Call, ...]) -> Need:
    """It starts just past a whole tile of the output, but so might another kernel.

    It is a second workgroup if a tile along the other side does as well, or if the first tile's outputs are right.
    """
    other, along = _across(lab.case, field), list(lab.case.output.sizes)
    step = getattr(lab.case, field) - tile
    for size in (each for each in _TILES if other and each >= getattr(lab.case, other)):
        result = lab.run(reshape(lab.case, {field: tile, other: size + step}))
        if result.state == "fails" and (control := lab.control(reshape(lab.case, {field: tile, other: size}))):
            text = f"a second workgroup along {' or '.join(along)} ({field} > {tile:,} or {other} > {size:,})"
            return Need(text, (*cases, result.case, control))
        if result.state != "passes":
            break
    wrong, bound = lab.failure.verdict.observation.wrong, f"{field} > {tile:,}"
    if wrong is None or not lab.case.is_exact:
        return Need(f"{bound}, which may mean a second workgroup", cases)
    return Need(
        f"a second workgroup along {field} ({bound})" if wrong.first[along.index(field)] >= tile else bound, cases
    )


def _strides(lab: Lab, in_formula: Collection[str]) -> Iterator[Need]:
    for field in lab.shrinker.large:
        if field not in in_formula and (control := lab.control(*steps_down(lab.case, field), relax(lab.case, [field]))):
            yield Need(f"{field} = {value_of(lab.case, field):,}", (control,))


def _traits(lab: Lab) -> Iterator[Need]:
    case, large = lab.case, lab.shrinker.large
    assert case.placement
    plainer = [edit(case) for edit in resets(case, large)] + [column_major(case)]
    plainer += (each.case for each in recommended(lab.shrinker.harness, case))
    if "splitk" in case.algo and "id" in case.algo:  # all that are recommended may split too
        plainer.append(change(case, {"algo": {**case.algo.without("reduction"), "splitk": 1}}))
    placed = [name for name, _ in case.placement.flush]
    plainer += (case.but(placement=case.placement.only(set(placed) - {name})) for name in placed)
    if not large:  # with a threshold, the type may be there only to save memory
        plainer.append(retype(case, min(lab.domain.types, key=type_rank), keep_bytes=False))
    packed = reshape(case, {axis.field: axis.sign * axis.width for axis in case.axes if axis.field in large})
    left = narrowest(traits(case)) & traits(packed)  # a large stride says more than its padding
    for other in sorted(plainer, key=lambda other: len(traits(case) - traits(other))):
        lost = (traits(case) - traits(other)) & left
        if lost and (control := lab.control(other)) and all(map(lab.control, as_stored(case, other, large))):
            left -= lost
            need = Need(" with ".join(sorted(str(told_apart(each, case)) for each in lost)), (control,), lost)
            yield _or_misaligned(lab, need, *lost) if len(lost) == 1 else need


def _or_misaligned(lab: Lab, need: Need, trait: Trait) -> Need:
    """Padding or an offset may matter only for the alignment that it breaks."""
    if trait.kind not in ("offset", "ld", "batch") or (other := aligned(lab.case, trait.of)) == lab.case:
        return need
    if not (control := _passing(lab, other)):
        return need
    return Need(f"{need.text} that breaks its alignment", (*need.cases, control), (trait, MISALIGNMENT))


def _algorithm(lab: Lab) -> Iterator[Need]:
    if "id" in lab.case.algo:
        for other in recommended(lab.shrinker.harness, lab.case):
            if other.case != lab.case and (result := lab.run(other.case)).state == "passes":
                yield Need(f"the algorithm {lab.case.algo.without('workspace')}", (result.case,))
                return
    own, cures = lab.case.algo.without("workspace"), dict[Algo, Call]()  # by the settings that each undoes
    for config in nearby_configs(lab.case, lab.domain.configs):
        ours = Algo.trusted(dict(own.items() - config.items()))
        if any(each.items() <= ours.items() for each in cures):
            continue
        if (result := lab.run(change(lab.case, {"algo": config}))).state == "passes":
            cures[ours] = result.case
    if cures:
        yield Need(f"a configuration with {listed([str(each or own) for each in cures])}", tuple(cures.values()))


def _plain(lab: Lab) -> Iterator[Need]:
    """With a large stride, another layout moves the threshold, and so shows nothing."""
    for each in sorted(lab.case.operator.parameters, key=lambda each: each.lays_out):
        if each.plain and getattr(lab.case, each.name) == each.values[0] and not (each.lays_out and lab.shrinker.large):
            tried = (_passing(lab, reshape(lab.case, {each.name: value})) for value in each.contrast)
            if len(controls := list(takewhile(bool, tried))) == len(each.contrast):
                yield Need(each.plain, tuple(filter(None, controls)), [each.name])


def _ones(lab: Lab) -> Iterator[Need]:
    """A size of 1 is the plainest, but it is a tail too, and may select a kernel for vectors."""
    for field in (
        each for each in (*reversed(lab.case.output.sizes), *lab.case.summed) if lab.case.sizes.get(each) == 1
    ):
        if whole := _passing(lab, reshape(lab.case, {field: _WHOLE_TILE})):
            two = lab.run(reshape(lab.case, {field: 2}))
            if two.state != "passes":
                yield Need(f"a small {field} or a tail along it", (whole,))
            elif lab.shrinker.is_heavy or not lab.may_fail:
                yield Need(_such_as(field, 1), (two.case, whole))
            else:
                failing = next(filter(None, (_failing(lab, reshape(lab.case, {field: x})) for x in _FEW)), None)
                yield Need(
                    _such_as(field, 1) if failing else f"{field} = 1", (two.case, whole, *filter(None, [failing]))
                )


def _tails(lab: Lab) -> list[Need]:
    """Where no one size cures it, a kernel may take only whole tiles. A size of 0 leaves no partial one."""
    for tile in _TILES[:5] if all(lab.case.sizes.values()) else ():
        sizes = {field: round_up(getattr(lab.case, field), tile) for field in lab.case.operator.sizes}
        result = lab.run(reshape(lab.case, sizes), likely_passes=True)
        if result.state == "passes" and lab.keeps_family(result.case):
            tails = {field: _failing(lab, reshape(result.case, {field: size + 1})) for field, size in sizes.items()}
            failing = {field: case for field, case in tails.items() if case}
            along = f" along {listed(list(failing), 'or')}" if failing else ""
            return [Need(f"{TAIL}{along}", (result.case, *failing.values()), [TAIL])]
    return []


def _failing(lab: Lab, case: Call) -> Call | None:
    """The case as it ran, if it fails in any way with any data."""
    admitted = lab.shrinker.admit(case)
    others = lab.shrinker.must_pass(admitted.case) if admitted else ()
    return next((each for each in others if (verdict := lab.verdict(each)) and verdict.failed), None)


def _passing(lab: Lab, case: Call) -> Call | None:
    """The case as it ran, if it passes in the same family of kernels."""
    result = lab.run(case) if lab.keeps_family(case) else None
    return result.case if result and result.state == "passes" else None
