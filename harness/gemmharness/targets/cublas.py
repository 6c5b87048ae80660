"""cuBLAS, through `cublasGemmEx`, `cublas?gemv`, and their batched and `_64` forms."""

from collections.abc import Callable, Iterator
from ctypes import byref, c_float, c_int, c_int64, c_size_t, c_void_p
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmharness.backends import cuda
from gemmharness.model import COMPUTES, MAX_INT, Domain, Form, HarnessError, Rule, TargetFault, Types, change, plain
from gemmharness.operators.batching import BY_POINTERS, GROUPED, MOST_ENTRIES, PIECES, POINTER_ALIGNMENT
from gemmharness.operators.gemm import GEMM, MATRICES, Case
from gemmharness.operators.gemv import GEMV, Gemv
from gemmharness.targets import grouped
from gemmharness.targets.base import Pointers, Target, as_blas_takes, by_columns, scalar
from gemmharness.targets.nvidia import OPERATIONS, USUAL_WORKSPACE, WORKSPACES, Library

_DEFAULT_ALGORITHM = -1
# The letters that start a GEMV's name. Those with three exist only for batches, which may be of one.
_GEMVS = dict(zip(plain("f32", "f64", "c64", "c128", "f16", "bf16"), ("S", "D", "C", "Z", "HSH", "TST"), strict=True))
_GEMVS |= {Types("f16", "f32", "f32"): "HSS", Types("bf16", "f32", "f32"): "TSS"}


_NOT_GROUPED = (  # the types that `cublasGemmGroupedBatchedEx` lacks
    {"dtype": ("c64", "c128", "i8")},
    {"dtype": ("f16", "bf16"), "out_dtype": ("f32",)},
    {"dtype": ("f16", "bf16"), "compute": COMPUTES.keys() - {"f32"}},
    {"dtype": ("f32", "f64"), "compute": ("fast_f16", "fast_bf16", "f32_emulated", "f64_emulated")},
)
_RULES = (
    Rule({"dtype": ("i8",)}, tensors=MATRICES, elements=4),
    Rule({"batching": BY_POINTERS}, tensors=MATRICES, bytes=POINTER_ALIGNMENT, starts_only=True),
    *(Rule(when, {"batching": ("strided", "pointers")}) for when in _NOT_GROUPED),
)
_WIDTHS = {False: c_int, True: c_int64}  # of sizes, by whether it is a `_64` form
_POINTER = 8  # bytes
_NULLS = 32  # after each array, so that an entry too many faults


def _name(batch: str, wide: bool) -> str:
    return f"Gemm{batch}Ex{'_64' if wide else ''}"


def _gemv(letters: str, batched: bool, wide: bool) -> str:
    return f"{letters}gemv{'StridedBatched' if batched or letters[1:] else '_v2'}{'_64' if wide else ''}"


def _signatures() -> Iterator[tuple[str, tuple[Any, ...]]]:
    yield "Create_v2", (c_void_p,)
    yield "SetStream_v2", (c_void_p, c_void_p)
    yield "SetWorkspace_v2", (c_void_p, c_void_p, c_size_t)
    yield "Sscal_v2", (c_void_p, c_int, c_void_p, c_void_p, c_int)
    for wide, size in _WIDTHS.items():
        matrix = (c_void_p, c_int, size)  # pointer, dtype, ld
        vector = (c_void_p, size)  # pointer, ld or increment
        matrices, vectors = (*matrix, c_int64), (*vector, c_int64)  # with a batch stride
        gemm = (c_void_p, c_int, c_int, size, size, size, c_void_p)  # handle, transposes, m, n, k, alpha
        gemv = (c_void_p, c_int, size, size, c_void_p)  # handle, transpose, m, n, alpha
        beta, how = c_void_p, (c_int, c_int)  # the compute type and the algorithm
        yield _name("", wide), (*gemm, *matrix, *matrix, beta, *matrix, *how)
        yield _name("Batched", wide), (*gemm, *matrix, *matrix, beta, *matrix, size, *how)
        yield _name("StridedBatched", wide), (*gemm, *matrices, *matrices, beta, *matrices, size, *how)
        for letters in _GEMVS.values():
            yield _gemv(letters, True, wide), (*gemv, *vectors, *vectors, beta, *vectors, size)
            if len(letters) == 1:
                yield _gemv(letters, False, wide), (*gemv, *vector, *vector, beta, *vector)


def _grouped_signature(size: Any) -> tuple[Any, ...]:
    matrices = (c_void_p, c_int, c_void_p)  # pointers, dtype, lds
    return *[c_void_p] * 7, *matrices, *matrices, c_void_p, *matrices, size, c_void_p, c_int


