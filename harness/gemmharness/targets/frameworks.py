"""NumPy, CuPy and PyTorch, each given strided views of guarded memory and asked to write its product into one."""

import ctypes
import importlib
from abc import abstractmethod
from types import SimpleNamespace
from typing import Any

from gemmharness import cuda
from gemmharness.case import MAX_INT, ORDERS, Case
from gemmharness.cpu import memory
from gemmharness.cpu.backend import HostBackend
from gemmharness.domain import Domain, Form
from gemmharness.dtypes import DTYPES, Types, plain
from gemmharness.errors import CannotTest, Refused, Skipped, TargetFault
from gemmharness.operand import Operand
from gemmharness.targets.base import FAULTS, Pointers, Target, settings

_FLOATS = ("f32", "f64", "f16", "c64", "c128")
_INTEGERS = tuple(name for name, dtype in DTYPES.items() if dtype.is_integer)
_NO_MEMORY = ("out of memory", "can't allocate memory", "bad_alloc", "alloc_failed")
_ANY_SIZE: dict[str, Any] = {"orders": ORDERS, "max_int": MAX_INT, "max_batch": MAX_INT, "broadcast": True}


class Framework(Target):
    copies = True

    def __init__(self, module: str) -> None:
        try:
            self._module: Any = importlib.import_module(module)
        except ImportError as error:
            raise CannotTest(f"the {module} target needs {module} installed: {error}".splitlines()[0]) from None

    def domain(self) -> Domain:
        return Domain(types=plain(*_FLOATS, *_INTEGERS), scalars=False, views="any", **_ANY_SIZE)

    def entry_point(self, form: Form) -> str:
        return f"{self._module.__name__}.matmul"

    def versions(self) -> dict[str, str]:
        steering = settings("OPENBLAS_", "MKL_", "ONEDNN_", "OMP_NUM_THREADS", "CUPY_TF32", "NVIDIA_TF32_", "ATEN_")
        return {"version": f"{self._module.__name__} {self._module.__version__}"} | steering

    def gemm(self, case: Case, pointers: Pointers) -> None:
        first = int(case.batch == 1)  # a single product is two-dimensional
        views = [self._view(x, pointers[x.name], (x.batch, *x.shape)[first:], x.strides[first:]) for x in case.matrices]
        try:
            a, b = (view.conj() if x.conjugate else view for x, view in zip(case.operands[:2], views, strict=False))
            self._multiply(case, a, b, views[2], views[-1])
        except Exception as error:  # each framework has its own
            message = f"{type(error).__name__}: {error}".splitlines()[0][:200]
            if isinstance(error, MemoryError) or any(text in message.lower() for text in _NO_MEMORY):
                raise Skipped(message) from None
            if any(text in message for text in FAULTS):
                raise TargetFault(next(text for text in FAULTS if text in message), fatal=False) from None
            raise Refused(message) from None

    @abstractmethod
    def _view(self, operand: Operand, pointer: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any: ...

    def _multiply(self, case: Case, a: Any, b: Any, c: Any, output: Any) -> None:
        self._module.matmul(a, b, out=output)


class Numpy(Framework):
    def __init__(self, _: str) -> None:
        super().__init__("numpy")
        self.backend = HostBackend()

    def _view(self, operand: Operand, pointer: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
        return memory.view(pointer, memory.numpy_type(operand.dtype), shape, strides)


class Cupy(Framework):
    def __init__(self, _: str) -> None:
        self.backend = cuda.open_backend()
        super().__init__("cupy")

    def gemm(self, case: Case, pointers: Pointers) -> None:
        super().gemm(case, pointers)
        self._module.get_default_memory_pool().free_all_blocks()

    def _view(self, operand: Operand, pointer: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
        cupy, size = self._module, operand.dtype.size
        held = cupy.cuda.UnownedMemory(pointer - operand.origin, operand.span, None, 0)
        first = cupy.cuda.MemoryPointer(held, operand.origin)
        return cupy.ndarray(shape, operand.dtype.numpy, first, tuple(stride * size for stride in strides))


class Torch(Framework):
    def __init__(self, device: str) -> None:
        super().__init__("torch")
        self._device = device
        self.backend = cuda.open_backend() if device == "cuda" else HostBackend()
        if device == "cuda" and not self._module.cuda.is_available():
            raise CannotTest(f"torch {self._module.__version__} cannot use the GPU; try torch:cpu")

    def domain(self) -> Domain:
        types = plain(*_FLOATS, "bf16")
        if self._device == "cuda":
            types += (Types("f32", "f32", "tf32"), Types("c64", "c64", "tf32"))
        else:
            types += plain("i8", "u8", "i16", "i32", "i64")
        return Domain(types=types, separate_d=True, views="forward", **_ANY_SIZE)

    def entry_point(self, form: Form) -> str:
        return "torch.baddbmm" if form.batched else "torch.addmm"

    def _view(self, operand: Operand, pointer: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
        torch = self._module
        dtype = getattr(torch, operand.dtype.numpy)
        if not operand.elements:
            return torch.empty_strided(shape, strides, dtype=dtype, device=self._device)
        if self._device == "cuda":
            interface = {"shape": (operand.span,), "typestr": "|u1", "data": (pointer, False), "version": 2}
            flat = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")
        else:
            flat = torch.frombuffer((ctypes.c_char * operand.span).from_address(pointer), dtype=torch.uint8)
        return flat.view(dtype).as_strided(shape, strides)

    def _multiply(self, case: Case, a: Any, b: Any, c: Any, output: Any) -> None:
        torch, batched = self._module, case.batch > 1
        if self._device == "cuda":
            torch.backends.cuda.matmul.allow_tf32 = case.compute == "tf32"
        if (case.alpha, case.beta, case.ldd) == (1, 0, None):
            (torch.bmm if batched else torch.mm)(a, b, out=output)
        else:
            (torch.baddbmm if batched else torch.addmm)(c, a, b, alpha=case.alpha, beta=case.beta, out=output)
        if self._device == "cuda" and torch.cuda.memory_reserved() > 1 << 28:
            torch.cuda.empty_cache()
