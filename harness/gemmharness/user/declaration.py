"""`@gemmfuzz.target`: what a user says of a function, checked and turned into a domain."""

import inspect
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeVar, overload

from gemmharness.model import (
    DTYPES,
    INT32_MAX,
    MAX_INT,
    BadInput,
    Domain,
    Interface,
    Rule,
    Types,
    round_up,
    shown,
    unknown,
    usual_compute,
)
from gemmharness.operators.blas import NO_SCALARS, ORDERS
from gemmharness.operators.gemm import DIMENSIONS, GEMM
from gemmharness.user import configs, tuners

Function = TypeVar("Function", bound=Callable[..., Any])
Limit = int | tuple[int, int]

ATTRIBUTE = "_gemmfuzz_declaration"
ARRAYS = ("torch", "cupy", "numpy", "pointers")
PARAMETERS = ("a", "b", "c", "alpha", "beta", "bias", "workspace", "config", "case")

_SIZES = (*DIMENSIONS, "batch")
_LAYOUTS = (*ORDERS, "any", "strided")
_ALIGNMENTS = tuple(1 << bits for bits in range(8))
_NAMES = {name: dtype.name for dtype in DTYPES.values() for name in (dtype.name, dtype.numpy)}


class Declaration(NamedTuple):
    domain: Domain  # as yet without configurations, since an autotuner may be defined after the function
    interface: Interface
    config: object
    workspace: int | Callable[..., int]


@overload
def target(function: Function, /) -> Function: ...
@overload
def target(
    *, arrays: str = ..., device: str | None = ..., dtypes: Iterable[object] = ...,
    layout: str | Mapping[str, str] = ..., packed: bool | Collection[str] = ...,
    multiples: int | Mapping[str, int] = ..., alignment: int = ..., batches: bool = ...,
    limits: Mapping[str, Limit] | None = ..., max_int: int | None = ..., config: object = ...,
    workspace: int | Callable[..., int] = ...,
) -> Callable[[Function], Function]: ...  # fmt: skip
def target(
    function: Function | None = None, /, *, arrays: str = "numpy", device: str | None = None,
    dtypes: Iterable[object] = ("f32",), layout: str | Mapping[str, str] = "any",
    packed: bool | Collection[str] = False, multiples: int | Mapping[str, int] = 1, alignment: int = 1,
    batches: bool = False, limits: Mapping[str, Limit] | None = None, max_int: int | None = None,
    config: object = None, workspace: int | Callable[..., int] = 0,
) -> Function | Callable[[Function], Function]:  # fmt: skip
    """Marks a function as a matrix multiply to fuzz, and returns it unchanged.

    The function asks by name for any of `a`, `b`, `c`, `alpha`, `beta`, `bias`, `workspace`, `config` and `case`.
    With `c` it writes there; without, it returns the product.

    Args:
        arrays: "numpy", "torch", "cupy", or "pointers" for addresses.
        device: "cuda" or "cpu". The default is "cpu" for NumPy, and "cuda" for the rest.
        dtypes: Such as "f16", or a pair of input and output, such as ("f16", "f32").
        layout: "row", "col", "any" for either in each input, or "strided"; or a dict by "a", "b" and "c".
        packed: Whether it takes no padding and no offset; or the names of the matrices for which that is so.
        multiples: Of which m, n and k must be multiples; or a dict by size.
        alignment: The bytes of which addresses and strides must be multiples.
        batches: Whether arrays have a leading batch dimension.
        limits: By "m", "n", "k" and "batch": the most, or the least and the most. By "elements": the most that
            an operand may span, such as 2**31 - 1 for a kernel with 32-bit offsets.
        max_int: The largest size or stride. The default is 2^31 - 1 for pointers, and 2^63 - 1 for arrays.
        config: Tuning configurations: a list of dicts, a dict of lists, or a Triton autotuner.
        workspace: Its bytes, or a function of `case` and `config` that gives them.
    """

    def declare(function: Function) -> Function:
        names = parameters(function, PARAMETERS)
        _check_parameters(names, arrays, config, workspace)
        types, largest = (
            _types(dtypes),
            (INT32_MAX if arrays == "pointers" else MAX_INT) if max_int is None else max_int,
        )
        _check_count("max_int", largest)
        domain = _laid_out(Domain(operator=GEMM, types=types, max_int=largest, interleaves=False), _layouts(layout))
        tight = tuple(dict.fromkeys((*_packed(packed), *(() if "c" in names else ("c",)))))
        steps = _steps(
            multiples, _aligned_sizes(domain, [x for x in _packed(packed) if x in (*"ab", *names)], alignment)
        )
        limited = _by_name("limits", limits or {}, (*_SIZES, "elements"))
        _check_count("the limit of elements", elements := limited.get("elements", MAX_INT))
        sizes = _sizes(steps, limited, largest, batches=batches)
        if elements < (least := max(sizes[x][0] * sizes[y][0] for x, y in ("mk", "kn", "mn"))):
            raise BadInput(f"the limit of elements is {elements:,}, but the least sizes make an operand of {least:,}")
        if "bias" in names and any(DTYPES[each.dtype].kind == "complex" for each in types):
            raise BadInput("a bias does not go with a complex dtype")
        lacks = {name: values for name, values in NO_SCALARS.items() if name not in names}
        domain = replace(
            domain,
            max_batch=sizes["batch"][-1],
            takes={**domain.takes, **lacks, "epilogue": ("bias",) if "bias" in names else ("none",)},
            rules=(Rule({}, tensors=[x for x in "abc" if x not in tight], bytes=alignment),),
            sizes=sizes,
            max_elements=elements,
            packed=tight,
            shared=("bias",),
        )
        interface = Interface(_device(arrays, device), arrays, names, bool(batches), largest, alignment)
        setattr(function, ATTRIBUTE, Declaration(domain, interface, config, workspace))
        return function

    if function is not None and not callable(function):
        raise BadInput(f"gemmfuzz.target takes its settings by name, as in arrays={shown(function)}")
    return declare if function is None else declare(function)