class Cublas(Target[Case | Gemv]):
    names_kernels = is_on_our_stream = True

    def __init__(self, path: str) -> None:
        self._library = Library("cublas", path, dict(_signatures()))  # before CuPy, which might load another version
        self.backend = backend = cuda.open_backend()
        self._handle = c_void_p()
        self._library.set_up("Create_v2", byref(self._handle))
        self._library.set_up("SetStream_v2", self._handle, backend.gpu.stream)
        self._usual_workspace = backend.gpu.allocate(USUAL_WORKSPACE)  # so that a captured call allocates nothing
        self._gpu = backend.gpu
        self._pointers = self._gpu.allocate(3 * (PIECES * MOST_ENTRIES + _NULLS) * _POINTER)
        self._has_groups = all(
            self._library.declare(_name("GroupedBatched", x), _grouped_signature(y)) for x, y in _WIDTHS.items()
        )

    def domains(self) -> list[Domain]:
        gemm = Domain(
            operator=GEMM,
            types=tuple(self._library.types()),
            max_int=MAX_INT,
            max_batch=MAX_INT,
            takes={"batching": ("strided", *BY_POINTERS) if self._has_groups else ("strided", "pointers")},
            rules=_RULES,
            knobs={"wide": (0, 1), "workspace": WORKSPACES},
        )
        return [gemm, replace(gemm, operator=GEMV, types=tuple(_GEMVS), takes={"order": ("col",)}, rules=())]

    def entry_point(self, form: Form) -> str:
        if form.routine == GEMV.name:
            return f"cublas{_gemv(_GEMVS[form.types], form.batched, form.wide)}"
        if "pointers" in form.selected:
            return f"cublas{_name('GroupedBatched' if 'grouped' in form.selected else 'Batched', form.wide)}"
        return f"cublas{_name('StridedBatched' if form.batched else '', form.wide)}"

    def versions(self) -> dict[str, str]:
        return self._library.versions()

    def call(self, case: Case | Gemv, pointers: Pointers) -> None:
        self.bind(case, pointers)()

    def kernels(self, case: Case | Gemv, pointers: Pointers) -> tuple[str, ...]:
        """Where it has no kernel for arrays of pointers, cuBLAS reads them back, which ends a capture, and makes a
        plain call for each entry."""
        if case.batching in BY_POINTERS:
            try:
                if names := super().kernels(case, pointers):
                    return names
            except (TargetFault, HarnessError):
                self._clear_last_error()
            case = change(case, {"batching": "strided", "batch": 1})
        return super().kernels(case, pointers)

    def _clear_last_error(self) -> None:
        """That of cuBLAS's own CUDA runtime, which a later grouped call would report as its failure. A scaling clears
        it, where a GEMM does not."""
        self._library.call("Sscal_v2", self._handle, 1, byref(c_float(1)), self._usual_workspace, 1)

    def bind(self, case: Case | Gemv, pointers: Pointers) -> Callable[[], None]:
        workspace = pointers.get("workspace", self._usual_workspace), case.algo.get("workspace", USUAL_WORKSPACE)
        self._library.call("SetWorkspace_v2", self._handle, *workspace)
        name = self.entry_point(Form.of(case)).removeprefix("cublas")
        batch = [case.batch] if "Batched" in name else []
        alpha, beta = (scalar(value, case.types.scalar) for value in (case.alpha, case.beta))
        call = partial(self._library.call, name, self._handle)
        if isinstance(case, Gemv):
            a, x, y = (
                (as_blas_takes(each, pointers), each.ld, *(each.stride for _ in batch)) for each in case.operands
            )
            return partial(call, OPERATIONS[case.trans], case.m, case.n, alpha, *a, *x, beta, *y, *batch)
        case, pointers = by_columns(case, pointers)
        if case.batching in BY_POINTERS:
            addresses = grouped.addresses(case, pointers, _NULLS)
            call = partial(self._after_uploading, addresses, call)
            pointers = {x.name: self._pointers + x.slot * addresses[0].nbytes for x in case.operands}
        if case.batching in GROUPED:
            matrices = [(pointers[x.name], x.dtype.code) for x in case.operands]
            given = grouped.arguments(case, matrices, OPERATIONS, wide=name.endswith("_64"))
            return partial(call, *given, COMPUTES[case.compute].code)
        strided = batch if case.batching == "strided" else []
        a, b, c = ((pointers[x.name], x.dtype.code, x.ld, *(x.stride for _ in strided)) for x in case.operands)
        return partial(
            call, OPERATIONS[case.transa], OPERATIONS[case.transb], case.m, case.n, case.k, alpha, *a, *b, beta, *c,
            *batch, COMPUTES[case.compute].code, _DEFAULT_ALGORITHM,
        )  # fmt: skip

    def _after_uploading(self, addresses: NDArray[np.int64], call: Callable[..., None], *arguments: object) -> None:
        """The copy waits on our stream for the last call, which read the same memory."""
        self._gpu.queue_upload(self._pointers, addresses.ctypes.data, addresses.nbytes)
        call(*arguments)
