"""The edits that each put one part of a case back to its default."""

from collections.abc import Callable, Collection, Iterator
from functools import partial

from gemmfuzz.space.edit import move, reshape, value_of
from gemmharness.model import PAGE_ALIGNMENT, Call, Changes, Parameter, change, past_a_line

Edit = Callable[[Call], Call]


def resets(case: Call, large: Collection[str]) -> Iterator[Edit]:
    """All but the `large` strides. Those that change widths come first, so that together they end packed."""
    parameters = sorted((x for x in case.operator.parameters if not x.mirrors), key=lambda x: not x.lays_out)
    yield from (partial(_without, parameter=each, departure=name) for each in parameters for name in each.departures)
    shape: list[Changes] = [{size: 1} for size, value in case.sizes.items() if not value]
    shape += [{x.dims[0].label: None} for x in case.operands if x.is_view]
    yield from (partial(reshape, changes=changes) for changes in shape)
    yield from (partial(_forwards, field=x.field) for x in case.axes if x.sign < 0 and not x.tensor.is_view)
    yield from (partial(_without_offset, name=x.name) for x in case.operands)
    across = (x.name for x in case.operands if case.placement and case.placement.side(x) == "line")
    yield from (partial(_off_its_line, name=name) for name in across)
    if case.algo and "id" not in case.algo:
        yield from (partial(_without_setting, name=name) for name in case.algo)
    yield lambda case: case.but(seed=case.seed & 1)
    yield lambda case: case.but(seed=case.seed & ~1)
    yield from (partial(pack, field=axis.field) for axis in case.axes if axis.field not in large)


def pack(case: Call, field: str) -> Call:
    axis = case.axis(field)
    if axis and axis.is_batch:
        return change(case, {field: None})
    return move(case, field, axis.width) if axis else case


def _off_its_line(case: Call, name: str) -> Call:
    """With an offset that misaligns it as much as the line does. A bug that needs only that has lost no carry."""
    x = next((each for each in case.operands if each.name == name), None)
    if not x or not case.placement or case.placement.side(x) != "line":
        return case
    others = case.placement.only({each.name for each in case.tensors} - {name})
    return change(case.placed(others), {x.offset_field: past_a_line(x) % PAGE_ALIGNMENT // x.dtype.size})


def _without(case: Call, parameter: Parameter, departure: str) -> Call:
    value = getattr(case, parameter.name)
    if departure not in parameter.departures_of(value):
        return case
    return (reshape if parameter.lays_out else change)(case, {parameter.name: parameter.without(value, departure)})


def _forwards(case: Call, field: str) -> Call:
    return change(case, {field: value_of(case, field)})


def _without_offset(case: Call, name: str) -> Call:
    return change(case, {x.offset_field: 0 for x in case.operands if x.name == name})


def _without_setting(case: Call, name: str) -> Call:
    return change(case, {"algo": case.algo.without(name)})
