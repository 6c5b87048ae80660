"""A host BLAS, through whichever CBLAS or Fortran symbols it exports, with 32-bit or 64-bit integers."""

import ctypes
import itertools
import mmap
import os
import signal
from ctypes import byref, c_char_p, c_int64, c_size_t, c_void_p
from typing import Any, NamedTuple, cast

from gemmharness.backends.cpu import memory
from gemmharness.backends.cpu.backend import HostBackend
from gemmharness.model import (
    DTYPES,
    INT32_MAX,
    MAX_INT,
    BadInput,
    CannotTest,
    Domain,
    Form,
    Operator,
    Refused,
    Rule,
    plain,
)
from gemmharness.operators.batching import BY_POINTERS, MOST_ENTRIES, SEVERAL
from gemmharness.operators.blas import ORDERS, BlasCall
from gemmharness.operators.gemm import GEMM, Case
from gemmharness.operators.gemv import GEMV
from gemmharness.targets import grouped, openblas_library
from gemmharness.targets.base import Pointers, Target, as_blas_takes, by_columns, digest, load_library, scalar
from gemmharness.targets.settings import BLIS, MKL, OPENBLAS, settings

CBLAS_ORDER = {"row": 101, "col": 102}
CBLAS_TRANSPOSE = {"N": 111, "T": 112, "C": 113}

_LETTERS = {"f32": "s", "f64": "d", "c64": "c", "c128": "z"}
_BY_VALUE: dict[str, Any] = {"f32": ctypes.c_float, "f64": ctypes.c_double}
_PREFIXES = ("", "scipy_")
_SUFFIXES = {False: ("",), True: ("64_", "_64", "64")}  # by whether they mark 64-bit integers
_VERSION_FUNCTIONS = ("openblas_get_config", "bli_info_get_version_str")
_EXPERIMENT_SECONDS = 10
_STRIDED, _BY_POINTERS = "_batch_strided", "_batch"


class _Key(NamedTuple):
    routine: str
    dtype: str
    batch: str  # how its name ends
    wide: bool


