"""What "simpler" means. Every move obeys it, but for one to a recommended algorithm, so shrinking ends."""

import math

from gemmfuzz.space.edit import is_large
from gemmfuzz.space.traits import traits
from gemmharness.model import GIB, MIB, Call, Slot, plain, type_rank

ROOMY = 16 * GIB  # a reproducer that spans about this much still runs on most machines
EVERYDAY = plain("f32", "f16", "bf16", "f64")


def simplicity(case: Call) -> tuple[int, ...]:
    """Lower is simpler.

    Memory comes first while a plain allocation would take too much of it. Below that, elements do: they are what a
    reader checks by hand, and a fixed shape makes one bug's thresholds agree. An everyday type then outweighs memory,
    which counts by powers of two. An empty dimension counts as 1, and as a trait.
    """
    sizes = [max(getattr(case, size), 1) for size in (*case.output.sizes, *case.summed)]
    given = [operand for operand in case.tensors if operand.role != "scratch"]
    span = sum(operand.span for operand in given)
    return (
        round(math.log2(max(span, ROOMY))),
        sum(math.prod(max(dim.length, 1) for dim in x.dims) for x in case.operands if x.slot != Slot.D),
        sum(sizes),
        case.order != "col",
        *reversed(sizes),
        len(case.operands),
        sum(is_large(axis) for axis in case.axes if not axis.is_batch),
        case.types not in EVERYDAY,
        round(math.log2(max(span, MIB))),
        *type_rank(case.types),
        len(traits(case)),
        sum(side == "line" for _, side in (case.placement.flush if case.placement else ())),
        sum(axis.stride for axis in case.axes),
        sum(x.offset + 2 * abs(x.dims[0].stride) + sum(stride < 0 for stride in x.strides) for x in given),
        sum(x.is_view for x in given),
        sum(each.values.index(getattr(case, each.name)) for each in case.operator.parameters),
        case.placement is not None and case.placement.guard == "dense",
        case.placement is not None and case.placement.guard == "fence",
        len(case.algo.without("workspace") if "id" in case.algo else case.algo),
        *(case.algo.get(name, 0) for name in ("id", "splitk")),
        sum(case.algo.without("workspace").values()),
        case.seed,
    )
