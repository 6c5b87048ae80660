"""What each operator means. To add one, write its module and list it here."""

from importlib.resources import files

from gemmharness.model import Operator
from gemmharness.operators import declared
from gemmharness.operators.gemm import GEMM
from gemmharness.operators.gemv import GEMV

OPERATORS: dict[str, Operator] = {each.name: each for each in (GEMM, GEMV)}
DECLARED = declared.ROUTINE  # of which each signature has an operator of its own
UNNAMED = (GEMM.name, DECLARED)  # the routines that a title or a row need not name
PARAMETERS = {each.name: each for operator in OPERATORS.values() for each in operator.parameters}


def header() -> str:
    return files(__name__).joinpath("product.h").read_text(encoding="utf-8")
