"""The edits that each put one part of a case back to its default."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

from gemmfuzz.space.edit import Changes, change, move, reshape
from gemmharness.model.call import DIMENSIONS, Case
from gemmharness.model.placement import PAGE_ALIGNMENT, past_a_line

Edit = Callable[[Case], Case]


def resets(case: Case, large: Collection[str]) -> Iterator[Edit]:
    """All but the `large` strides. Those that change widths come first, so that together they end packed."""
    shape: list[Changes] = [
        {"transa": "N"},
        {"transb": "N"},
        *({field: 1} for field in DIMENSIONS if not getattr(case, field)),
    ]
    shape += [{f"step_{operand.name}": None} for operand in case.matrices]
    yield from (partial(reshape, changes=changes) for changes in shape)
    offsets = [{f"offset_{operand.name}": 0} for operand in case.matrices]
    yield from (partial(change, changes=changes) for changes in ({"alpha": 1}, {"beta": 0}, *offsets))
    across = (x.name for x in case.matrices if case.placement and case.placement.side(x) == "line")
    yield from (partial(_off_its_line, name=name) for name in across)
    yield from (partial(_without, part=part) for part in ("aux", "bias", "relu"))
    if case.algo and "id" not in case.algo:
        yield from (partial(_without_setting, name=name) for name in case.algo)
    yield lambda case: replace(case, seed=case.seed & 1)
    yield lambda case: replace(case, seed=case.seed & ~1)
    yield from (partial(pack, field=axis.field) for axis in case.axes if axis.field not in large)


def pack(case: Case, field: str) -> Case:
    axis = case.axis(field)
    if axis and axis.is_batch:
        return change(case, {field: None})
    return move(case, field, axis.width) if axis else case


def _off_its_line(case: Case, name: str) -> Case:
    """With an offset that misaligns it as much as the line does. A bug that needs only that has lost no carry."""
    x = next((each for each in case.matrices if each.name == name), None)
    if not x or not case.placement or case.placement.side(x) != "line":
        return case
    others = case.placement.only({each.name for each in case.operands} - {name})
    return change(case.placed(others), {f"offset_{name}": past_a_line(x) % PAGE_ALIGNMENT // x.dtype.size})


def _without(case: Case, part: str) -> Case:
    kept = [each for each in case.epilogue.split("_") if each != part and (part, each) != ("relu", "aux")]
    return change(case, {"epilogue": "_".join(kept) or "none"})


def _without_setting(case: Case, name: str) -> Case:
    return change(case, {"algo": case.algo.without(name)})
