"""Cases on an edge, each with its control, for hipBLASLt's tools: these allocate plainly and take seconds a case.

With no feedback and few cases, chance alone would miss most hidden multipliers. So every other case comes from a
sweep that takes each plausible depth of the k loop in turn, simplest types first.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, cast

from gemmfuzz.generate import draw_call, parts
from gemmfuzz.generate.aim import draw_aim, make_room
from gemmfuzz.generate.choices import Choices, one_in, pick
from gemmfuzz.shapes import hipblaslt
from gemmfuzz.space import boundaries as b
from gemmfuzz.space.bands import case_bands
from gemmfuzz.space.edit import move, reshape
from gemmharness.model import Changes, Domain, change, round_up
from gemmharness.operators.gemm import DIMENSIONS, MATRICES, Case

USUAL_STEPS = 4  # of a pipelined loop, before it is in full swing

_MOST_STEPS = 8
_MAX_TERMS = 1 << 33  # the tools work out the right answer on the CPU
_MAX_MISSES = 2000  # draws in a row that give no new pair
_ALONG_K = (("lda", "transa", "N"), ("ldb", "transb", "T"))


class Aim(NamedTuple):
    axis: str  # its field
    product: b.Quantity
    edge: b.Edge
    tile: int


class BoundaryPair(NamedTuple):
    case: Case
    control: Case
    field: str  # the one in which they differ
    product: str
    edge: b.Edge


def pairs(choose: Choices, domain: Domain, memory: int) -> Iterator[BoundaryPair]:
    """Ends when the budget seems to hold no more."""
    if memory <= b.MAX_BLOCKS:  # the lowest edge takes more elements than this
        return
    seen: set[Case] = set()
    for turn in itertools.zip_longest(_sweep(choose, domain, memory), _drawn(choose, domain, memory, seen)):
        for pair in turn:
            if pair and pair.case not in seen:
                seen.add(pair.case)
                yield pair


def _sweep(choose: Choices, domain: Domain, memory: int) -> Iterator[BoundaryPair]:
    for types in domain.types:
        left = [(tile, *way) for tile in b.TILES for way in _ALONG_K if way[2] in domain.takes[way[1]]]
        while left:
            tile, field, key, transpose = left.pop(choose.integer(0, len(left) - 1))
            alignment = parts.alignment(choose)
            changes: Changes = {name: domain.takes[name][0] for name in ("transa", "transb", "epilogue")}
            changes |= {key: transpose, "beta": pick(choose, (0, 0, 1)), "ldd": 1}
            changes |= {name: _several_tiles(choose, alignment) for name in "mn"} | types._asdict()
            case = change(Case(m=1, n=1, k=1), changes)
            if pair := _stepping(choose, case, Aim(field, b.TILE_STRIDE, b.EDGES[0], tile), alignment, memory):
                yield pair


def _drawn(choose: Choices, domain: Domain, memory: int, seen: set[Case]) -> Iterator[BoundaryPair]:
    while True:
        draws = (_draw(choose, domain, memory) for _ in range(_MAX_MISSES))
        if not (pair := next((pair for pair in draws if pair and pair.case not in seen), None)):
            return
        yield pair


def _draw(choose: Choices, domain: Domain, memory: int) -> BoundaryPair | None:
    alignment = parts.alignment(choose)
    case = cast(Case, draw_call(choose, domain, alignment))
    case = reshape(case, {field: max(getattr(case, field), 1) for field in DIMENSIONS} | {"alpha": case.alpha or 1})
    case = change(case, parts.layout(choose, case, domain, alignment) | {f"offset_{name}": 0 for name in MATRICES})
    axis, product, edge, tile = draw_aim(choose, case)
    if axis.tensor.name not in MATRICES or (product.edges is not b.GRID and edge.count(axis) * axis.size > memory):
        return None
    if axis.tensor.name == "c" and case.ldd is not None:  # or C would not be touched
        case = replace(case, beta=case.beta or 1)
    aim = Aim(axis.field, product, edge, tile)
    if product is b.TILE_STRIDE:
        others = {name: _several_tiles(choose, alignment) for name in "mn" if name != axis.count_field}
        return _stepping(choose, reshape(case, others | {"batch": 1}), aim, alignment, memory)
    if product is b.STRIDE:  # a stride is taken only if there is a second column, and each costs gigabytes
        case = reshape(case, {axis.count_field: choose.integer(2, 4)})
    else:
        case = make_room(choose, case, axis, product, tile)
    return _solved(case, aim, 1 if product.field(axis) == "batch" else alignment, memory)


def _several_tiles(choose: Choices, alignment: int) -> int:
    """More than one workgroup of any size, often with a tail."""
    return round_up(b.MAX_TILE * choose.integer(2, 4) + pick(choose, (0, 0, 1, 8)), alignment)


def _stepping(choose: Choices, case: Case, aim: Aim, alignment: int, memory: int) -> BoundaryPair | None:
    """With as many steps of a tile as fit, and at least two. Some have a tail as well."""
    axis = case.axis(aim.axis)
    assert axis
    tail = choose.integer(1, aim.tile - 1) if one_in(choose, 3) else 0
    most = min(memory // (aim.edge.count(axis) * axis.size), _MOST_STEPS)
    counts = (aim.tile * steps + extra for steps in range(most, 1, -1) for extra in dict.fromkeys((tail, 0)))
    solved = (_solved(reshape(case, {axis.count_field: count}), aim, alignment, memory) for count in counts)
    return next(filter(None, solved), None)


def _solved(case: Case, aim: Aim, alignment: int, memory: int) -> BoundaryPair | None:
    _, product, edge, tile = aim
    if not (axis := case.axis(aim.axis)) or not (threshold := product.solve(axis, edge, tile)):
        return None
    field, value = product.field(axis), round_up(threshold, alignment)
    if value - alignment < (axis.width if product.free == "stride" else 1):
        return None
    case = _expressible(move(case, field, value) if product.free == "stride" else reshape(case, {field: value}))
    work = case.batch * case.m * case.n * case.k
    if hipblaslt.allocated(case) > memory or work > _MAX_TERMS or case.k > hipblaslt.deepest_k(case):
        return None
    control = reshape(case, {field: value - alignment}, hold=True)
    on, below = case.axis(aim.axis), control.axis(aim.axis)
    if not (on and below and product.of(below, tile) < edge.count(on) <= product.of(on, tile)):
        return None
    if hipblaslt.objection(case) or hipblaslt.objection(control) or not case_bands(case):
        return None
    return BoundaryPair(case, control, field, product.spell(on, tile), edge)


def _expressible(case: Case) -> Case:
    """The tools have their own data, one bias for a whole batch, and one batch stride for C and D."""
    changes: Changes = {"seed": 0, "repeats": 1, "stride_bias": 0 if "bias" in case.epilogue else None}
    case = hipblaslt.keeping_c(case)
    if case.ldd is not None:
        changes |= dict.fromkeys(("stride_c", "stride_d"), max(x.stride for x in case.operands[2:]))
    return replace(case, **changes)