class Blas(Target[BlasCall]):
    def __init__(self, path: str) -> None:
        self.backend = HostBackend()
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # or its idle threads spin, on the search's cores
        self._path, self._library = path, load_library(path)
        self._symbols: dict[_Key, str] = {}
        for routine, (dtype, letter) in itertools.product((GEMM.name, GEMV.name), _LETTERS.items()):
            for wide in (False, True):
                if single := self._find(wide, f"cblas_{letter}{routine}", f"{letter}{routine}_"):
                    batches = (_STRIDED, _BY_POINTERS) if routine == GEMM.name else (_STRIDED,)
                    found = {"": single} | {x: self._find(wide, f"cblas_{letter}{routine}{x}") for x in batches}
                    self._symbols |= {_Key(routine, dtype, batch, wide): name for batch, name in found.items() if name}
        if not self._symbols:
            raise BadInput(f"{path!r} exports no GEMM or GEMV, such as cblas_sgemm, sgemm_ or dgemv_64_")
        # An array of integers must have the library's own width. To one that reads 32 bits, a second group is empty.
        # It is asked now, since a library that has started threads may hang in a fork.
        usual = [key.dtype for key in self._symbols if key.batch == _BY_POINTERS and not key.wide]
        self._has_wide_arrays = bool(usual) and self._computes(
            Case(m=1, n=1, k=1, batch=2, batching="grouped", dtype=usual[0])
        )

    def domains(self) -> list[Domain]:
        return [self._domain(each) for each in (GEMM, GEMV) if any(key.routine == each.name for key in self._symbols)]

    def _domain(self, operator: Operator) -> Domain:
        own = {key: name for key, name in self._symbols.items() if key.routine == operator.name}
        dtypes = list(dict.fromkeys(key.dtype for key in own))
        narrow, wide = (all(_Key(operator.name, x, "", wide) in own for x in dtypes) for wide in (False, True))
        largest = MAX_INT if wide or self._reads_64_bits(operator, dtypes[0]) else INT32_MAX
        # Fortran's GEMM can be given any row-major call turned round, but its GEMV cannot.
        by_fortran = {} if operator is GEMM else {"order": ("col",)}
        takes: dict[str, Any] = {"order": ORDERS} if all("cblas" in name for name in own.values()) else by_fortran
        strided, by_pointers = (any(key.batch == each for key in own) for each in (_STRIDED, _BY_POINTERS))
        return Domain(
            operator=operator,
            types=plain(*dtypes),
            takes=takes | ({"batching": ("strided", *BY_POINTERS)} if by_pointers else {}),
            rules=(Rule({"batch": SEVERAL}, {"batching": BY_POINTERS}),) if by_pointers and not strided else (),
            max_int=largest,
            max_batch=largest if strided else MOST_ENTRIES if by_pointers else 1,
            interleaves=False,
            knobs={"wide": (0, 1)} if narrow and wide else {},
        )

    def entry_point(self, form: Form) -> str:
        return self._symbols.get(self._key(form), "")

    def versions(self) -> dict[str, str]:
        versions = {"library": self._path} | ({"integers": "64-bit"} if self._has_wide_arrays else {})
        if name := self._find(False, *_VERSION_FUNCTIONS) or self._find(True, *_VERSION_FUNCTIONS):
            function = getattr(self._library, name)
            function.restype = c_char_p
            versions["version"] = " ".join(function().decode(errors="replace").split())
        if hasattr(self._library, "MKL_Get_Version_String"):
            self._library.MKL_Get_Version_String(text := ctypes.create_string_buffer(256), len(text) - 1)
            versions["version"] = " ".join(text.value.decode(errors="replace").split())
        if hasattr(self._library, "bli_arch_string"):  # BLIS runs plain C on a processor that it does not know
            self._library.bli_init()
            self._library.bli_arch_string.restype = c_char_p
            kernels = self._library.bli_arch_string(self._library.bli_arch_query_id()).decode()
            hint = " (BLIS_ARCH_TYPE selects tuned ones)" if kernels == "generic" else ""
            versions["version"] = f"BLIS {versions.get('version', '')} with its {kernels} kernels{hint}"
        return versions | digest(self._path) | settings(*OPENBLAS, *BLIS, *MKL)

    def call(self, case: BlasCall, pointers: Pointers) -> None:
        key = self._key(Form.of(case))
        if not (name := self._symbols.get(key)):
            raise Refused(f"the library has no {key.routine}{key.batch} for {case.dtype} with integers of that width")
        if isinstance(case, Case) and key.batch == _BY_POINTERS:
            arrays = [[row.ctypes] for row in grouped.addresses(case, pointers)]
            given = grouped.arguments(case, arrays, CBLAS_TRANSPOSE, wide=key.wide or self._has_wide_arrays)
            getattr(self._library, name)(CBLAS_ORDER[case.order], *given)
            return
        if "cblas" not in name and isinstance(case, Case):
            case, pointers = by_columns(case, pointers)
        # On a little-endian machine a 64-bit integer reads the same to a library that expects 32 bits.
        batch = [c_int64(case.batch)] if case.batch > 1 else []
        a, b, c = (
            (c_void_p(as_blas_takes(x, pointers)), c_int64(x.ld), *(c_int64(x.stride) for _ in batch))
            for x in case.operands
        )
        by_value = _BY_VALUE.get(case.dtype)
        alpha, beta = (by_value(x) if by_value else scalar(x, DTYPES[case.dtype]) for x in (case.alpha, case.beta))
        numbers = (*(c_int64(case.sizes[size]) for size in case.operator.sizes), alpha, *a, *b, beta, *c, *batch)
        function, flags = getattr(self._library, name), [getattr(case, flag) for flag in case.operator.flags]
        if "cblas" in name:
            function(CBLAS_ORDER[case.order], *map(CBLAS_TRANSPOSE.get, flags), *numbers)
        else:
            references = (each if isinstance(each, c_void_p | bytes) else byref(each) for each in numbers)
            function(*map(str.encode, flags), *references, *(c_size_t(1) for _ in flags))

    def _key(self, form: Form) -> _Key:
        """Of the other width, unless the library has the one asked for, or has both and the call needs 64 bits."""
        batch = _BY_POINTERS if "pointers" in form.selected else _STRIDED if form.batched else ""
        key = _Key(form.routine, form.types.dtype, batch, form.wide or (form.long_stride and batch == _STRIDED))
        stands = key in self._symbols or (key.wide and key._replace(batch="") in self._symbols)
        return key if stands else key._replace(wide=not key.wide)

    def _find(self, wide: bool, *stems: str) -> str | None:
        names = (prefix + stem + suffix for stem in stems for prefix in _PREFIXES for suffix in _SUFFIXES[wide])
        return next((name for name in names if hasattr(self._library, name)), None)

    def _reads_64_bits(self, operator: Operator, dtype: str) -> bool:
        """A build with 64-bit integers may use the usual names, so ask it for a product that shows how it reads lda."""
        sizes = dict.fromkeys(operator.sizes, 1) | {operator.sizes[-1]: 2}  # A has one row and two columns
        return self._computes(cast(BlasCall, operator.call(**sizes | {"lda": (1 << 32) + 1, "dtype": dtype})))

    def _computes(self, case: BlasCall) -> bool:
        """Whether the usual names, given 64-bit integers, get the first output right.

        The call is made in a process of its own, in case the library fails over it.
        """
        if child := os.fork():
            return os.waitpid(child, 0)[1] == 0
        try:
            for number in (signal.SIGSEGV, signal.SIGBUS):
                signal.signal(number, signal.SIG_DFL)
            signal.alarm(_EXPERIMENT_SECONDS)
            os.closerange(1, 3)  # it may complain
            self._symbols = {key: name for key, name in self._symbols.items() if not key.wide}
            self._has_wide_arrays, page = True, mmap.PAGESIZE
            region = mmap.mmap(-1, case.span + 4 * page, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | memory.MAP_NORESERVE)
            start = ctypes.addressof(ctypes.c_char.from_buffer(region))
            pointers = {x.name: start + (3 - x.slot) * page for x in case.operands}
            a, b, c = (
                memory.view(pointers[x.name], memory.numpy_type(x.dtype), x.shape, x.strides[1:]) for x in case.tensors
            )
            a[0, -1] = b[-1, 0] = 1
            self.call(case, pointers)
            os._exit(int(c[0, 0] != 1))
        finally:
            os._exit(1)


def openblas(_: str) -> Blas:
    if not (library := openblas_library()):
        raise CannotTest("the openblas target needs its library: pip install scipy-openblas32")
    return Blas(library)
