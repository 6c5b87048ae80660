"""Drawing a case. Both engines draw through here, each with its own source of choices."""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from gemmfuzz import boundaries as b
from gemmfuzz.edit import change, reshape
from gemmharness.case import DIMENSIONS, Case
from gemmharness.domain import Domain
from gemmharness.operand import Operand
from gemmharness.units import GIB, round_up

T = TypeVar("T")

MAX_SPAN = 512 * GIB  # room for a hundred wraps, and well within what a guard can map

# A value's weight is how often it is listed. The plainest comes first, which is where Hypothesis leans.
_ALIGNMENTS = (1, 1, 1, 2, 4, 8, 8, 8, 16, 64)
_AIMS = (
    *[b.STRIDE] * 4,
    *[b.TILE_STRIDE] * 6,
    *(b.LAST_COLUMN, b.LAST_ELEMENT, b.SPAN) * 2,
    *(b.SIZE_BY_ROWS, b.SIZE_BY_COLUMNS, b.ROW_BLOCKS, b.COLUMN_BLOCKS),
)
_DISTANCES = ("on", "on", "below", "above", "inside", "inside")
_ALPHAS = (1, 1, 1, 1, -1, 2, 3, 0)
_BETAS = (0, 0, 0, 1, 1, -1, 2, -3)


class Choices(Protocol):
    def integer(self, low: int, high: int) -> int:
        """From `low` to `high`, both included."""


def pick(choose: Choices, options: Sequence[T]) -> T:
    return options[choose.integer(0, len(options) - 1)]


def one_in(choose: Choices, odds: int) -> bool:
    return choose.integer(1, odds) == odds


def draw_case(choose: Choices, domain: Domain) -> Case:
    alignment = draw_alignment(choose)
    shape_alignment = min(alignment, 8) if one_in(choose, 2) else 1
    m, n, k = (round_up(draw_dimension(choose), shape_alignment) for _ in DIMENSIONS)
    dtype, out_dtype, compute = pick(choose, domain.types)
    case = Case(
        m=m, n=n, k=k, transa=pick(choose, domain.transa), transb=pick(choose, domain.transb),
        dtype=dtype, out_dtype=out_dtype, compute=compute, seed=draw_seed(choose),
    )  # fmt: skip
    case = change(case, draw_scalars(choose))
    aims = pick(choose, (1, 1, 1, 1, 1, 0, 0, 2))  # tails and padding break too, so some cases are not aimed
    for operand in case.operands:
        case = change(case, draw_layout(choose, operand, alignment))
    for _ in range(aims):
        case = aim(choose, case, domain, alignment)
    return case


def draw_alignment(choose: Choices) -> int:
    """One class for the whole case, since a library's fast kernels need every operand aligned."""
    return pick(choose, _ALIGNMENTS)


def draw_seed(choose: Choices) -> int:
    return choose.integer(0, 255) | choose.integer(0, 255) << 8


def draw_scalars(choose: Choices) -> dict[str, int]:
    return {"alpha": pick(choose, _ALPHAS), "beta": pick(choose, _BETAS)}


def draw_dimension(choose: Choices) -> int:
    kind = pick(choose, ("tiny", "tiny", "tiny", "tiles", "tiles", "tiles", "any", "any", "any", "one", "large"))
    if kind == "tiles":
        tail = pick(choose, (0, 0, 0, 1, -1, 2, 3, 4, 8, -8))
        return max(pick(choose, (8, 16, 16, 32, 32, 64, 64, 128, 256)) * pick(choose, (1, 1, 2, 3, 4, 5)) + tail, 1)
    if kind == "tiny":
        return choose.integer(2, 16)
    return 1 if kind == "one" else _any_magnitude(choose, *((1, 8) if kind == "any" else (9, 14)))


def draw_layout(choose: Choices, operand: Operand, alignment: int) -> dict[str, int]:
    """An everyday ld and base offset."""
    padding = choose.integer(1, 16) if one_in(choose, 3) else 0
    offset = choose.integer(1, 15) * alignment if one_in(choose, 5) else 0
    return {operand.ld_field: round_up(max(operand.rows, 1) + padding, alignment), operand.offset_field: offset}


def aim(choose: Choices, case: Case, domain: Domain, alignment: int) -> Case:
    """Moves one ld or dimension so that a product of one operand lies at a chosen distance from an edge."""
    name, product = pick(choose, case.operands).name, pick(choose, _AIMS)
    edge, tile = pick(choose, product.edges), _draw_tile(choose, product)
    case = _make_room(choose, case, name, product, tile)
    operand = case.operand(name)
    threshold = product.solve(operand, edge, tile)
    if threshold is None:
        return case
    if product.free == "ld" and one_in(choose, 16):
        threshold = _any_magnitude(choose, 12, 30)  # not every limit is one of our edges
    value = min(_at_distance(choose, threshold, alignment), domain.max_int // alignment * alignment)
    if product.free != "ld":
        return fit(reshape(case, {product.field(operand): value}), domain)
    return fit(change(case, {operand.ld_field: max(value, operand.rows)}), domain)


def fit(case: Case, domain: Domain) -> Case:
    """Cuts a case down to the target's integers and to the address space that a guard covers."""
    case = reshape(case, {field: min(getattr(case, field), domain.max_int) for field in DIMENSIONS})
    case = change(case, {operand.ld_field: min(operand.ld, domain.max_int) for operand in case.operands})
    for name in "abc":
        operand = case.operand(name)
        if operand.span > MAX_SPAN:
            columns = max(MAX_SPAN // (operand.ld * operand.dtype.size), 1)
            case = reshape(case, {operand.columns_field: columns}, hold=True)
    return case


def _make_room(choose: Choices, case: Case, name: str, product: b.Product, tile: int) -> Case:
    """Sets the other dimensions so that the product matters and the case stays cheap."""
    operand = case.operand(name)
    if product.scope == "shape":
        small = {field: pick(choose, (1, 1, 1, 2, 2, 3, 4, 8)) for field in DIMENSIONS}
        if product.edges is not b.GRID:
            small |= {field: _any_magnitude(choose, 8, 15) for field in operand.dims}
        return reshape(case, small)
    if product.tiled and not one_in(choose, 3):  # enough columns to take the step, and to take it again
        return reshape(case, {operand.columns_field: tile * choose.integer(1, 8) + pick(choose, (0, 0, 1, 4))})
    if product.scope == "extent" and operand.columns < 2:
        return reshape(case, {operand.columns_field: choose.integer(2, 16)})
    return case


def _draw_tile(choose: Choices, product: b.Product) -> int:
    if not product.tiled:
        return 1
    if product.edges is b.GRID:
        return 1 << choose.integer(0, 8)
    return choose.integer(2, b.MAX_TILE) if one_in(choose, 8) else pick(choose, b.TILES)


def _at_distance(choose: Choices, threshold: int, alignment: int) -> int:
    on = round_up(threshold, alignment)
    distance = pick(choose, _DISTANCES)
    if distance == "below":
        return max(on - alignment, alignment)
    if distance == "above":
        return on + choose.integer(1, 16) * alignment
    if distance == "inside":  # a signed product is negative up to twice the edge
        return round_up(threshold + threshold * choose.integer(1, 96) // 97, alignment)
    return on


def _any_magnitude(choose: Choices, low_bits: int, high_bits: int) -> int:
    least = 1 << choose.integer(low_bits, high_bits)
    return least + least * choose.integer(0, 255) // 256
