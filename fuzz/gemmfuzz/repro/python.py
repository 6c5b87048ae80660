"""The statements of a Python reproducer that depend on its tensors. `templates/python` has the rest."""

from collections.abc import Iterator

from gemmfuzz.repro.data import Data
from gemmfuzz.repro.memory import SMALL, Memory
from gemmfuzz.repro.pair import Pair, plus, scaled, times
from gemmfuzz.repro.plan import Plan
from gemmharness.model import GIB, DType, Matrix, Slot, skew

CHOICE = "({failing} if bug else {control})"
_MANY = 1 << 24  # elements, from which a tensor is filled without a temporary of its size
_MOST_MALLOC = 8 * GIB  # Linux refuses a plain allocation beyond the machine's memory, even one never touched


class Writer:
    def __init__(self, pair: Pair, plan: Plan, data: Data, memory: Memory, module: str, *, returns: bool) -> None:
        """`module` is numpy, cupy or torch. A function that `returns` its output is given none."""
        self._pair, self._plan, self._data, self._memory = pair, plan, data, memory
        self.module, self._first = module, 0 if pair.batched else 1
        self.is_torch, self._output = module == "torch", pair.case.product.output
        self.device = ', device="cuda"' if self.is_torch and memory.on_gpu else ""
        self.is_literal = data.is_literal and not memory.changed
        self.dtypes = list(dict.fromkeys(x.dtype for x in pair.matrices))
        reach = max(x.last * x.dtype.size if self.is_torch else x.span for x in pair.matrices)
        self.overcommits = not memory.on_gpu and not plan.mapped and reach > _MOST_MALLOC and memory.is_sparse
        self.poisons = "poison" in plan.parts
        self._made = [x for x in pair.matrices if not returns or self.poisons or x is not self._output]
        self._tiled = [x for x in data.filled if x.elements > _MANY or any(map(_shares, pair.twins(x)))]
        self.has_starts = bool(plan.mapped) or any(self._start(x) != "0" for x in pair.matrices)
        # Whether the bytes under an array are needed, and not only its elements.
        self.keeps_bytes = bool(self.poisons or self._tiled or memory.scanned)
        self.takes_size = bool(self.keeps_bytes or self.overcommits or self.has_starts or not self.is_torch)

    @property
    def large(self) -> list[str]:
        """The names that hold memory which the failing case needs."""
        sizes = (
            (x, x.span if self._memory.on_gpu or self.poisons else x.elements * x.dtype.size)
            for x in self._pair.matrices
        )
        large = [x for x, size in sizes if size > SMALL]
        return [x.name for x in large] + [f"{x.name}_bytes" for x in large if self.keeps_bytes and x in self._made]

    def dtype(self, dtype: DType) -> str:
        is_foreign = not self.is_torch and dtype.numpy == "bfloat16"
        return f"{'ml_dtypes' if is_foreign else self.module}.{dtype.numpy}"

    @property
    def constants(self) -> list[dict[str, str]]:
        """For one assignment after another: a stride follows sizes, and a batch stride follows those strides."""
        first: dict[str, str] = {}
        later: dict[str, str] = {}
        for name, value in self._pair.constants.items():
            (later if " " in str(value) else first)[name] = first.get(str(value), str(value))
        return [first, later]

    def creating(self) -> Iterator[tuple[str, str]]:
        for x in self._made:
            shape, strides = [self._pair.batch, *self._pair.shape(x)], self._pair.strides(x)
            kept = slice(self._first, 3) if x.slot <= Slot.D else slice(2 - x.outer, 3 - x.outer)
            arguments = [_tuple(shape[kept]), _tuple(strides[kept])]
            if self.takes_size:
                size = scaled(self._pair.size(x), x.dtype.size)
                arguments.append(plus(size, self._skew(x), sum(self._memory.margins(x))))
            arguments += [self.dtype(x.dtype)] if len(self.dtypes) > 1 else []
            arguments += [self._start(x)] if self.has_starts else []
            arguments += [self._memory.from_line(x)] if self._plan.mapped else []
            yield f"({x.name}, {x.name}_bytes)" if self.keeps_bytes else x.name, f"strided({', '.join(arguments)})"

    def filling(self) -> Iterator[tuple[str, str]]:
        data, x = self._data, self._output
        made = f"{self.module}.{'tensor' if self.is_torch else 'array'}"
        for each in (each for each in data.filled if each not in self._tiled):
            values = f"{made}({data.literal(each)})" if self.is_literal else f"values({each.name}, {data.shift(each)})"
            yield f"{each.name}[...]", values
        if x in self._made and x not in data.filled and not self.poisons and x.elements <= _MANY:
            yield f"{x.name}[...]", "107" if x.dtype.is_integer else f"{self.module}.nan"

    def filling_in_place(self) -> Iterator[str]:
        data = self._data
        yield from (f"tile({x.name}_bytes.view({self.dtype(x.dtype)}), {data.shift(x)})" for x in self._tiled)
        if x := data.thinned:
            terms = self._pair.shape(self._pair.matrices[0])[1]
            kept = f"({self.arange(terms)} % {data.window} == {0 if data.salt else f'({terms} - 1) % {data.window}'})"
            yield f"{_own(x)} *= {kept}{'' if x.slot == Slot.A else '[:, None]'}  # keeps the sums exact"

    def conjugated(self, x: Matrix, array: str = "") -> str:
        array = array or x.name
        return self._pair.of(x, lambda twin: f"{array}.conj()" if twin.conjugate else array)

    def arange(self, count: str) -> str:
        return f"{self.module}.arange({count}{self.device})"

    def expecting(self) -> Iterator[str]:
        """Before the call, and with no matrix multiply."""
        pair, (a, b, c, *_) = self._pair, self._pair.matrices
        for x in self._memory.changed:
            yield f"old_{x.name} = {x.name}.{'clone' if self.is_torch else 'copy'}()"
        if "result" not in self._plan.parts or self.is_literal:
            return
        entries, rows, columns = self._sample
        left = self._widened(a, f"{a.name}[{entries}{rows}, :, None]")
        right = self._widened(b, f"{b.name}[{entries}None, :, {columns}]")
        alpha, beta = pair.scalars.values()
        terms = [
            f"{'' if alpha == '1' else f'{alpha} * '}({left} * {right}).sum(-2)",
            times(beta, self._widened(c, self._checked(c))),
        ]
        if beta.isidentifier():
            terms[1] = f"({terms[1]} if {beta} else 0)"
        if bias := pair.case.product.find(Slot.BIAS):
            terms.append(self._widened(bias, f"bias[{f'{rows}, None' if bias.outer else columns}]"))
        yield f"want = {plus(*terms)}"

    def checks(self) -> Iterator[tuple[str, str]]:
        """What is true if the call was wrong, and what to say then."""
        x, memory = self._output, self._memory
        if "result" in self._plan.parts and self.is_literal:
            want = self._data.expected
            yield f"{x.name}.tolist() != (want := {want})", f"{x.name} is {{{x.name}.tolist()}}, not {{want}}"
        elif "result" in self._plan.parts:
            got = x.name if self._checked(x) == x.name else "got"
            taken = x.name if got == x.name else f"(got := {self._checked(x)})"
            yield f"(bad := {taken} != want).any()", f"{x.name} has {{{got}[bad][0]}} for {{want[bad][0]}}"
        for each in memory.changed:
            yield f"({each.name} != old_{each.name}).any()", f"{each.name} was changed"
        if near := memory.scanned:
            lead = plus(memory.margins(near)[0], self._skew(near))
            low, high = (plus(lead, end) for end in memory.scan(near))
            wiped = f"wiped({_own(near)}, {near.name}_bytes[{low} : {high}])"
            yield f"({wiped} != {memory.poison}).any()", f"a stray write near {near.name}"

    def _skew(self, x: Matrix) -> str:
        """A mapped buffer starts with it."""
        return "0" if self._plan.mapped else self._pair.of(x, skew)

    def _start(self, x: Matrix) -> str:
        """The bytes from its buffer's start to its first element."""
        return plus(self._memory.margins(x)[0], self._skew(x), scaled(self._pair.origin(x), x.dtype.size))

    @property
    def _sample(self) -> tuple[str, str, str]:
        """The slices of the output that are checked. They hold its last element."""
        lengths = dict(zip("eij", ("batch", *self._pair.shape(self._output)), strict=True))
        steps = self._data.steps
        entries, rows, columns = (
            f"({lengths[x]} - 1) % {steps[x]} :: {steps[x]}" if steps[x] > 1 else ":" for x in "eij"
        )
        return "" if self._first else f"{entries}, ", rows, columns

    def _checked(self, x: Matrix) -> str:
        entries, rows, columns = self._sample
        return f"{x.name}[{entries}{rows}, {columns}]" if max(self._data.steps.values()) > 1 else x.name

    def _widened(self, x: Matrix, array: str) -> str:
        array = self.conjugated(x, array)
        if x.dtype.size >= 4 and x.dtype.kind != "uint" and x.dtype == self._output.dtype:
            return array
        return f"{array}.float()" if self.is_torch else f'{array}.astype("f4")'


def _own(x: Matrix) -> str:
    """Without the batch entries that only repeat the first."""
    return f"{x.name}[:1]" if x.is_broadcast else x.name


def _shares(x: Matrix) -> bool:
    return x.overlaps or x.is_broadcast


def _tuple(items: list[str]) -> str:
    return f"({', '.join(items)}{',' if len(items) == 1 else ''})"
