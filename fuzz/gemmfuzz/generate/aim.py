"""Moving a case to a boundary."""

import math
from collections.abc import Collection

from gemmfuzz.generate.choices import Choices, any_magnitude, one_in, pick
from gemmfuzz.space import boundaries as b
from gemmfuzz.space.edit import ALIGNMENT, move, reshape
from gemmfuzz.space.fit import as_declared
from gemmharness.model import AnyCall, Axis, Call, Domain, round_up

_LD_AIMS = (
    *[b.STRIDE] * 4,
    *[b.TILE_STRIDE] * 6,
    *(b.LAST_START, b.LAST_ELEMENT, b.SPAN) * 2,
    *(b.SIZE_BY_WIDTH, b.SIZE_BY_COUNT, b.WIDTH_BLOCKS, b.COUNT_BLOCKS),
)
_BATCH_AIMS = (*[b.STRIDE] * 3, *[b.LAST_START] * 2, b.LAST_ELEMENT, b.SPAN, b.SIZE_BY_COUNT, *[b.COUNT_BLOCKS] * 2)
_STRIDE_AIMS = [[each for each in aims if each.free == "stride"] for aims in (_LD_AIMS, _BATCH_AIMS)]
_PACKED_EDGES = (*b.EDGES, *[b.EDGES[2]] * 4)  # few such cases can be run, and the usual index is an int
_DISTANCES = ("on", "on", "below", "above", "inside", "inside")


def draw_aim(
    choose: Choices, case: Call, *, keep_shape: bool = False, packed: Collection[str] = ()
) -> tuple[Axis, b.Quantity, b.Edge, int]:
    """An axis, a product along it, an edge for it to meet, and the tile if it has one.

    A `packed` operand can meet an edge only through its sizes.
    """
    axis = pick(choose, [each for each in case.axes if not (keep_shape and each.tensor.name in packed)] or case.axes)
    products = [each for each in (_BATCH_AIMS if axis.is_batch else _LD_AIMS) if each.field(axis)]
    if axis.tensor.name in packed:
        products = [each for each in products if each.free != "stride"]
    elif keep_shape:
        products = [each for each in products if each.free == "stride"]
    product = pick(choose, products)
    is_dear = axis.tensor.name in packed and product.edges is b.EDGES
    return axis, product, pick(choose, _PACKED_EDGES if is_dear else product.edges), _draw_tile(choose, product, axis)


def aim(choose: Choices, case: Call, domain: Domain, alignment: int, *, keep_shape: bool = False) -> Call:
    """Moves one stride or size so that a product along one axis lies at a chosen distance from an edge."""
    packed = (*domain.packed, *domain.shared)
    axis, product, edge, tile = draw_aim(choose, case, keep_shape=keep_shape, packed=packed)
    if not keep_shape or product.free != "stride":
        case = as_declared(make_room(choose, case, axis, product, tile), domain)
    axis = case.axis(axis.field) or axis
    threshold = product.solve(axis, edge, tile)
    if threshold is None:
        return case
    if product.free == "stride" and one_in(choose, 16):
        threshold = any_magnitude(choose, 12, 30)  # not every limit is one of our edges
    if product.field(axis) == "batch":
        alignment = 1
    elif product.free != "stride":
        alignment = math.lcm(alignment, domain.step(product.field(axis)))
    value = min(_at_distance(choose, threshold, alignment), domain.max_int // alignment * alignment)
    if product.free != "stride":
        return reshape(case, {product.field(axis): value})
    return move(case, axis.field, max(value, axis.width))


def draw_stride(choose: Choices, axis: Axis, modulus: int) -> int:
    """One near an edge that is congruent to the axis's own, or 0 if the product drawn reaches none."""
    product = pick(choose, _STRIDE_AIMS[axis.is_batch])
    if not (threshold := product.solve(axis, pick(choose, product.edges), _draw_tile(choose, product, axis))):
        return 0
    return _at_distance(choose, threshold - (own := axis.stride % modulus), modulus) + own


def alignment_of(case: Call) -> int:
    """The class that all its strides share. A case that keeps it and its shape is likely to keep its kernel."""
    return min(ALIGNMENT, *(axis.stride & -axis.stride or ALIGNMENT for axis in case.axes))


def make_room(choose: Choices, case: AnyCall, axis: Axis, product: b.Quantity, tile: int) -> AnyCall:
    """Sets the other sizes so that the product matters and the case stays cheap."""
    if product.scope == "shape":
        small = {field: pick(choose, (1, 1, 1, 2, 2, 3, 4, 8)) for field in case.operator.sizes}
        if product.edges is not b.GRID:
            own = axis.tensor.sizes.keys() - {each.count_field for each in axis.outer}
            bits = (16 // max(len(own), 2), 30 // max(len(own), 2))
            small |= {field: any_magnitude(choose, *bits) for field in axis.tensor.sizes if field in own}
        return reshape(case, {"batch": 2 if axis.is_batch else 1} | small)
    if product.tiled and not one_in(choose, 3):  # enough columns to take the step, and to take it again
        return reshape(case, {axis.count_field: tile * choose.integer(1, 8) + pick(choose, (0, 0, 1, 4))})
    if product.scope == "extent" and axis.number < 2:
        return reshape(case, {axis.count_field: choose.integer(2, 16)})
    return case


def _draw_tile(choose: Choices, product: b.Quantity, axis: Axis) -> int:
    if not product.tiled:
        return 1
    if product.edges is b.GRID:
        return 1 if axis.is_batch and not one_in(choose, 4) else 1 << choose.integer(0, 8)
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
