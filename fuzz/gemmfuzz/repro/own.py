"""What a reproducer for a user's function says of that function."""

import re
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gemmfuzz.findings.finding import Finding
from gemmfuzz.repro.pair import AnyPair
from gemmfuzz.repro.text import python_value
from gemmharness.model import BadInput, Call
from gemmharness.operators.gemm import Case
from gemmharness.user.configs import by_tuner
from gemmharness.user.given import spelt_out
from gemmharness.user.loading import module_name
from gemmharness.user.spec import UserSpec

_FUTURE = re.compile(r"^from __future__ import .*\n?", re.MULTILINE)


class Own(NamedTuple):
    function: str
    file: str  # these four are for importing it
    module: str
    in_package: bool
    folder: str
    source: str  # and these two for holding it
    future: list[str]
    config: dict[str, int]
    tuned: dict[str, dict[str, int]]  # by kernel
    case: dict[str, str]  # an expression for each field

    @classmethod
    def of(cls, finding: Finding, pair: AnyPair[Any], *, standalone: bool) -> "Own":
        target, interface, algo = finding.target, finding.interface, pair.case.algo
        if not isinstance(target, UserSpec) or not interface or not target.function.isidentifier():
            raise BadInput("the finding's target does not name a Python function")
        folder, module = module_name(path := Path(target.argument))
        texts = [each or "" for each in finding.sources.values()] if standalone else [""]
        read = set(re.findall(r"\.(\w+)", "".join(texts))) if standalone else None
        return cls(
            target.function, str(path.relative_to(folder)), module, folder != path.parent,
            finding.evidence.folder or ".", _FUTURE.sub("", texts[0]), [x.strip() for x in _FUTURE.findall(texts[0])],
            dict(algo.without("workspace")), by_tuner(algo, interface.tuners),
            _fields(pair, interface.max_int, read) if pair.case.is_exact and "case" in interface.parameters else {},
        )  # fmt: skip


def _fields(pair: AnyPair[Any], max_int: int, read: set[str] | None) -> dict[str, str]:
    """Those that are `read`, if that is known, and else all that do not have their defaults."""

    def written(name: str, call: Call) -> str:
        assert isinstance(call, Case)
        value = getattr(spelt_out(call, max_int), name)
        is_named = name in (*pair.constants, *pair.parameters)
        return name if is_named else python_value(dict(value) if name == "algo" else value)

    names = [name for name in Case.defaults if name not in ("placement", "repeats")]
    wanted = names if read is None else [name for name in (*names, "separate_d") if name in read]
    fields = {name: pair.pick(partial(written, name)) for name in wanted}
    return {name: value for name, value in fields.items() if read or value != python_value(Case.defaults[name])}
