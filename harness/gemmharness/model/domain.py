"""What a worker says about its target and device, as data."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Literal, NamedTuple, Self

from gemmharness.guard.rings import MAX_SPAN
from gemmharness.model.algo import Algo
from gemmharness.model.call import MAX_INT, SIZES, TRANSPOSES, Case
from gemmharness.model.dtypes import Types
from gemmharness.model.tensor import MATRICES, Tensor
from gemmharness.model.units import GIB
from gemmharness.operators.blas import VECTOR

INT32_MAX = (1 << 31) - 1

SCALARS = {"alpha": 1, "beta": 0}  # as they are for a target that does not take them

Device = Literal["cpu", "cuda"]
Makes = Literal["nothing", "output", "copies"]  # what a target allocates, outside the guards


class Rule(NamedTuple):
    """What a target demands of cases with one input type."""

    elements: int = 1  # offsets, lds and batch strides are multiples of this many elements
    bytes: int = 1  # and of this many bytes
    whole_rows: bool = False  # so are the stored rows
    tn_only: bool = False  # column-major, with A transposed and B not
    binary_scalars: bool = False  # alpha and beta are 0 or 1
    no_epilogue: tuple[str, ...] = ()  # output types
    exempt: tuple[str, ...] = ()  # operands

    def multiple(self, operand: Tensor) -> int:
        if operand.name in self.exempt:
            return 1
        if operand.name not in MATRICES:
            return VECTOR // operand.dtype.size
        return max(self.elements, self.bytes // operand.dtype.size)


class Declared(NamedTuple):
    """What a user says of a kernel. It has one order, and a case in the other is not the same call to it."""

    sizes: dict[str, range]  # of m, n, k and batch
    packed: tuple[str, ...] = ()  # the matrices that have no padding and no offset
    configs: tuple[Algo, ...] = ()  # the values of `algo`, simplest first
    constants: tuple[int, ...] = ()  # the numbers in its source, which it may compare sizes with

    def objections(self, case: Case) -> Iterator[str]:
        for name, sizes in self.sizes.items():
            if getattr(case, name) not in sizes:
                multiple = f" and a multiple of {sizes.step}" * (sizes.step > 1)
                yield f"{name} must be from {sizes[0]:,} to {sizes[-1]:,}{multiple}"
        for x in case.operands:
            if x.name in self.packed and (x.offset or x.step != 1 or any(axis.padding for axis in x.axes)):
                yield f"it takes {x.name} only packed, and with no offset"
            if x.name == "bias" and x.batch > 1 and x.stride:
                yield "it takes one bias for the whole batch, so stride_bias must be 0"
        if (config := case.algo.without("workspace")) and config not in self.configs:
            yield f"it has no configuration {config}"


class Interface(NamedTuple):
    """How a user's function is called."""

    device: Device
    arrays: str
    parameters: tuple[str, ...]
    batched: bool = False  # its arrays have three dimensions
    max_int: int = MAX_INT
    tuners: tuple[str, ...] = ()  # the Triton kernels whose autotuners take its configurations


