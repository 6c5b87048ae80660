"""Reading format 1, which held English sentences where later formats hold records.

The wording here is that format's, and so must never follow the product's.
"""

import re
from contextlib import suppress
from typing import Any

import msgspec

from gemmfuzz.findings.keys import Behaviour, Key, Limit, Onset, Reach, Verbatim
from gemmfuzz.findings.symptom import Symptom
from gemmfuzz.space.bands import SMALL, Band
from gemmfuzz.space.boundaries import Edge
from gemmfuzz.space.traits import Trait
from gemmharness.model import WRONG_SHAPE, BadInput, shown

_NAME = r"([A-D]|the auxiliary output|the \w+)"
_TRAITS = {
    rf"the start of {_NAME} against unmapped memory": "start", rf"the end of {_NAME} against unmapped memory": "end",
    rf"{_NAME} across a 4 GiB address line": "line", rf"a base offset in {_NAME}": "offset",
    rf"a step between the rows in {_NAME}": "step", rf"a step of 0 in {_NAME}": "zero_step",
    rf"a negative stride in {_NAME}": "negative", rf"padding in {_NAME}": "ld",
    rf"a gap between the members of {_NAME}": "batch", rf"an overlapping stride in {_NAME}": "overlap",
    rf"a stride of 0 in {_NAME}": "zero_stride", r"type (.+)": "type", r"(k) = 0": "zero", r"a large (\w+)": "large",
    "row-major order": "row_major", "A transposed": "a_transposed", "B transposed": "b_transposed",
    "alpha = 0": "alpha_zero", "alpha ≠ 1": "alpha", "beta ≠ 0": "beta", "beta ≠ 1": "beta_scales",
    "D apart from C": "separate_d", "a bias": "bias", "ReLU": "relu", "an auxiliary output": "aux",
    "split-K": "split_k", "the 64-bit entry point": "wide", "an empty output": "empty", "a partial tile": "tail",
    "a complex type": "complex", "an integer type": "integer", "an fp8 type": "fp8",
}  # fmt: skip
_SYMPTOMS = {
    "wrong result": "wrong", "poison in the result": "poisoned", "hang": "hang", "unwritten output": "unwritten",
    "stray write near": "near", "stray write far from": "far", "write to the elements of": "changed",
    "stray write past the end of": "write_past", "stray write before the start of": "write_before",
    "stray write in the padding of": "write_inside", "nan from the old": "nan_old",
    "nan from unused memory": "nan_unused", "lost carry": "carry",
}  # fmt: skip
_IN = r"(?: in (?P<family>[^\s:,]+))?"
_EDGE = r"(?:2\^(?P<bits>\d+)(?: (?P<unit>bytes|elements))?|(?P<blocks>[\d,]+) blocks)"
_STRIDE = r"ld(?:[a-d]|aux)|stride_\w+"


def finding(data: dict[str, Any]) -> dict[str, Any]:
    """What is not as format 1 wrote it is passed on, for the reader to name."""
    data, is_users = dict(data), "interface" in data
    with suppress(KeyError, TypeError):
        data["signatures"] = [msgspec.to_builtins(key(text, is_users=is_users)) for text in data["signatures"]]
    with suppress(KeyError, TypeError):
        data["conditions"] = [_conditions(each) for each in data["conditions"]]
    with suppress(KeyError, TypeError, AttributeError):
        data["reproducers"] = {
            form: each | {"tried": not each.get("outcome", "").startswith("it has not been run")}
            for form, each in data["reproducers"].items()
        }
    with suppress(KeyError, AttributeError):
        data["versions"] = {name: str(value) for name, value in data["versions"].items()}
    with suppress(KeyError, TypeError):
        if data["evidence"]["history"] not in ("fixed", "regression"):  # a key of the user's, before it was ours
            data["evidence"]["own_history"] = data["evidence"].pop("history")
    with suppress(KeyError, TypeError, AttributeError):
        fault = data["evidence"]["observation"]["fault"]
        symptom = _symptom(fault["what"])
        fault |= {"what": symptom.code, "source": symptom.source}
    return data


def record(data: dict[str, Any]) -> dict[str, Any]:
    grid = msgspec.convert(data.get("grid"), dict[str, dict[str, dict[str, dict[str, Any]]]])
    cells = [
        [name, msgspec.to_builtins(_band(text)), dtype, *count]
        for name, by_band in grid.items()
        for text, by_dtype in by_band.items()
        for dtype, outcomes in by_dtype.items()
        for count in outcomes.items()
    ]
    return data | {"grid": cells}


def key(text: str, *, is_users: bool = False) -> Key:
    """A user's function has no families of kernels, so what follows "in" is where it raised an exception."""
    with suppress(ValueError):
        return _limit(text) or _reach(text) or _onset(text) or _behaviour(text, "(?P<family>)" if is_users else _IN)
    return Verbatim(text)


