"""What the terminal, JUnit XML, the HTML page and a bug report all say of a finding."""

from typing import NamedTuple

from gemmfuzz.findings.finding import Finding
from gemmfuzz.findings.show import describe, difference
from gemmfuzz.space.family import short_name


class Facts(NamedTuple):
    """Each is empty where the finding has none."""

    case: str
    control: str
    seen: str
    rate: str
    algo: str
    kernel: str
    where: str  # in the code
    line: str  # of source
    impact: str  # on contiguous tensors
    also: list[str]  # the cases of its other instances

    @classmethod
    def of(cls, finding: Finding) -> "Facts":
        case, control, interface = finding.case, finding.control, finding.interface
        site = finding.evidence.site
        return cls(
            case=describe(case, interface),
            control=f"{difference(case, control, interface)} passes" if control else "",
            seen=": ".join(str(each) for each in (finding.kind, finding.evidence.reason) if each),
            rate=str(finding.evidence.rate or ""),
            algo=f"{case.algo}; {finding.evidence.algorithms}" if finding.evidence.algorithms else "",
            kernel=", ".join(dict.fromkeys(map(short_name, finding.kernels))),
            where=": ".join(filter(None, (str(site), site.access))) if site else "",
            line=site.text if site else "",
            impact=_impact(finding),
            also=[describe(each.case, interface) for each in finding.instances],
        )

    def rows(self) -> dict[str, str]:
        """With each on one line."""
        return self._asdict() | {"also": "; ".join(self.also)}


def _impact(finding: Finding) -> str:
    found = finding.evidence.contiguous
    if found.case == finding.case:
        return "contiguous tensors fail, as in this case"
    if found.case:
        return f"contiguous tensors fail too ({found.kind}): {describe(found.case, finding.interface)}"
    if found.passed:
        return f"no contiguous call was found to fail, of {found.passed:,} tried"
    return f"no contiguous call was tried, as {found.why_not}" if found.why_not else ""
