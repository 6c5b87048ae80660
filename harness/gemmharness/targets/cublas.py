"""cuBLAS, through `cublasGemmEx`, `cublasGemmStridedBatchedEx` and their `_64` forms."""

from collections.abc import Callable, Iterator
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from functools import partial
from typing import Any

from gemmharness.backends import cuda
from gemmharness.model import COMPUTES, MAX_INT, Domain, Form, Rule
from gemmharness.operators.gemm import GEMM, MATRICES, Case
from gemmharness.targets.base import Pointers, Target, by_columns, scalar
from gemmharness.targets.nvidia import OPERATIONS, USUAL_WORKSPACE, WORKSPACES, Library

_DEFAULT_ALGORITHM = -1


def _name(batched: bool, wide: bool) -> str:
    return f"Gemm{'StridedBatched' * batched}Ex{'_64' * wide}"


def _signatures() -> Iterator[tuple[str, tuple[Any, ...]]]:
    yield "Create_v2", (c_void_p,)
    yield "SetStream_v2", (c_void_p, c_void_p)
    yield "SetWorkspace_v2", (c_void_p, c_void_p, c_size_t)
    for batched in (False, True):
        for wide, size in ((False, c_int), (True, c_int64)):
            matrix = (c_void_p, c_int, size, *[c_int64] * batched)  # pointer, dtype, ld, batch stride
            head = (c_void_p, c_int, c_int, size, size, size)
            tail = (*[size] * batched, c_int, c_int)
            yield _name(batched, wide), (*head, c_void_p, *matrix, *matrix, c_void_p, *matrix, *tail)


class Cublas(Target[Case]):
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
        return [gemm]

    def entry_point(self, form: Form) -> str:
        return f"cublas{_name(form.batched, form.wide)}"

    def versions(self) -> dict[str, str]:
        return self._library.versions()

    def call(self, case: Case, pointers: Pointers) -> None:
        self.bind(case, pointers)()

    def bind(self, case: Case, pointers: Pointers) -> Callable[[], None]:
        case, pointers = by_columns(case, pointers)
        _, _, batched, wide, _ = Form.of(case)
        workspace = pointers.get("workspace", self._usual_workspace), case.algo.get("workspace", USUAL_WORKSPACE)
        self._library.call("SetWorkspace_v2", self._handle, *workspace)
        a, b, c = ((pointers[x.name], x.dtype.code, x.ld, *[x.stride] * batched) for x in case.operands)
        alpha, beta = (scalar(value, case.types.scalar) for value in (case.alpha, case.beta))
        return partial(
            self._library.call, _name(batched, wide), self._handle, OPERATIONS[case.transa], OPERATIONS[case.transb],
            case.m, case.n, case.k, alpha, *a, *b, beta, *c, *[case.batch] * batched, COMPUTES[case.compute].code,
            _DEFAULT_ALGORITHM,
        )  # fmt: skip
