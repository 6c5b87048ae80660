"""Finding the control: a passing case one legal step from the failing one, under the same placement."""

from collections.abc import Iterator, Sequence

from gemmfuzz.rerun.algorithms import Configured, recommended
from gemmfuzz.shrink.shrinker import Shrinker
from gemmfuzz.space.boundaries import MAX_BLOCKS
from gemmfuzz.space.crossing import huge_axes
from gemmfuzz.space.edit import move, reshape
from gemmfuzz.space.family import family
from gemmfuzz.space.fit import as_declared
from gemmfuzz.space.resets import resets
from gemmharness.model import Algo, Call, change

STEPS = (1, 2, 4, 8, 16, 32, 64)
_NEARBY = 4  # configurations


def controls(shrinker: Shrinker) -> Iterator[Call]:
    """Best first: a step that keeps the kernel, or else its family. Any other may pass for another reason.

    An algorithm that is wrong at every size nearby has only another algorithm for its control.
    """
    best, arguments = shrinker.best, shrinker.best.case.arguments
    admitted = filter(None, map(shrinker.admit, _neighbours(shrinker)))
    neighbours = [each for each in admitted if each.case.placement == best.case.placement]
    kernels = {*best.kernels}  # a library may launch one several times, to keep within a grid's limits
    neighbours.sort(
        key=lambda x: (family(x.kernels) != best.family, {*x.kernels} != kernels, x.case.arguments != arguments)
    )
    if not shrinker.large:  # a configuration that is not on offer may well hang
        neighbours = [each for each in neighbours if shrinker.is_on_offer(each.case)]
    others = _other_algorithms(shrinker) if "id" in best.case.algo else []
    untried = (case for case, _ in (*neighbours, *others) if case != best.case and not shrinker.gave_up)
    return (case for case in untried if all(shrinker.run(each).passed for each in shrinker.must_pass(case)))


def steps_down(case: Call, field: str) -> list[Call]:
    """The case with one large stride a step lower, for each alignment that a kernel might need."""
    axis = case.axis(field)
    assert axis
    return [
        move(case, field, axis.stride - step)
        for step in STEPS
        if step < axis.stride and (axis.stride % step == 0 or step <= 16)
    ]


def nearby_configs(case: Call, configs: Sequence[Algo]) -> list[Algo]:
    """Those that differ from the case's own in the fewest settings, and from one another in which."""
    own, by_settings = case.algo.without("workspace"), dict[frozenset[str], Algo]()
    nearest = sorted((each for each in configs if each != own), key=lambda each: len(each.items() ^ own.items()))
    for each in nearest:
        by_settings.setdefault(frozenset(name for name, _ in each.items() ^ own.items()), each)
    return list(dict.fromkeys((*by_settings.values(), *nearest)))[:_NEARBY]


def _other_algorithms(shrinker: Shrinker) -> list[Configured]:
    """A threshold may be where the algorithm is first on offer. Its control is what a user gets just below that."""
    if not shrinker.large:
        return recommended(shrinker.harness, shrinker.case)
    steps = steps_down(shrinker.case, shrinker.large[0])
    if any(shrinker.is_on_offer(each.case) for each in filter(None, map(shrinker.admit, steps))):
        return []
    below = next((each for each in map(shrinker.harness.place, steps) if isinstance(each, Call)), None)
    return recommended(shrinker.harness, below) if below else []


def _neighbours(shrinker: Shrinker) -> Iterator[Call]:
    case = shrinker.case
    if shrinker.large:
        yield from steps_down(case, shrinker.large[0])
        return
    largest_first = sorted(case.sizes, key=lambda field: -getattr(case, field))
    past_a_grid = [size for size in largest_first if case.sizes[size] > MAX_BLOCKS]
    for count in shrinker.pinned[:1] or [axis.count_field for axis in huge_axes(case)[:1]] or past_a_grid:
        yield reshape(case, {count: case.sizes[count] - shrinker.domain.step(count)})
    if shrinker.pinned:
        return
    yield from (reshape(case, {field: 1}) for field in case.operator.sizes if not getattr(case, field))
    domain = shrinker.domain
    for step in sorted({*STEPS[:5], *map(domain.step, case.operator.sizes)}):
        yield from (move(case, axis.field, axis.stride - step) for axis in case.axes if axis.padding >= step)
        yield from (change(case, {x.offset_field: x.offset - step}) for x in case.operands if x.offset >= step)
        if step == 1:
            yield from (each for edit in resets(case, ()) if (each := edit(case)).seed == case.seed)
        for field in largest_first:
            if getattr(case, field) > step:
                yield reshape(case, {field: getattr(case, field) - step})
    for scalar in reversed([x for x in case.operator.parameters if not x.optional and not x.lays_out]):
        yield change(case, {scalar.name: scalar.values[getattr(case, scalar.name) == scalar.values[0]]})
    # A bug that shows at the very smallest size has its control above it: the first whole tile.
    for fields in (*([field] for field in largest_first), case.operator.sizes):
        for tile in (*STEPS[1:], 128):
            whole = {field: (getattr(case, field) // tile + 1) * tile for field in fields}
            yield as_declared(reshape(case, whole), domain)
    yield from (change(case, {"algo": config}) for config in nearby_configs(case, domain.configs))
