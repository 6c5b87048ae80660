"""The records by which two failures are known to be one bug. An id hashes one, and a title is rendered from it."""

import hashlib
import json
import re

import msgspec
from msgspec import Struct

from gemmfuzz.findings.symptom import Symptom
from gemmfuzz.space.bands import spelt
from gemmfuzz.space.boundaries import Edge
from gemmfuzz.space.traits import TAIL, Trait
from gemmharness.model import listed
from gemmharness.operators import UNNAMED
from gemmharness.targets import Spec

_TYPE_KINDS = ("complex", "integer", "fp8")


class _Key(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind", tag=str.lower):
    routine: str = "gemm"
    family: str = ""  # of kernels, where they have names

    @property
    def where(self) -> str:
        return in_family(self.routine, self.family)


class Limit(_Key, frozen=True):
    """A product that reaches an edge. It holds no size, type or tile, since one bug shows in several."""

    factors: tuple[str, ...]
    edge: Edge | None  # None where a hidden tile leaves it open
    strict: bool = False

    def __str__(self) -> str:
        edge, product = self.edge, spelt(self.factors, self.edge)
        if not edge:
            return f"Overflow{self.where}: {product} outgrows 32 bits"
        what = "Grid limit" if edge.unit == "blocks" else "Overflow"
        product += " × element size" if edge.unit == "bytes" else ""
        return f"{what}{self.where}: {product} {'>' if self.strict else '≥'} {str(edge).removesuffix(' bytes')}"


class Onset(_Key, frozen=True):
    """A stride from which it fails, where no formula fits."""

    stride: str
    value: int

    def __str__(self) -> str:
        return f"Failure{self.where} from {spelt([self.stride], None)} = {self.value:,}"


class Reach(_Key, frozen=True):
    """How far a stride, or all its steps together, reach at the threshold. It can be measured before shrinking."""

    stride: str  # its field or, within a family, its kind
    scope: str
    bits: float
    unit: str


class Behaviour(_Key, frozen=True):
    """A symptom and what it needs, for a bug with no threshold."""

    symptom: Symptom
    needs: tuple[Trait, ...] = ()  # sorted
    sizes: tuple[str, ...] = ()  # that it depends on
    intermittent: bool = False
    types: str = ""

    def __str__(self) -> str:
        ordered = sorted(self.needs, key=lambda x: (x.kind != "large", x == TAIL, x.kind in _TYPE_KINDS, str(x)))
        needs = listed([str(each) for each in ordered])
        what = f"intermittent {self.symptom}" if self.intermittent else str(self.symptom)
        what = re.sub(r"^[a-z]+\b", lambda word: word[0].title(), what) + self.where  # but not a function's name
        if self.symptom.kind == "carry":
            return f"{what}: {needs}"
        if self.sizes:
            what += f" that depends on {listed(self.sizes)}{',' if needs else ''}"
        return f"{what} with {needs}" if needs else what


class Verbatim(_Key, frozen=True):
    """The case of a finding that is not shrunk, or a name that a user wrote."""

    text: str


Key = Limit | Onset | Reach | Behaviour | Verbatim


def in_family(routine: str, family: str) -> str:
    if routine in UNNAMED:
        return f" in {family}" if family else ""
    return f" in {family} ({routine.upper()})" if family else f" in {routine.upper()}"


def identify(target: Spec, key: Key) -> str:
    """The same on every machine that finds this bug in a library of this name."""
    name = re.sub(r"[^\w-]", "", target.short, flags=re.ASCII).strip("_")[:40] or target.name
    text = json.dumps([target.label, msgspec.to_builtins(key)], sort_keys=True)
    return f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
