"""Drawing the everyday parts of a case, each as the changes that it makes."""

import math
from collections.abc import Collection
from dataclasses import replace

from gemmfuzz.generate.choices import Choices, any_magnitude, one_in, pick
from gemmharness.model import Call, Changes, Dim, Domain, Operator, Slot, Tensor, packed, round_up

MISALIGNING = (1, 1, 2, 4, 8)  # what is added to a stride
_ALIGNMENTS = (1, 1, 1, 2, 4, 8, 8, 8, 16, 64)
_DIMENSIONS = (*("tiny", "tiles", "any") * 10, *["one"] * 5, "large", "large", "zero")
_REPEATS = 8
_MOST_WORK = 1 << 21


def alignment(choose: Choices) -> int:
    """One class for the whole case, since a library's fast kernels need every operand aligned."""
    return pick(choose, _ALIGNMENTS)


def dimension(choose: Choices) -> int:
    kind = pick(choose, _DIMENSIONS)
    if kind == "tiles":
        tail = pick(choose, (0, 0, 0, 1, -1, 2, 3, 4, 8, -8))
        return max(pick(choose, (8, 16, 16, 32, 32, 64, 64, 128, 256)) * pick(choose, (1, 1, 2, 3, 4, 5)) + tail, 1)
    if kind == "tiny":
        return choose.integer(2, 16)
    if kind in ("one", "zero"):
        return int(kind == "one")
    return any_magnitude(choose, *((1, 8) if kind == "any" else (9, 14)))


def shape(choose: Choices, operator: Operator, summed: Collection[str], alignment: int) -> Changes:
    multiple = min(alignment, 8) if one_in(choose, 2) else 1
    if not one_in(choose, 16):
        sizes = {size: max(round_up(dimension(choose), multiple), operator.least_size) for size in operator.sizes}
        while len(sizes) > 3 and math.prod(sizes.values()) > _MOST_WORK:  # or nearly every draw would be heavy
            sizes[pick(choose, [size for size in sizes if sizes[size] > 2])] = choose.integer(1, 4)
        return sizes
    # A long sum, at or just past a multiple of what splits and stages may take.
    long = (choose.integer(1, 16) << choose.integer(6, 15)) + pick(choose, (0, 1, 2, 3, -1)) * multiple
    summed, most = [pick(choose, list(summed))] if len(summed) > 1 else summed, 16 if len(operator.sizes) < 4 else 3
    return {size: long if size in summed else round_up(choose.integer(1, most), multiple) for size in operator.sizes}


def split_depth(choose: Choices, splits: int) -> int:
    """A k at or near a whole number of stages for each split."""
    stage = pick(choose, (8, 16, 32, 64, 64, 128, 128))
    return splits * stage * choose.integer(1, 3) + pick(choose, (0, 0, 1, -1, 8, -8, stage, -stage))


def batch(choose: Choices, domain: Domain) -> Changes:
    if domain.max_batch == 1 or not one_in(choose, 4):
        return {"batch": 1}
    return {"batch": any_magnitude(choose, 2, 7) if one_in(choose, 5) else choose.integer(2, 4)}


def parameters(choose: Choices, domain: Domain, group: str = "") -> Changes:
    """All, or those of one group."""
    changes: Changes = {}
    for each in domain.operator.parameters:
        if group in ("", each.group):
            values = domain.values(each)
            changes[each.name] = pick(choose, [x for x in each.drawn if x in values and values[1:]] or values)
    return changes


def algo(choose: Choices, domain: Domain) -> Changes:
    """Half the time a configuration, if the target has algorithms. Otherwise at most a few settings."""
    if domain.configs:
        return {"algo": pick(choose, domain.configs)}
    if domain.algorithms and one_in(choose, 2):
        given = (name for name in domain.knobs if name == "id" or (name != "workspace" and one_in(choose, 2)))
        return {"algo": {name: pick(choose, domain.knobs[name]) for name in given}}
    free = [name for name in domain.knobs if name == "workspace" or not domain.algorithms]
    return {"algo": {name: pick(choose, domain.knobs[name]) for name in free if one_in(choose, 4)}}


