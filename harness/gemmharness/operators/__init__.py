"""What each operator means. To add one, write its module and list it here."""

from importlib.resources import files

from gemmharness.model import Operator
from gemmharness.operators.gemm import GEMM
from gemmharness.operators.gemv import GEMV

OPERATORS: dict[str, Operator] = {each.name: each for each in (GEMM, GEMV)}
PARAMETERS = {each.name: each for operator in OPERATORS.values() for each in operator.parameters}


def header() -> str:
    return files(__name__).joinpath("product.h").read_text(encoding="utf-8")
