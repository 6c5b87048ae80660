"""`--only`: narrowing a target's domain."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from gemmharness.model.call import ORDERS, TRANSPOSES
from gemmharness.model.domain import Domain
from gemmharness.model.dtypes import COMPUTES, DTYPES, Types
from gemmharness.model.errors import BadInput, shown, unknown
from gemmharness.operators.blas import EPILOGUES

_CHOICES: dict[str, Collection[str]] = {
    "dtype": DTYPES,
    "out_dtype": DTYPES,
    "compute": COMPUTES,
    "transa": TRANSPOSES,
    "transb": TRANSPOSES,
    "order": ORDERS,
    "epilogue": EPILOGUES,
    "batch": ("1",),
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
    def kept(key: str, offered: tuple[str, ...]) -> tuple[str, ...]:
        if values := tuple(value for value in offered if value in only.get(key, offered)):
            return values
        raise BadInput(f"--only leaves nothing to test: for {key}, the target takes {', '.join(offered)}")

    narrowed = replace(
        domain,
        transa=kept("transa", domain.transa),
        transb=kept("transb", domain.transb),
        orders=kept("order", domain.orders),
        epilogues=kept("epilogue", domain.epilogues),
        max_batch=1 if "batch" in only else domain.max_batch,
    )
    types = tuple(each for each in domain.types if _wanted(each, only) and _possible(each, narrowed))
    if not types:
        taken = ", ".join(map(str, domain.types))
        ruled_out = any(_wanted(each, only) for each in domain.types)
        why = "does not take those types with that order, transposes or epilogue" if ruled_out else f"takes {taken}"
        raise BadInput(f"--only leaves nothing to test: the target {why}")
    return replace(narrowed, types=types)


def _wanted(types: Types, only: dict[str, list[str]]) -> bool:
    return all(value in only.get(key, [value]) for key, value in types._asdict().items())


def _possible(types: Types, domain: Domain) -> bool:
    rule = domain.rule(types.dtype)
    takes_epilogues = DTYPES[types.dtype].kind != "complex" and ("col" in domain.orders or bool(domain.declared))
    takes_epilogues &= types.out_dtype not in rule.no_epilogue
    is_tn = "col" in domain.orders and "T" in domain.transa and "N" in domain.transb
    return (is_tn or not rule.tn_only) and (takes_epilogues or "none" in domain.epilogues)
