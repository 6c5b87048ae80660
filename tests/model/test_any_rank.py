"""An operator that is no matrix product, to show that the search knows only tensors and parameters."""

from dataclasses import dataclass

from gemmfuzz.generate import draw_case
from gemmfuzz.generate.choices import RandomChoices
from gemmfuzz.space.bands import case_bands
from gemmfuzz.space.order import simplicity
from gemmfuzz.space.resets import resets
from gemmfuzz.space.traits import traits
from gemmharness.model import (
    DERIVED,
    DTYPES,
    MAX_INT,
    NO_ALGO,
    Algo,
    Call,
    Dim,
    Domain,
    Operator,
    Placement,
    Slot,
    Tensor,
    packed,
    plain,
)

SIZES = ("w", "h", "c", "n")


@dataclass(frozen=True, kw_only=True, repr=False)
class Copy(Call):
    w: int
    h: int
    c: int
    n: int
    src_h: int | None = None
    src_c: int | None = None
    src_n: int | None = None
    offset_src: int = 0
    offset_dst: int = 0
    batch: int = 1
    dtype: str = "f32"
    dtype_b: str | None = None
    out_dtype: str = DERIVED
    compute: str = DERIVED
    algo: Algo = NO_ALGO
    placement: Placement | None = None
    repeats: int = 1
    seed: int = 0


class CopyOperator(Operator):
    name, call, sizes, parameters = "copy", Copy, SIZES, ()
    layouts = {"src": dict.fromkeys(("src_h", "src_c", "src_n")), "dst": {}}  # noqa: RUF012

    def names(self, fields):
        return ("src", "dst")

    def tensor(self, fields, name):
        dims = [Dim("w", fields["w"], "", 1, "step")]
        for size in SIZES[1:]:
            label = f"src_{size}" if name == "src" else ""
            dims.append(Dim(size, fields[size], label, fields.get(label) or packed(dims, "ld"), "ld"))
        slot, role = (Slot.A, "input") if name == "src" else (Slot.B, "output")
        return Tensor(name, slot, role, DTYPES[fields["dtype"]], tuple(dims), fields[f"offset_{name}"])


Copy.operator = CopyOperator()


def test_each_stride_of_a_tensor_of_rank_four_is_drawn_at_a_boundary_and_can_be_reset():
    choose, domain = RandomChoices(1), Domain(operator=Copy.operator, types=plain("f32", "f16"), max_int=MAX_INT)
    drawn = [draw_case(choose, [domain]) for _ in range(300)]
    assert {domain.objection(case) for case in drawn} == {None}
    assert not any(case.tensor("src").overlaps for case in drawn)
    reached = {band.factors[0] for case in drawn for band in case_bands(case) if band.product == "stride"}
    assert reached == {"src_h", "src_c", "src_n"}
    padded = plainer = Copy(w=3, h=4, c=5, n=6, src_h=7, src_n=1 << 31, offset_src=2)
    for edit in resets(padded, ()):
        plainer = edit(plainer)
    assert (len(traits(padded)), traits(plainer), plainer.span) == (2, frozenset(), 2 * 360 * 4)
    assert simplicity(plainer) < simplicity(padded)
