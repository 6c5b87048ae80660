"""What libraries, frameworks and people call types and transposes."""

import re
from collections.abc import Mapping

from gemmharness.model import COMPUTES, DTYPES, BadInput, shown

_PREFIX = re.compile(r"^(?:torch\.|numpy\.|np\.|c10::|cuda_|hip_|cublas_|hipblas_|cublaslt_|rocblas_datatype_)")


def _table(spellings: Mapping[str, str]) -> dict[str, str]:
    return {word: name for name, words in spellings.items() for word in (name.lower(), *words.split())}


_DTYPES = _table(
    {row.name: f"{row.numpy} {row.cuda.removeprefix('CUDA_').lower()} {row.name}_r" for row in DTYPES.values()}
) | _table(
    {
        "f32": "s float single fp32",
        "f64": "d double fp64",
        "f16": "h half fp16",
        "c64": "c f32_c complex<float>",
        "c128": "z f64_c complex<double>",
        "e4m3": "f8_r f8_ocp_r fp8_e4m3",
        "e5m2": "bf8_r bf8_ocp_r fp8_e5m2",
    }
)
_COMPUTES = _table({row.name: row.cuda.removeprefix("CUBLAS_").lower() for row in COMPUTES.values()}) | _table(
    {
        "f32": "s c f32_r f32_c c_f32_r r_32f c_32f fp32 float32 float",
        "f64": "d z f64_r f64_c c_f64_r r_64f c_64f fp64 float64 double",
        "f16": "h f16_r c_f16_r r_16f fp16 float16 half",
        "i32": "i i32_r c_i32_r r_32i int32",
        "tf32": "x xf32 xf32_r c_xf32_r compute_32xf",
        "fast_f16": "f32_f16_r c_f32_fast_f16_r",
        "fast_bf16": "f32_bf16_r c_f32_fast_bf16_r",
    }
    | {f"{name}_pedantic": f"c_{name}_pedantic_r" for name in ("f16", "f32", "f64", "i32")}
)
_TRANSPOSES = _table(
    {
        "N": "op_n no false 0 none notrans *",
        "T": "op_t yes true 1 trans transpose transposed",
        "C": "op_c conj conjtrans",
    }
)
_SWITCHES = _table({"1": "true yes on", "0": "false no off"})


def bare(word: str) -> str:
    """In lower case, without the name of the library."""
    return _PREFIX.sub("", word.strip().lower())


def dtype(word: str) -> str:
    return _look_up("type", word, _DTYPES, "f32, f16, bf16, f64, c64, c128, e4m3, e5m2 and the integers")


def compute(word: str) -> str:
    return _look_up("compute type", word, _COMPUTES, ", ".join(list(COMPUTES)[:8]))


def transpose(key: str, word: str) -> str:
    return _look_up(key, word, _TRANSPOSES, "N, T and C")


def is_on(key: str, word: str) -> bool:
    return _look_up(key, word, _SWITCHES, "0, 1, true and false") == "1"


def _look_up(what: str, word: str, table: Mapping[str, str], known: str) -> str:
    if name := table.get(bare(word)):
        return name
    raise BadInput(f"{what} {shown(word)} is not supported; gemmfuzz knows {known}")
