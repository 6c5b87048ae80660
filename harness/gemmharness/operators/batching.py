"""The ways in which a library may be handed one batch of GEMMs. Memory and the result are the same in all of them."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from gemmharness.model import MAX_INT, Departure, Parameter, Rule

if TYPE_CHECKING:
    from gemmharness.operators.gemm import Case

GROUPED = ("grouped", "empty_groups")
BY_POINTERS = ("pointers", *GROUPED)
MOST_ENTRIES = 1 << 17  # of a batch by pointers: past a grid's limit, and with arrays of a few megabytes
PIECES = 3  # into which a grouped batch cuts an entry
POINTER_ALIGNMENT = 16  # bytes, which cuBLAS asks of each pointer in an array

BATCHING = Parameter(
    "batching", ("strided", *BY_POINTERS, "nested"),
    {
        "pointers": Departure("an array of pointers", BY_POINTERS, selects=True),
        "grouped": Departure("a grouped batch", GROUPED, selects=True, implies="pointers"),
        "empty_groups": Departure("empty groups", ("empty_groups",), is_a_path=True, implies="grouped"),
        "nested": Departure("two batch dimensions", ("nested",), selects=True),
    },
    "outputs", drawn=(*["strided"] * 12, *BY_POINTERS, *["nested"] * 3), optional=True, sets_arguments=True,
)  # fmt: skip
SEVERAL = range(2, MAX_INT + 1)  # batch entries
RULE = Rule({"batch": range(MOST_ENTRIES + 1, MAX_INT + 1)}, {"batching": ("strided", "nested")})


class Group(NamedTuple):
    """One block of the output, in each of some batch entries. They count round, so the first follows the last."""

    first: int
    step: int
    entries: int
    i: int
    j: int
    m: int
    n: int


def groups(case: "Case") -> list[Group]:
    """The last entry comes first, so that no one stride leads from each pointer to the next.

    In a grouped batch it is a group of its own, and is whole. So a batch of one has the plain call's products, and
    `ld × columns` from a piece's start ends within the operand. Each other entry is cut in two along m, and its second
    piece along n, where those are long enough and entries do not overlap.

    Empty groups point at the last entry, so that a use of theirs shows.
    """
    m, n, last = case.m, case.n, case.batch - 1
    if case.batching == "pointers" or not last:
        return [Group(last, 1, case.batch, 0, 0, m, n)]
    whole, others = Group(last, 1, 1, 0, 0, m, n), partial(Group, 0, 1, last)
    if case.batching == "empty_groups":
        return [whole, Group(last, 0, last, 0, 0, 0, n), Group(last, 0, last, 0, 0, m, 0), others(0, 0, m, n)]
    step = POINTER_ALIGNMENT // case.tensors[0].dtype.size  # the elements that keep a pointer aligned
    has_room = all(x.stride >= x.rows for x in case.operands)
    i, j = (size // (2 * step) * step if has_room and size >= 2 * step else size for size in (m, n))
    later = others(i, 0, m - i, j), others(i, j, m - i, n - j)
    return [whole, others(0, 0, i, n), *(each for each in later if each.m * each.n)]


def outer_length(batch: int) -> int:
    """Of the first of two batch dimensions. It is the one with the shorter stride, so two of over 1 do not merge."""
    return next((length for length in (2, 3, 5, 7) if batch % length == 0), 1)
