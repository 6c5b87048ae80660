"""Drawing the everyday parts of a case, each as the changes that it makes."""

from gemmfuzz.generate.choices import Choices, any_magnitude, one_in, pick
from gemmfuzz.space.edit import Changes
from gemmharness.model.call import DIMENSIONS, Case
from gemmharness.model.domain import Domain
from gemmharness.model.tensor import MATRICES, Tensor, member_extent, packed_ld
from gemmharness.model.units import round_up

_ALIGNMENTS = (1, 1, 1, 2, 4, 8, 8, 8, 16, 64)
_ALPHAS = (1, 1, 1, 1, -1, 2, 3, 0)
_BETAS = (0, 0, 0, 1, 1, -1, 2, -3)
_DIMENSIONS = (*("tiny", "tiles", "any") * 10, *["one"] * 5, "large", "large", "zero")
_REPEATS = 8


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


def shape(choose: Choices, alignment: int) -> Changes:
    multiple = min(alignment, 8) if one_in(choose, 2) else 1
    if one_in(choose, 16):  # a long k, at or just past a multiple of what splits and stages may take
        m, n = (round_up(choose.integer(1, 16), multiple) for _ in range(2))
        k = choose.integer(1, 16) << choose.integer(6, 15)
        return {"m": m, "n": n, "k": k + pick(choose, (0, 1, 2, 3, -1)) * multiple}
    return {field: round_up(dimension(choose), multiple) for field in DIMENSIONS}


def split_depth(choose: Choices, splits: int) -> int:
    """A k at or near a whole number of stages for each split."""
    stage = pick(choose, (8, 16, 32, 64, 64, 128, 128))
    return splits * stage * choose.integer(1, 3) + pick(choose, (0, 0, 1, -1, 8, -8, stage, -stage))


def batch(choose: Choices, domain: Domain) -> Changes:
    if domain.max_batch == 1 or not one_in(choose, 4):
        return {"batch": 1}
    return {"batch": any_magnitude(choose, 2, 7) if one_in(choose, 5) else choose.integer(2, 4)}


def operations(choose: Choices, domain: Domain) -> Changes:
    order = domain.orders[-1 if len(domain.orders) > 1 and one_in(choose, 4) else 0]
    return {"order": order, "transa": pick(choose, domain.transa), "transb": pick(choose, domain.transb)}


def scalars(choose: Choices, domain: Domain) -> Changes:
    return {name: pick(choose, _ALPHAS if name == "alpha" else _BETAS) for name in domain.scalars}


def outputs(choose: Choices, domain: Domain) -> Changes:
    epilogue = (
        pick(choose, domain.epilogues) if len(domain.epilogues) > 1 and one_in(choose, 3) else domain.epilogues[0]
    )
    return {"epilogue": epilogue, "ldd": 1 if domain.separate_d and one_in(choose, 4) else None}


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


def layout(choose: Choices, case: Case, domain: Domain, alignment: int) -> Changes:
    """Everyday strides and base offsets. At most one input overlaps itself, so that the other can be thinned."""
    changes: Changes = {}
    as_views = domain.views != "none" and one_in(choose, 4)
    overlapping = pick(choose, ("a", "b")) if as_views or case.batch > 1 else ""
    for operand in case.operands:
        name, may_overlap = operand.name, operand.name == overlapping
        if name in MATRICES:
            changes[f"offset_{name}"] = _offset(choose, alignment)
            changes[f"step_{name}"] = None
        if name in MATRICES or name == "aux":
            changes[f"ld{name}"] = _padded(choose, max(operand.rows, 1), alignment)
        if name in MATRICES and as_views and one_in(choose, 2):
            changes |= _view(choose, operand, domain, may_overlap)
        if operand.batch > 1:
            changes |= _members(choose, operand, changes, domain, alignment)
    return changes


def _offset(choose: Choices, alignment: int) -> int:
    """Sometimes the base alone breaks the case's alignment, which a library that looks only at lds will miss."""
    return choose.integer(1, 15) * pick(choose, (alignment, 1)) if one_in(choose, 5) else 0


def _padded(choose: Choices, width: int, alignment: int) -> int:
    return round_up(width + (choose.integer(1, 16) if one_in(choose, 3) else 0), alignment)


def _sign(choose: Choices, domain: Domain) -> int:
    return -1 if domain.views == "any" and one_in(choose, 3) else 1


def _view(choose: Choices, operand: Tensor, domain: Domain, may_overlap: bool) -> Changes:
    step = pick(choose, (1, 1, 2, 3, *[0] * may_overlap))
    ld = _padded(choose, packed_ld(operand.rows, step), 1)
    if may_overlap and one_in(choose, 3):
        ld = pick(choose, (0, 1, ld // 2))
    name = operand.name
    return {f"step_{name}": step * _sign(choose, domain), f"ld{name}": ld * _sign(choose, domain)}


def _members(choose: Choices, operand: Tensor, drawn: Changes, domain: Domain, alignment: int) -> Changes:
    name = operand.name
    ld, step = drawn.get(f"ld{name}", operand.ld), drawn.get(f"step_{name}")
    kind = pick(choose, ("apart", "apart", "apart", "apart", "side by side", "shared"))
    if kind == "shared" and domain.broadcast and operand.role == "input":
        return {f"stride_{name}": 0}
    if kind == "side by side" and name in MATRICES and step is None and domain.interleaves:  # as attention's heads lie
        return {f"stride_{name}": ld, f"ld{name}": ld * operand.batch}
    extent = member_extent(operand.rows, operand.columns, ld, 1 if step is None else step)
    return {
        f"stride_{name}": _padded(choose, max(extent, 1), alignment) * (1 if step is None else _sign(choose, domain))
    }
