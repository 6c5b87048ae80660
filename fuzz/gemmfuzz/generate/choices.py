"""The choices from which a case is drawn. Each engine has its own source of them."""

from collections.abc import Sequence
from random import Random
from typing import Protocol, TypeVar

T = TypeVar("T")


class Choices(Protocol):
    def integer(self, low: int, high: int) -> int:
        """From `low` to `high`, both included."""


class RandomChoices:
    def __init__(self, seed: int) -> None:
        self.integer = Random(seed).randint


def pick(choose: Choices, options: Sequence[T]) -> T:
    """An option's weight is how often it is listed. The plainest comes first, which is where Hypothesis leans."""
    return options[choose.integer(0, len(options) - 1)] if len(options) > 1 else options[0]


def one_in(choose: Choices, odds: int) -> bool:
    return choose.integer(1, odds) == odds


def any_magnitude(choose: Choices, low_bits: int, high_bits: int) -> int:
    least = 1 << choose.integer(low_bits, high_bits)
    return least + least * choose.integer(0, 255) // 256
