"""Which ways of not returning a reproducer takes for the bug. Any other means that it could not test."""

import math
import re

from gemmfuzz.findings.finding import Finding
from gemmfuzz.repro.memory import SMALL

_SIGNAL = re.compile(r"SIG[A-Z]+")
_CUDA_WORDS = {  # that torch and CuPy both have for it
    "CUDA_ERROR_ILLEGAL_ADDRESS": "illegal",
    "CUDA_ERROR_ILLEGAL_INSTRUCTION": "illegal",
    "CUDA_ERROR_MISALIGNED_ADDRESS": "misaligned",
    "CUDA_ERROR_LAUNCH_FAILED": "launch failure",
    "CUDA_ERROR_ASSERT": "assert triggered",
}
_START_SECONDS = 10  # that a GPU library may take to load its kernels


def signals(finding: Finding, *, mapped: bool) -> list[str]:
    """A stray address may crash the host on another machine, whatever it did on this one."""
    fault = finding.evidence.observation.fault
    seen = [fault.what] if fault and _SIGNAL.fullmatch(fault.what) else []
    may_stray = mapped or finding.case.span > SMALL or finding.kind == "stray-write"
    return list(dict.fromkeys([*seen, *(["SIGSEGV"] if may_stray and finding.target.device.is_host else [])]))


def exits(finding: Finding) -> bool:
    """Whether the library ends the program."""
    fault = finding.evidence.observation.fault
    return fault is not None and fault.what.startswith("exit")


def exceptions(finding: Finding) -> tuple[str, ...]:
    """Texts in lower case, of which the exception's `repr` must hold one."""
    fault = finding.evidence.observation.fault
    texts = [] if finding.target.device.is_host else ["illegal"]
    if fault and not _SIGNAL.fullmatch(fault.what):
        # Its first words tell it from a refusal of the same class. Those of its line stand in for an empty message.
        words, site = re.split("[^a-z :,]", fault.detail.lower())[0][:40].strip(), finding.evidence.site
        is_telling = len(words) > 7 and not (site and site.text.lower().startswith(words))
        texts.insert(0, words if is_telling else _CUDA_WORDS.get(fault.what, fault.what.lower()))
    return tuple(dict.fromkeys(texts))


def seconds(finding: Finding) -> int:
    """After which a call has hung, or 0."""
    seen = finding.evidence.observation.hung_for
    if finding.kind != "hang" or not seen or not 0 < seen < 1e6:
        return 0
    loads = not finding.target.device.is_host and "planted" not in finding.target.name
    return math.ceil(seen) + (_START_SECONDS if loads else 0)
