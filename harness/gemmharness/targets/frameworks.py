"""NumPy, CuPy and PyTorch, each given strided views of guarded memory and asked to write its product into one."""

from typing import Any

from gemmharness.model import DTYPES, MAX_INT, Domain, Form, Types, plain
from gemmharness.operators.blas import NO_SCALARS, ORDERS
from gemmharness.operators.gemm import GEMM, Case
from gemmharness.targets import arrays
from gemmharness.targets.base import Pointers, Target, open_backend
from gemmharness.targets.exceptions import meaning
from gemmharness.targets.settings import STEERING, settings

_FLOATS = ("f32", "f64", "f16", "c64", "c128")
_INTEGERS = tuple(name for name, dtype in DTYPES.items() if dtype.is_integer)
_ANY_SIZE: dict[str, Any] = {"max_int": MAX_INT, "max_batch": MAX_INT, "broadcast": True}


class Framework(Target[Case]):
    compiles = True
    makes = "copies"

    def __init__(self, name: str, device: str) -> None:
        self.backend, self._device = open_backend(device), device
        self._arrays = arrays.BY_NAME[name](device)
        self._module = self._arrays.module

    def domains(self) -> list[Domain]:
        return [
            Domain(
                operator=GEMM,
                types=plain(*_FLOATS, *_INTEGERS),
                takes={"order": ORDERS, **NO_SCALARS},
                views="any",
                **_ANY_SIZE,
            )
        ]

    def entry_point(self, form: Form) -> str:
        return f"{self._module.__name__}.matmul"

    def versions(self) -> dict[str, str]:
        return {"version": f"{self._module.__name__} {self._module.__version__}"} | settings(*STEERING)

    def call(self, case: Case, pointers: Pointers) -> None:
        views = [self._arrays.matrix(x, pointers[x.name], batched=case.batch > 1) for x in case.operands]
        try:
            a, b = (view.conj() if x.conjugate else view for x, view in zip(case.tensors[:2], views, strict=False))
            self._multiply(case, a, b, views[2], views[-1])
        except Exception as error:  # each framework has its own
            message = f"{type(error).__name__}: {error}".splitlines()[0][:200]
            raise meaning(error, message, launches=self._device == "cuda") from None
        self._arrays.release()

    def _multiply(self, case: Case, a: Any, b: Any, c: Any, output: Any) -> None:
        self._module.matmul(a, b, out=output)


class Numpy(Framework):
    def __init__(self, _: str) -> None:
        super().__init__("numpy", "cpu")


class Cupy(Framework):
    def __init__(self, _: str) -> None:
        super().__init__("cupy", "cuda")


class Torch(Framework):
    def __init__(self, device: str) -> None:
        super().__init__("torch", device)

    def domains(self) -> list[Domain]:
        types = plain(*_FLOATS, "bf16")
        if self._device == "cuda":
            types += (Types("f32", "f32", "tf32"), Types("c64", "c64", "tf32"))
        else:
            types += plain("i8", "u8", "i16", "i32", "i64")
        return [
            Domain(
                operator=GEMM,
                types=types,
                takes={"order": ORDERS, "separate_d": (False, True)},
                views="forward",
                **_ANY_SIZE,
            )
        ]

    def entry_point(self, form: Form) -> str:
        plain, adding = ("bmm", "baddbmm") if form.batched else ("mm", "addmm")
        return f"torch.{adding if form.adds else plain}"

    def _multiply(self, case: Case, a: Any, b: Any, c: Any, output: Any) -> None:
        torch, batched = self._module, case.batch > 1
        if self._device == "cuda":
            torch.backends.cuda.matmul.allow_tf32 = case.compute == "tf32"
        if (case.alpha, case.beta, case.ldd) == (1, 0, None):
            (torch.bmm if batched else torch.mm)(a, b, out=output)
        else:
            (torch.baddbmm if batched else torch.addmm)(c, a, b, alpha=case.alpha, beta=case.beta, out=output)
