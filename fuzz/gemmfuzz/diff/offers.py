"""The cases of a diff, in the order in which they are tried."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gemmfuzz.generate import draw_case
from gemmfuzz.generate.choices import RandomChoices
from gemmfuzz.store.corpus import Corpus
from gemmharness.model import Call, Domain


class Offer(NamedTuple):
    case: Call
    finding: Path | None = None  # that it is the case or the control of
    kernels: tuple[str, ...] = ()  # those that the finding was made with
    drawn: bool = False


def of_findings(corpus: Corpus) -> list[Offer]:
    """Whatever target they name: a finding is data, and only its cases are used."""
    offers = (
        Offer(case, corpus.path(finding), kernels)
        for finding in corpus.findings
        for case, kernels in (
            *((x.case, x.kernels) for x in finding.every_instance),
            (finding.control, finding.kernels),
        )
        if case
    )
    return list({offer.case: offer for offer in offers}.values())


def stored(corpus: Corpus, only: dict[str, list[str]]) -> list[Offer]:
    """Even those that one target does not take, since NEW may have dropped what a user relies on."""
    cases = dict.fromkeys((*corpus.imported, *corpus.pending.values(), *corpus.cases()))
    return [Offer(case) for case in cases if all(str(getattr(case, key)) in only[key] for key in only)]


def drawn(domain: Domain, seed: int) -> Iterator[Offer]:
    choose = RandomChoices(seed)
    while True:
        yield Offer(draw_case(choose, domain), drawn=True)
