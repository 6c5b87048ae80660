"""The passes that find out just enough to recognise a bug: its placement, the stride at fault, and its threshold."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import combinations

from gemmfuzz.findings.failure import Failure
from gemmfuzz.findings.symptom import BAD_VALUES, Symptom
from gemmfuzz.shrink.control import nearby_configs, steps_down
from gemmfuzz.shrink.descend import descend
from gemmfuzz.shrink.shrinker import Shrinker
from gemmfuzz.shrink.sizes import leave_the_edges, size_to_stride
from gemmfuzz.space.edit import ALIGNMENT, large_strides, move, relax, reshape
from gemmfuzz.space.family import family
from gemmfuzz.space.order import simplicity
from gemmfuzz.space.resets import pack
from gemmharness.model import Call, Placement, Restatement, Types, change, type_rank

_MOST_STARTS = 8


def locate(shrinker: Shrinker) -> None:
    for step in (
        simplify_config, shortcut, restate, loosen_placement, leave_the_edges, size_to_stride,
        isolate, lower_large_strides, isolate, rank_large,
    ):  # fmt: skip
        step(shrinker)


def simplify_config(shrinker: Shrinker) -> None:
    """Tries few, since each may have to be compiled. It goes first because the simplest compiles quickest."""
    configs = shrinker.domain.configs
    simplest = (*configs[:1], *nearby_configs(shrinker.case, configs))
    shrinker.adopt_first(change(shrinker.case, {"algo": config}) for config in simplest)


def shortcut(shrinker: Shrinker) -> None:
    """Where each failure is a GPU fault, it tries what the next passes usually come to, for one failure in all."""
    if shrinker.large or not shrinker.prefers_passes:
        return
    plain = shrinker.case.but(placement=shrinker.harness.admission.plainest)
    restated = _restatements(plain, sorted(shrinker.domain.types, key=type_rank))
    starts = dict.fromkeys(each for case in restated for each in (change(case, {"batch": 1}), case))
    before = shrinker.costly_runs
    for start in sorted(starts, key=simplicity)[:_MOST_STARTS]:
        large = large_strides(start)
        for kept in ((), *((field,) for field in large)):
            shrinker.large = kept
            if shrinker.costly_runs == before and shrinker.adopt_first([relax(start, {*large} - {*kept})]):
                return
    shrinker.large = ()


def _restatements(case: Call, types: Sequence[Types]) -> Iterator[Call]:
    """The case, and the likeliest call of each restatement, and so on."""
    yield case
    for plainer in case.operator.restatements(case, types):
        yield from (each for call in plainer.calls[:1] for each in _restatements(call, types))


def restate(shrinker: Shrinker) -> None:
    """Takes a failure to the plainest call that does the same, and to a batch of one."""
    types, before = sorted(shrinker.domain.types, key=type_rank), None
    while shrinker.case != before:
        before = shrinker.case
        any(_restate(shrinker, each) for each in before.operator.restatements(before, types))
    shrinker.adopt_first([change(shrinker.case, {"batch": 1})])


def _restate(shrinker: Shrinker, plainer: Restatement) -> bool:
    large = shrinker.large
    shrinker.large = tuple(plainer.renamed.get(field, field) for field in large)
    if not (adopted := shrinker.adopt_first(plainer.calls, any_symptom=bool(plainer.renamed))):
        shrinker.large = large
    return adopted


def loosen_placement(shrinker: Shrinker) -> None:
    """Keeps as few edges against unmapped memory, and as few operands across a line, as the bug needs."""
    case, fault, plainest = shrinker.case, shrinker.best.verdict.observation.fault, shrinker.harness.admission.plainest
    assert case.placement
    single = (Placement(plainest.guard if each[1] == "line" else "fence", (each,)) for each in case.placement.flush)
    placements = [plainest, *(single if plainest.guard != "dense" else ())]
    if shrinker.adopt_first((case.but(placement=each) for each in placements), any_symptom=fault is not None):
        case, fault = shrinker.case, shrinker.best.verdict.observation.fault
    if fault and fault.at and fault.at.region == "past":
        # A read of one column too many clears the margin when the ld is large. An edge shows it at any ld.
        name = fault.at.operand
        large, shrinker.large = shrinker.large, ()
        close = reduce(pack, (axis.field for axis in case.tensor(name).axes if not axis.is_batch), case)
        edge = close.but(placement=Placement("fence", ((name, "end"),)))
        if not shrinker.adopt_first([edge]):
            shrinker.large = large


def isolate(shrinker: Shrinker) -> None:
    """Finds the fewest strides that must stay large, and brings the others close."""
    case = shrinker.case
    large = large_strides(case)
    # A large stride makes those outside it large too, as an ld does a batch stride, and that may be what matters.
    outer = (x.field for axis in case.axes if axis.field in large for x in axis.outer)
    carried = [field for field in dict.fromkeys(outer) if field not in large]
    if large and set(large) == set(shrinker.large) and case.batch == 1 and not carried:
        return
    for kept in (kept for count in range(len(large) + 1) for kept in combinations([*carried, *large], count)):
        held = {
            field: value for axis in case.axes if axis.field in kept for field, value in axis.at(axis.stride).items()
        }
        loose = [field for field in large if field not in kept]
        shrinker.large = kept
        if loose and shrinker.adopt_first([reshape(relax(case, loose), held)]):
            return
    # If the case fails in another way even with all strides close, their distance cannot be shown to matter.
    shrinker.large = () if large and shrinker.fails(relax(case, large)) else tuple(large)
    if large and not shrinker.large:
        _expose_far_store(shrinker, relax(case, large))


def _expose_far_store(shrinker: Shrinker, close: Call) -> None:
    """A store far from its place can land on another element of a long output, and then is only a wrong result."""
    admitted = shrinker.admit(close) if shrinker.best.symptom in BAD_VALUES else None
    if admitted and Failure(admitted.case, shrinker.run(admitted.case), ()).symptom == Symptom(
        "far", close.output.known_as
    ):
        shrinker.adopt(admitted, any_symptom=True)


def lower_large_strides(shrinker: Shrinker) -> None:
    for field in shrinker.large:
        lower_stride(shrinker, field)


def lower_stride(shrinker: Shrinker, field: str) -> None:
    axis = shrinker.case.axis(field)
    if axis and axis.padding:
        least = axis.width if axis.padding > 0 else 0
        descend(shrinker, field, least, lambda case, stride: [move(case, field, stride)])


def look_past_a_selection(shrinker: Shrinker) -> None:
    """A threshold may be only where the library changes from another kernel that fails. Larger sizes may bring that
    change sooner, and so lay bare this kernel's own threshold. It makes the case less simple, so it is no pass."""
    start = shrinker.best
    if not shrinker.large or not (axis := start.case.axis(shrinker.large[0])) or not _is_only_selected(shrinker):
        return
    lower = move(start.case, axis.field, max(axis.stride - ALIGNMENT, axis.width))
    for size in lower.operator.sizes:
        larger = filter(None, (shrinker.admit(reshape(lower, {size: lower.sizes[size] * x})) for x in (256, 16)))
        if any(map(shrinker.adopt, larger)):
            lower_stride(shrinker, axis.field)
            if not _is_only_selected(shrinker):
                return
            shrinker.best = start


def _is_only_selected(shrinker: Shrinker) -> bool:
    below = [each for each in map(shrinker.admit, steps_down(shrinker.case, shrinker.large[0])) if each]
    is_another = bool(below) and all(family(each.kernels) != shrinker.best.family for each in below)
    return is_another and shrinker.run(below[0].case).failed


def rank_large(shrinker: Shrinker) -> None:
    """Puts first the stride at which the kernel itself goes wrong. Another may be large only to select that kernel."""

    def selects_only(field: str) -> bool:
        steps = filter(None, map(shrinker.admit, steps_down(shrinker.case, field)))
        same_kernel = next((case for case, kernels in steps if kernels == shrinker.best.kernels), None)
        return same_kernel is None or not shrinker.run(same_kernel).passed

    if len(shrinker.large) > 1:
        shrinker.large = tuple(sorted(shrinker.large, key=selects_only))
