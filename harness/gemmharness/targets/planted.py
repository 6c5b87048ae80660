"""The GEMM of `planted.h` as a target, on the host or the GPU, around any function for one output."""

import itertools
import struct
from abc import abstractmethod
from pathlib import Path

from gemmharness.backends import cuda
from gemmharness.backends.cpu.backend import HostBackend
from gemmharness.model import MAX_INT, MIB, Algo, Domain, Form, Refused, Types, plain
from gemmharness.operators.gemm import EPILOGUES, GEMM, Case
from gemmharness.operators.scaling import BY_BLOCKS, MODES
from gemmharness.targets.base import Pointers, Target, by_columns, digest, load_library

_HEAD, _MATRIX = struct.Struct("14q"), struct.Struct("7q")
_LEAST_K = (0, 32, 96, 128, 256)  # from which each algorithm is recommended
_SPLIT_K, _MOST_SPLITS, _SLOT, _MOST_WORKSPACE = 4, 16, 16, 4 * MIB

DOMAIN = Domain(
    operator=GEMM,
    types=(
        *plain("f32", "f64", "f16", "bf16", "c64", "c128", "i32"),
        *(Types("f32", "f32", "tf32"), Types("f16", "f16", "f16"), Types("f16", "f32", "f32")),
        *(Types("i8", "i32", "i32"), Types("e4m3", "f32", "f32"), Types("e4m3", "bf16", "f32")),
        Types("e5m2", "e4m3", "f32", "e4m3"),
    ),
    max_int=MAX_INT,
    max_batch=MAX_INT,
    broadcast=True,
    takes={"epilogue": EPILOGUES, "separate_d": (False, True), "scaling": ("tensor", *MODES)},
    views="any",
    knobs={"id": range(len(_LEAST_K)), "splitk": range(2, _MOST_SPLITS + 1), "workspace": (0,)},
    algorithms=True,
)


class Planted(Target[Case]):
    lists_algorithms = True

    def __init__(self, path: str) -> None:
        self._path, self._calls = path, itertools.count()

    def domains(self) -> list[Domain]:
        return [DOMAIN]

    def entry_point(self, form: Form) -> str:
        return "planted_gemm"

    def versions(self) -> dict[str, str]:
        return {"version": Path(self._path).stem} | digest(self._path)

    def algorithms(self, case: Case, pointers: Pointers, exactly: bool) -> list[Algo]:
        ids = [case.algo["id"]] if "id" in case.algo else [id_ for id_, k in enumerate(_LEAST_K) if case.k >= k]
        return [algo for id_ in ids if (algo := _configured(case, id_))]

    def call(self, case: Case, pointers: Pointers) -> None:
        algo = _configured(case, case.algo.get("id", 0))
        if not algo or algo.get("workspace", 0) > case.algo.get("workspace", 0):
            raise Refused("no such algorithm, or too small a workspace for it")
        case, pointers = by_columns(case, pointers)
        operands = {"d": case.output} | {x.name: x for x in case.tensors}
        matrices = (
            _MATRIX.pack(pointers[x.name], x.dtype.code, 1 - x.outer, x.conjugate, x.ld, x.step, x.stride)
            if (x := operands.get(name))
            else bytes(_MATRIX.size)
            for name in GEMM.layouts
        )
        head = _HEAD.pack(
            case.m, case.n, case.k, case.batch, *case.product.formula, case.ldd is not None,
            algo["id"], algo.get("splitk", 1), next(self._calls), case.scaling in BY_BLOCKS,
        )  # fmt: skip
        self._launch(head + b"".join(matrices), case.output.elements)

    @abstractmethod
    def _launch(self, arguments: bytes, outputs: int) -> None: ...


class OnHost(Planted):
    product_seconds = 1e-8

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.backend = HostBackend()
        self._function = load_library(path).planted_gemm

    def _launch(self, arguments: bytes, outputs: int) -> None:
        self._function(arguments)


class OnGpu(Planted):
    names_kernels = is_on_our_stream = True
    term_seconds = 1e-6

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.backend = backend = cuda.open_backend()
        self._gpu = backend.gpu
        self._kernel = self._gpu.compile(Path(path).read_text(encoding="utf-8"))("planted_gemm")

    def _launch(self, arguments: bytes, outputs: int) -> None:
        self._gpu.launch(self._kernel, outputs, 1, arguments)


def _configured(case: Case, id_: int) -> Algo | None:
    if id_ != _SPLIT_K:
        return Algo({"id": id_}) if id_ < _SPLIT_K else None
    splits = case.algo.get("splitk", 4)
    workspace = case.output.elements * splits * _SLOT
    if 1 <= splits <= _MOST_SPLITS and 0 < workspace <= _MOST_WORKSPACE:
        return Algo({"id": id_, "splitk": splits, "workspace": workspace})
    return None