def parameters(function: Callable[..., Any], offered: Collection[str]) -> tuple[str, ...]:
    """Those that it asks for. Any other must have a default."""
    names = []
    for each in inspect.signature(function).parameters.values():
        if each.name in offered and each.kind == each.POSITIONAL_ONLY:
            raise BadInput(f"{each.name} is passed by name, so it cannot be positional-only")
        if each.name in offered:
            names.append(each.name)
        elif each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            raise BadInput(f"parameters bind by name, and there is an {unknown('parameter', each.name, offered)}")
    return tuple(names)


def _check_parameters(names: Collection[str], arrays: str, config: object, workspace: object) -> None:
    needs = {
        "the function must take a and b": "a" not in names or "b" not in names,
        "with beta, the function must take c": "beta" in names and "c" not in names,
        "with pointers, the function must take c, and case for the sizes": (
            arrays == "pointers" and not {"c", "case"} <= {*names}
        ),
        "a workspace must be both declared and a parameter": bool(workspace) != ("workspace" in names),
        "the function takes config, but none is declared": "config" in names and config is None,
        "config is declared, but the function does not take it": (
            config is not None and "config" not in names and not tuners.autotuner(config)
        ),
    }
    if problem := next((text for text, broken in needs.items() if broken), None):
        raise BadInput(problem)
    if callable(workspace):
        parameters(workspace, ("case", "config"))
    elif workspace:
        _check_count("workspace", workspace)
    if config is not None and not tuners.autotuner(config):
        configs.Configs(config)


def _device(arrays: str, device: str | None) -> Literal["cpu", "cuda"]:
    if arrays not in ARRAYS:
        raise unknown("kind of arrays", arrays, ARRAYS)
    usual = "cpu" if arrays == "numpy" else "cuda"
    if device not in (None, "cpu", "cuda"):
        raise unknown("device", device, ("cpu", "cuda"))
    if arrays in ("numpy", "cupy") and device not in (None, usual):
        raise BadInput(f"{arrays} arrays live on the {usual} device, not on {device}")
    return "cpu" if (device or usual) == "cpu" else "cuda"


def _types(dtypes: Iterable[object]) -> tuple[Types, ...]:
    found = []
    for each in dtypes if isinstance(dtypes, Iterable) and not isinstance(dtypes, str | type) else [dtypes]:
        dtype, out = map(_dtype, each if isinstance(each, tuple | list) and len(each) == 2 else (each, each))
        if DTYPES[dtype].kind != DTYPES[out].kind and (dtype, DTYPES[out].kind) != ("i8", "float"):
            raise BadInput(f"an output of {out} does not go with inputs of {dtype}")
        found.append(Types(dtype, out, usual_compute(dtype, out)))
    if not found:
        raise BadInput("dtypes is empty")
    return tuple(dict.fromkeys(found))


