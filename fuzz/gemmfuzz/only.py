"""`--only`: narrowing a target's domain."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from gemmharness.case import TRANSPOSES
from gemmharness.domain import Domain
from gemmharness.dtypes import COMPUTES, DTYPES
from gemmharness.errors import BadInput, shown, unknown

_CHOICES: dict[str, Collection[str]] = {
    "dtype": DTYPES,
    "out_dtype": DTYPES,
    "compute": COMPUTES,
    "transa": TRANSPOSES,
    "transb": TRANSPOSES,
}


def parse(clauses: Iterable[str]) -> dict[str, list[str]]:
    only: dict[str, list[str]] = {}
    for clause in clauses:
        key, equals, listed = (part.strip() for part in clause.partition("="))
        if not equals or not listed:
            raise BadInput(f"--only takes KEY=VALUE[,VALUE…], such as dtype=f16,bf16, not {shown(clause)}")
        if key not in _CHOICES:
            raise unknown("--only key", key, _CHOICES)
        for value in listed.split(","):
            name = value.strip().upper() if key.startswith("trans") else value.strip().lower()
            if (key, name) == ("dtype", "tf32"):
                raise BadInput("tf32 is a compute type: use --only compute=tf32")
            if name not in _CHOICES[key]:
                raise unknown(key, value, _CHOICES[key])
            only.setdefault(key, []).append(name)
    return only


def narrow(domain: Domain, only: dict[str, list[str]]) -> Domain:
    types = tuple(
        each for each in domain.types if all(value in only.get(key, [value]) for key, value in each._asdict().items())
    )
    if not types:
        raise BadInput(f"--only leaves nothing to test: the target takes {', '.join(map(str, domain.types))}")
    transa, transb = (tuple(only.get(key, getattr(domain, key))) for key in ("transa", "transb"))
    return replace(domain, types=types, transa=transa, transb=transb)