def _band(text: str) -> Band:
    if text == "small":
        return SMALL
    if not (found := re.fullmatch(rf"(?P<product>.+) (?P<relation>≥|just below) {_EDGE}", text)):
        raise BadInput(f"{shown(text)} is no boundary")
    factors = _factors(found["product"])
    along = "batch" if factors[0].startswith(("stride_", "batch")) else "" if found["blocks"] else "ld"
    product: Any = "blocks" if found["blocks"] else "size"
    if re.fullmatch(_STRIDE, factors[0]):
        product = "stride" if len(factors) == 1 else "tile" if factors[1].isdigit() else "extent"
    return Band(product, along, factors, _edge(found), found["relation"] != "≥")


def _limit(text: str) -> Key | None:
    ending = rf"(?: outgrows 32 bits|(?: × element size)? (?P<relation>[≥>]) {_EDGE})"
    if not (found := re.fullmatch(rf"(?:Overflow|Grid limit){_IN}: (?P<product>.+?){ending}", text)):
        return None
    edge = _edge(found) if found["relation"] else None
    return Limit(_factors(found["product"]), edge, found["relation"] == ">", family=found["family"] or "")


def _reach(text: str) -> Key | None:
    if not (found := re.fullmatch(r"(\S+)( batch)?: (stride|extent) of 2\^([\d.]+) (bytes|elements)", text)):
        return None
    name, batch, scope, bits, unit = found.groups()
    if re.fullmatch(_STRIDE, name):
        return Reach(name, scope, float(bits), unit)
    return Reach("batch" if batch else "ld", scope, float(bits), unit, family=name)


def _onset(text: str) -> Key | None:
    if not (found := re.fullmatch(rf"Failure{_IN} from (.+) = ([\d,]+)", text)):
        return None
    return Onset(_factors(found[2])[0], int(found[3].replace(",", "")), family=found["family"] or "")


def _behaviour(text: str, in_family: str) -> Key:
    pattern = (
        rf"(?P<intermittent>Intermittent )?(?P<what>[^{{]+?){in_family}(?: that depends on (?P<sizes>.+?),?)?"
        r"(?:(?: with|:) (?P<needs>.+?))?(?:, as (?P<types>.+))?"
    )
    if not (found := re.fullmatch(pattern, text)):
        raise ValueError(text)
    needs = tuple(sorted(map(_trait, _items(found["needs"]))))
    symptom, family = _symptom(found["what"]), found["family"] or ""
    if symptom.kind == "fault" and not re.fullmatch(r"SIG[A-Z]+|CUDA_\w+|.* .*|[A-Z]\w*(Error|Exit)", found["what"]):
        if family or not needs:
            raise ValueError(text)
        symptom, family = Symptom("any"), found["what"]  # as in "nvjet with split-K"
    sizes, types = tuple(_items(found["sizes"])), found["types"] or ""
    return Behaviour(symptom, needs, sizes, bool(found["intermittent"]), types, family=family)


def _conditions(data: Any) -> Any:
    with suppress(KeyError, TypeError, ValueError):
        read = {"routine": "gemm", "symptom": _symptom(data["symptom"]), "needs": list(map(_trait, data["needs"]))}
        return data | msgspec.to_builtins(read)
    return None


def _symptom(text: str) -> Symptom:
    what, name = found.groups() if (found := re.fullmatch(rf"(.+?) {_NAME}", text)) else (text, "")
    if kind := _SYMPTOMS.get(text.lower()):
        return Symptom(kind)
    if kind := _SYMPTOMS.get(what.lower()):
        return Symptom(kind, _tensor(name))
    if found := re.fullmatch(r"(read|access) (past|before) the \w+ of", what.lower()):
        return Symptom(found[2], _tensor(name), found[1])
    if text.lower() == "a result of the wrong shape":
        return Symptom("fault", code=WRONG_SHAPE)
    if found := re.fullmatch(r"(?P<source>\w+) returned (?P<code>\w+)", text) or re.fullmatch(
        r"(?P<code>\w+) in (?P<source>.+)", text
    ):
        return Symptom("fault", code=found["code"], source=found["source"])
    return Symptom("fault", code=text)


def _trait(text: str) -> Trait:
    for pattern, kind in _TRAITS.items():
        if found := re.fullmatch(pattern, text):
            return Trait(kind, *map(_tensor, found.groups()))
    raise ValueError(text)


def _tensor(words: str) -> str:
    return "aux" if words == "the auxiliary output" else words.removeprefix("the ").lower()


def _items(listing: str | None) -> list[str]:
    return re.split(r", | and ", listing) if listing else []


def _factors(product: str) -> tuple[str, ...]:
    return tuple(x.replace(" of ", "_").replace(" ", "_").lower() for x in re.split(" [×/] ", product))


def _edge(found: re.Match[str]) -> Edge:
    if found["blocks"]:
        return Edge(int(found["blocks"].replace(",", "")), "blocks")
    return Edge(1 << int(found["bits"]), "elements" if found["unit"] == "elements" else "bytes")