@dataclass(frozen=True, kw_only=True)
class Domain:
    """The cases that a target takes. Generators stay inside it."""

    types: tuple[Types, ...]
    transa: tuple[str, ...] = TRANSPOSES
    transb: tuple[str, ...] = TRANSPOSES
    orders: tuple[str, ...] = ("col",)  # those worth searching; a row-major case has a column-major equivalent
    max_int: int = INT32_MAX  # the largest dimension, ld or batch stride that its interface carries
    max_batch: int = 1
    max_span: int = 512 * GIB  # of a drawn operand: room for a hundred wraps, and within what the guards can map
    broadcast: bool = False  # an input's batch stride may be 0
    interleaves: bool = True  # a batch stride may be less than `ld × columns`
    scalars: tuple[str, ...] = tuple(SCALARS)
    epilogues: tuple[str, ...] = ("none",)
    separate_d: bool = False
    views: Literal["none", "forward", "any"] = "none"  # any strides at all; "forward" if none may be negative
    rules: dict[str, Rule] = field(default_factory=dict)  # by dtype
    knobs: dict[str, Sequence[int]] = field(default_factory=dict)  # the settings of `algo`, with values to try
    algorithms: bool = False  # it lists its algorithms for a case
    declared: Declared | None = None

    @property
    def packed(self) -> tuple[str, ...]:
        return self.declared.packed if self.declared else ()

    @property
    def configs(self) -> tuple[Algo, ...]:
        return self.declared.configs if self.declared else ()

    def step(self, size: str) -> int:
        """From one legal value of m, n, k or batch to the next."""
        return self.declared.sizes[size].step if self.declared and size in self.declared.sizes else 1

    def rule(self, dtype: str) -> Rule:
        return self.rules.get(dtype, _NO_RULE)

    def objection(self, case: Case) -> str | None:
        """Why the target cannot be called with this case at all."""
        return next(self._objections(case), None)

    def generates(self, case: Case) -> bool:
        """Whether a campaign narrowed to this domain may run the case."""
        in_order = case.order in self.orders or self.orders == ("col",)
        return in_order and case.transa in self.transa and case.transb in self.transb and not self.objection(case)

    def _objections(self, case: Case) -> Iterator[str]:
        if case.types not in self.types:
            alike = [each for each in self.types if each.dtype == case.dtype]
            taken = map(str, alike) if alike else dict.fromkeys(each.dtype for each in self.types)
            yield f"it takes {', '.join(taken)}, not {case.types}"
        if case.batch > self.max_batch:
            yield "it takes no batches" if self.max_batch == 1 else f"batch is past its limit of {self.max_batch:,}"
        if self.max_int < MAX_INT:
            for name, value in (*((each, getattr(case, each)) for each in SIZES), *(each[1:3] for each in case.axes)):
                if value > self.max_int:
                    yield f"{name} = {value:,} is past its limit of {self.max_int:,}"
        yield from (
            f"it takes no {name}"
            for name in SCALARS
            if name not in self.scalars and getattr(case, name) != SCALARS[name]
        )
        if case.epilogue not in self.epilogues:
            yield f"it takes no {case.epilogue} epilogue"
        if case.ldd is not None and not self.separate_d:
            yield "it takes no D apart from C"
        if self.declared:
            yield from self._against_layout(case)
            yield from self.declared.objections(case)
        if not self.declared and (strange := [name for name in case.algo if name not in self.knobs]):
            yield f"it has no setting {strange[0]!r} in algo" + f", only {', '.join(self.knobs)}" * bool(self.knobs)
        if self.algorithms and "id" not in case.algo and case.algo.without("workspace"):
            yield "settings in algo need the id of an algorithm"
        yield from self._against_strides(case)
        yield from self._against_rule(case)

    def _against_layout(self, case: Case) -> Iterator[str]:
        for field_, taken in (("order", self.orders), ("transa", self.transa), ("transb", self.transb)):
            if getattr(case, field_) not in taken:
                yield f"it takes only {field_} = {' or '.join(taken)}"

    def _against_strides(self, case: Case) -> Iterator[str]:
        for operand in case.matrices if self.declared else case.operands:
            name = operand.name.upper()
            if self.views == "none" and getattr(case, f"step_{operand.name}", None) is not None:
                yield f"it takes no strided views, and {name} has a step"
            if self.views != "any" and min(operand.strides) < 0:
                yield f"it takes no negative strides, and {name} has one"
            if not self.interleaves and any(axis.is_batch and axis.padding < 0 for axis in operand.axes):
                yield f"it takes no batch stride below ld × columns, or of 0, and {name} has one"
            if operand.batch > 1 and not operand.stride and operand.elements and not self.broadcast:
                yield f"it takes no batch stride of 0, and {name} has one"

    def _against_rule(self, case: Case) -> Iterator[str]:
        rule = self.rule(case.dtype)
        if rule.tn_only and (case.order, case.transa, case.transb) != ("col", "T", "N"):
            yield f"it takes {case.dtype} only column-major, with A transposed and B not"
        if rule.binary_scalars and not {case.alpha, case.beta} <= {0, 1}:
            yield f"it takes {case.dtype} only with alpha and beta of 0 or 1"
        if case.epilogue != "none" and case.out_dtype in rule.no_epilogue:
            yield f"it takes no epilogue with {case.types}"
        for operand in case.operands if rule != _NO_RULE or case.epilogue != "none" else ():
            numbers = {axis.field: axis.stride for axis in operand.axes} | {f"offset_{operand.name}": operand.offset}
            if rule.whole_rows and operand.name in MATRICES:
                numbers[operand.dims[1 - operand.outer]] = operand.rows
            multiple = rule.multiple(operand)
            yield from (
                f"{name} must be a multiple of {multiple}" for name, value in numbers.items() if value % multiple
            )


_NO_RULE = Rule()


class Form(NamedTuple):
    """What picks the function that a target calls."""

    dtype: str
    batched: bool
    wide: bool  # with 64-bit integers, because a size or an ld needs them or `algo` asks for them
    long_stride: bool = False  # a batch stride needs them, which matters only where it has the type of an ld

    @classmethod
    def of(cls, case: Case) -> Self:
        largest = max(case.m, case.n, case.k, case.batch, case.lda, case.ldb, case.ldc)
        long_stride = case.batch > 1 and any(axis.stride > INT32_MAX for axis in case.axes)
        return cls(case.dtype, case.batch > 1, largest > INT32_MAX or bool(case.algo.get("wide")), long_stride)


def entry_points(types: Iterable[Types], name: Callable[[Form], str]) -> dict[Form, str]:
    forms = (Form(each.dtype, *flags) for each in types for flags in product((False, True), repeat=3))
    return {form: name(form) for form in forms}


@dataclass(frozen=True)
class Description:
    device: Device
    domain: Domain
    page: int  # the unit in which the device maps memory
    free_memory: int
    names_kernels: bool  # whether `probe` can answer
    term_seconds: float  # what each step along k adds to a call, however small m and n are
    makes: Makes
    entry_points: dict[Form, str]  # the function called
    versions: dict[str, str]  # of the device, the driver and the library, and settings that change the numerics
    interface: Interface | None = None
    max_span: int = MAX_SPAN  # of an operand under `fold` or `fence`; 0 where there is only `dense`
