"""Why cases were not judged."""

import re
from collections import Counter
from dataclasses import dataclass, field

_MOST_GISTS = 1000  # for each verdict
_AMOUNT = re.compile(r"(?<!line )\b\d[\d,.]*( (bytes?|[KMGTPE]iB))?")


@dataclass
class Reasons:
    """For each verdict, how often each reason came. Reasons that differ only in their amounts count as one."""

    _counts: dict[str, Counter[str]] = field(default_factory=dict)  # by verdict and gist
    _examples: dict[tuple[str, str], str] = field(default_factory=dict)

    def count(self, kind: str, reason: str, times: int = 1) -> None:
        counts, gist = self._counts.setdefault(kind, Counter()), _AMOUNT.sub("", reason)
        if gist in counts or len(counts) < _MOST_GISTS:
            counts[gist] += times
            self._examples.setdefault((kind, gist), reason)

    def add(self, other: "Reasons") -> None:
        for (kind, gist), reason in other._examples.items():
            self.count(kind, reason, other._counts[kind][gist])

    def commonest(self, kind: str) -> tuple[str, int]:
        """Its first example and its count, for a verdict that has been counted."""
        ((gist, times),) = self._counts[kind].most_common(1)
        return self._examples[kind, gist], times

    def __getitem__(self, kind: str) -> str:
        return self.commonest(kind)[0]
