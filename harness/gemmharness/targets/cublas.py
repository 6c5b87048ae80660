"""cuBLAS, through `cublasGemmEx`, `cublas?gemv`, and their strided-batched and `_64` forms."""

from collections.abc import Callable, Iterator
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from dataclasses import replace
from functools import partial
from typing import Any

from gemmharness.backends import cuda
from gemmharness.model import COMPUTES, MAX_INT, Domain, Form, Rule, Types, plain
from gemmharness.operators.gemm import GEMM, MATRICES, Case
from gemmharness.operators.gemv import GEMV, Gemv
from gemmharness.targets.base import Pointers, Target, as_blas_takes, by_columns, scalar
from gemmharness.targets.nvidia import OPERATIONS, USUAL_WORKSPACE, WORKSPACES, Library

_DEFAULT_ALGORITHM = -1
# The letters that start a GEMV's name. Those with three exist only for batches, which may be of one.
_GEMVS = dict(zip(plain("f32", "f64", "c64", "c128", "f16", "bf16"), ("S", "D", "C", "Z", "HSH", "TST"), strict=True))
_GEMVS |= {Types("f16", "f32", "f32"): "HSS", Types("bf16", "f32", "f32"): "TSS"}


def _name(batched: bool, wide: bool) -> str:
    return f"Gemm{'StridedBatched' if batched else ''}Ex{'_64' if wide else ''}"


def _gemv(letters: str, batched: bool, wide: bool) -> str:
    return f"{letters}gemv{'StridedBatched' if batched or letters[1:] else '_v2'}{'_64' if wide else ''}"


def _signatures() -> Iterator[tuple[str, tuple[Any, ...]]]:
    yield "Create_v2", (c_void_p,)
    yield "SetStream_v2", (c_void_p, c_void_p)
    yield "SetWorkspace_v2", (c_void_p, c_void_p, c_size_t)
    for batched in (False, True):
        for wide, size in ((False, c_int), (True, c_int64)):
            matrix = (c_void_p, c_int, size, *([c_int64] if batched else []))  # pointer, dtype, ld, batch stride
            head = (c_void_p, c_int, c_int, size, size, size)
            tail = (*([size] if batched else []), c_int, c_int)
            strided = (c_void_p, size, *([c_int64] if batched else []))  # pointer, ld or increment, batch stride
            gemv = (c_void_p, c_int, size, size, c_void_p, *strided, *strided, c_void_p, *strided, *tail[:-2])
            yield from ((_gemv(x, batched, wide), gemv) for x in _GEMVS.values() if batched or len(x) == 1)
            yield _name(batched, wide), (*head, c_void_p, *matrix, *matrix, c_void_p, *matrix, *tail)


class Cublas(Target[Case | Gemv]):
    names_kernels = True

    def __init__(self, path: str) -> None:
        self._library = Library("cublas", path, dict(_signatures()))  # before CuPy, which might load another version
        self.backend = backend = cuda.open_backend()
        self._handle = c_void_p()
        self._library.set_up("Create_v2", byref(self._handle))
        self._library.set_up("SetStream_v2", self._handle, backend.gpu.stream)
        self._usual_workspace = backend.gpu.allocate(USUAL_WORKSPACE)  # so that a captured call allocates nothing

    def domains(self) -> list[Domain]:
        gemm = Domain(
            operator=GEMM,
            types=tuple(self._library.types()),
            max_int=MAX_INT,
            max_batch=MAX_INT,
            rules=(Rule({"dtype": ("i8",)}, tensors=MATRICES, elements=4),),
            knobs={"wide": (0, 1), "workspace": WORKSPACES},
        )
        return [gemm, replace(gemm, operator=GEMV, types=tuple(_GEMVS), takes={"order": ("col",)}, rules=())]

    def entry_point(self, form: Form) -> str:
        if form.routine == GEMV.name:
            return f"cublas{_gemv(_GEMVS[form.types], form.batched, form.wide)}"
        return f"cublas{_name(form.batched, form.wide)}"

    def versions(self) -> dict[str, str]:
        return self._library.versions()

    def call(self, case: Case | Gemv, pointers: Pointers) -> None:
        self.bind(case, pointers)()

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
        a, b, c = ((pointers[x.name], x.dtype.code, x.ld, *(x.stride for _ in batch)) for x in case.operands)
        return partial(
            call, OPERATIONS[case.transa], OPERATIONS[case.transb], case.m, case.n, case.k, alpha, *a, *b, beta, *c,
            *batch, COMPUTES[case.compute].code, _DEFAULT_ALGORITHM,
        )  # fmt: skip