def _dtype(given: object) -> str:
    """By our name or a framework's, or as the framework's own object."""
    name = str(getattr(given, "__name__", given)).removeprefix("torch.")
    if name not in _NAMES:
        raise unknown("dtype", name, DTYPES)
    if DTYPES[_NAMES[name]].is_fp8:
        raise BadInput(f"{name} is an fp8 type, which a function of your own cannot be given")
    return _NAMES[name]


def _layouts(layout: str | Mapping[str, str]) -> dict[str, str]:
    given = _by_name("layout", layout, "abc") if isinstance(layout, Mapping) else dict.fromkeys("abc", layout)
    for each in given.values():
        if each not in _LAYOUTS:
            raise unknown("layout", each, _LAYOUTS)
    if isinstance(layout, Mapping) and ("strided" in given.values() or given.get("c") == "any"):
        raise BadInput('in a dict of layouts, a and b are "row", "col" or "any", and c is "row" or "col"')
    return {"a": "any", "b": "any", "c": "row"} | given


def _laid_out(domain: Domain, layouts: Mapping[str, str]) -> Domain:
    """The case's order is that of c. An input that lies the other way is transposed."""
    order = "col" if layouts["c"] == "col" else "row"
    a, b = (("N", "T") if layouts[x] not in ORDERS else ("N",) if layouts[x] == order else ("T",) for x in "ab")
    views: Any = "forward" if layouts["a"] == "strided" else "none"
    return replace(domain, takes={"order": (order,), "transa": a, "transb": b}, views=views)


def _packed(packed: bool | Collection[str]) -> tuple[str, ...]:
    names = packed if isinstance(packed, Collection) else "abc" if packed else ""
    return tuple(_by_name("packed", dict.fromkeys(names), "abc"))


def _aligned_sizes(domain: Domain, packed: Collection[str], alignment: int) -> dict[str, int]:
    """In a packed matrix, only the sizes can keep each row aligned."""
    if alignment not in _ALIGNMENTS:
        raise BadInput(f"alignment is {shown(alignment)}, but must be a power of two up to {_ALIGNMENTS[-1]}")
    steps = dict.fromkeys(DIMENSIONS, 1)
    for name, dims, ways in (
        ("a", "mk", domain.takes["transa"]),
        ("b", "kn", domain.takes["transb"]),
        ("c", "mn", "N"),
    ):
        size = min(DTYPES[each.out_dtype if name == "c" else each.dtype].size for each in domain.types)
        for way in ways if name in packed else ():
            along = dims[(way == "N") == ("row" in domain.takes["order"])]
            steps[along] = max(steps[along], alignment // size)
    return steps


def _steps(multiples: int | Mapping[str, int], aligned: Mapping[str, int]) -> dict[str, int]:
    given = multiples if isinstance(multiples, Mapping) else dict.fromkeys(DIMENSIONS, multiples)
    for step in _by_name("multiples", given, DIMENSIONS).values():
        _check_count("multiples", step)
    return {name: math.lcm(given.get(name, 1), aligned[name]) for name in DIMENSIONS}


def _sizes(steps: Mapping[str, int], limits: Mapping[str, Limit], largest: int, *, batches: bool) -> dict[str, range]:
    if "batch" in limits and not batches:
        raise BadInput("limits has a batch, so batches must be True")
    sizes = {}
    for name in _SIZES:
        limit, step = limits.get(name, largest if batches or name != "batch" else 1), steps.get(name, 1)
        least, most = limit if isinstance(limit, tuple | list) and len(limit) == 2 else (1, limit)
        _check_count(f"the limit of {name}", most)
        _check_count(f"the least {name}", least, int(name == "batch"))
        sizes[name] = range(round_up(least, step), min(most, largest, MAX_INT - 1) + 1, step)
        if not sizes[name]:
            raise BadInput(f"no {name} is both within its limits and a multiple of {step}")
    return sizes


def _by_name(setting: str, given: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise BadInput(f"{setting} is {shown(given)}, but must be a dict by {', '.join(names)}")
    for name in given:
        if name not in tuple(names):
            raise unknown(f"key of {setting}", name, names)
    return dict(given)


def _check_count(setting: str, value: object, least: int = 1) -> None:
    if type(value) is not int or not least <= value <= MAX_INT:
        raise BadInput(f"{setting} is {shown(value)}, but must be a whole number from {least} to 2^63 - 1")