def seed_and_repeats(choose: Choices) -> Changes:
    """The seed gives the data, the poison and the placement."""
    seed = choose.integer(0, 255) | choose.integer(0, 255) << 8
    return {"seed": seed, "placement": None, "repeats": _REPEATS if one_in(choose, 48) else 1}


def layout(choose: Choices, case: Call, domain: Domain, alignment: int) -> Changes:
    """Everyday strides and base offsets. At most one input overlaps itself, so that the other can be thinned."""
    changes: Changes = {x.offset_field: _offset(choose, alignment) for x in case.operands}
    inputs = [x for x in case.operands if x.role == "input" and x.slot != Slot.C]
    as_views = domain.views != "none" and one_in(choose, 4)
    overlapping = pick(choose, inputs) if as_views and inputs else None
    for x in case.tensors:
        is_view = as_views and bool(x.dims[0].label) and one_in(choose, 2)
        inner: list[Dim] = []
        for dim in x.dims:
            if dim.kind == "batch" and dim.length > 1:
                changes |= _entries(choose, replace(x, dims=(*inner, dim), is_view=is_view), domain, alignment)
            elif dim.label and dim.kind != "batch":
                if is_view:
                    stride = _in_a_view(choose, dim, inner, x is overlapping) * _sign(choose, domain)
                else:
                    stride = _plain_stride(choose, dim, inner, alignment)
                changes[dim.label] = stride if is_view or dim.kind != "step" else None
                dim = dim._replace(stride=stride)
            inner.append(dim)
    return changes


def misalignment(choose: Choices, case: Call, alignment: int) -> Changes:
    """Takes one stride out of the class, which a library that chooses its kernel by the other strides will miss."""
    taken, steps = [axis for axis in case.axes if axis.number > 1], [x for x in MISALIGNING if x < alignment]
    if not taken or not steps:
        return {}
    axis = pick(choose, taken)
    return axis.at(axis.stride + pick(choose, steps))


def _offset(choose: Choices, alignment: int) -> int:
    """Sometimes the base alone breaks the case's alignment, which a library that looks only at lds will miss."""
    return choose.integer(1, 15) * pick(choose, (alignment, 1)) if one_in(choose, 5) else 0


def _padded(choose: Choices, width: int, alignment: int) -> int:
    return round_up(width + (choose.integer(1, 16) if one_in(choose, 3) else 0), alignment)


def _sign(choose: Choices, domain: Domain) -> int:
    return -1 if domain.views == "any" and one_in(choose, 3) else 1


def _plain_stride(choose: Choices, dim: Dim, inner: list[Dim], alignment: int) -> int:
    if dim.kind == "inc":
        return pick(choose, (1, 1, 1, 2, 3, _padded(choose, 1, alignment))) * (-1 if one_in(choose, 3) else 1)
    return 1 if dim.kind == "step" else _padded(choose, packed(inner, dim.kind), alignment)


def _in_a_view(choose: Choices, dim: Dim, inner: list[Dim], may_overlap: bool) -> int:
    if dim.kind == "step":
        return pick(choose, (1, 1, 2, 3, 0) if may_overlap else (1, 1, 2, 3))
    stride = _padded(choose, packed(inner, dim.kind), 1)
    return pick(choose, (0, 1, stride // 2)) if may_overlap and one_in(choose, 3) else stride


def _entries(choose: Choices, x: Tensor, domain: Domain, alignment: int) -> Changes:
    """The stride from one entry of the batch to the next."""
    *_, outer, batch = x.dims
    kind = pick(choose, ("apart", "apart", "apart", "apart", "side by side", "shared"))
    if kind == "shared" and domain.broadcast and x.role == "input":
        return {batch.label: 0}
    if kind == "side by side" and x.slot <= Slot.D and not x.is_view and domain.interleaves:  # as attention's heads lie
        return {batch.label: abs(outer.stride), outer.label: outer.stride * batch.length}
    stride = _padded(choose, packed(x.dims[:-1], "batch"), alignment)
    return {batch.label: stride * (_sign(choose, domain) if x.is_view else 1)}
