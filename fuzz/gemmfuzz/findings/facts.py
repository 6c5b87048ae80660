"""What the terminal, JUnit XML, the HTML page and a bug report all say of a finding."""

from typing import NamedTuple

from gemmfuzz.findings.finding import Finding
from gemmfuzz.findings.show import describe, difference


class Facts(NamedTuple):
    """Each is empty where the finding has none."""

    case: str
    control: str
    seen: str
    rate: str
    algo: str
    kernel: str
    also: list[str]  # the cases of its other instances

    @classmethod
    def of(cls, finding: Finding) -> "Facts":
        case, control, interface = finding.case, finding.control, finding.interface
        return cls(
            case=describe(case, interface),
            control=f"{difference(case, control, interface)} passes" if control else "",
            seen=": ".join(str(each) for each in (finding.kind, finding.evidence.reason) if each),
            rate=str(finding.evidence.rate or ""),
            algo=f"{case.algo}; {finding.evidence.algorithms}" if finding.evidence.algorithms else "",
            kernel=", ".join(finding.kernels),
            also=[describe(each.case, interface) for each in finding.instances],
        )
