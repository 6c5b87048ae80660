"""A finding: one confirmed bug."""

from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import structs

from gemmfuzz.findings.conditions import Conditions
from gemmfuzz.findings.evidence import Evidence, Experiment
from gemmfuzz.findings.keys import Behaviour, Key
from gemmfuzz.space.edit import is_large
from gemmharness.model import Call, Interface
from gemmharness.targets import Spec
from gemmharness.targets.nvidia import USUAL_WORKSPACE

# What a reproducer may have besides the call. "alone" leaves the control out.
Part = Literal["result", "poison", "other data", "algorithm", "alone", "far control", "cupy", "soft f16", "addresses"]


@dataclass(frozen=True)
class Instance:
    """The bug as it shows with another tile or type."""

    cause: str
    case: Call
    kernels: tuple[str, ...] = ()
    kind: str = ""  # of failure, if that was stored


@dataclass(frozen=True)
class Reproducer:
    """What came of running one form of the reproducer."""

    mapped: str = ""  # why plain allocations will not do
    outcome: str = ""  # why it is not verified
    digest: str = ""  # of the code that showed the bug, without its comments
    tried: bool = True
    parts: tuple[Part, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Its fields are the keys of its file, in their order."""

    id: str
    title: str
    kind: str
    cause: str
    shrunk: bool
    entry_point: str
    target: Spec
    case: Call
    control: Call | None = None
    original: Call
    signatures: tuple[Key, ...]
    evidence: Evidence
    versions: dict[str, str]
    known: bool = False
    link: str = ""
    experiments: tuple[Experiment, ...] = ()
    instances: tuple[Instance, ...] = ()
    reproducers: dict[str, Reproducer] = field(default_factory=dict)  # by form
    conditions: tuple[Conditions, ...] = ()  # by which later runs know the bug without an experiment
    interface: Interface | None = None  # of a user's function
    # By file, what that function needs to run without gemmfuzz. Its own comes first. A binary has None.
    sources: dict[str, str | None] = field(default_factory=dict)
    others: dict[str, Any] = field(default_factory=dict)  # keys of the user's, and under "evidence" those within that

    @property
    def kernels(self) -> tuple[str, ...]:
        return self.evidence.kernels

    @property
    def history(self) -> str:
        return self.evidence.history

    @property
    def every_instance(self) -> tuple[Instance, ...]:
        """Its own first. It is fixed only when all of them pass."""
        return (Instance(self.cause, self.case, self.kernels, self.kind), *self.instances)

    @property
    def recommended_within(self) -> int | None:
        """If the library's heuristic recommends its configuration, the limit on the workspace under which it does."""
        spread = self.evidence.algorithms
        if not (spread and spread.recommended and "id" in self.case.algo):
            return None
        limit = self.evidence.workspace_limit
        return max(USUAL_WORKSPACE, self.case.algo.get("workspace", 0)) if limit is None else limit

    @property
    def status(self) -> str:
        """While it fails."""
        return "known" if self.known else "new"

    @property
    def urgency(self) -> tuple[bool, bool]:
        """Lower comes first: a bug that contiguous tensors reach, and then one that gives no sign of itself."""
        return not self.evidence.contiguous.case, self.kind in ("fault", "hang")

    def shares_a_site_with(self, other: "Finding") -> bool:
        """Whether one access goes wrong in one way in both.

        An access may hold several offsets that overflow, so it joins only two routines' names for one stride.
        Where the access is not known, as for a kernel's bulk copies, the formula stands in for it.
        """
        ours, theirs, are_known = self.signatures[0], other.signatures[0], bool(self._site and other._site)
        if self._site != other._site if are_known else structs.replace(ours, routine=theirs.routine) != theirs:
            return False
        if isinstance(ours, Behaviour) and isinstance(theirs, Behaviour):
            return are_known and len({(key.routine, key.symptom.kind, key.symptom.code) for key in (ours, theirs)}) == 1
        strides = [[axis.stride for axis in each.case.axes if is_large(axis)][:1] for each in (self, other)]
        is_one_kernel = self.kernels == other.kernels != ()
        return is_one_kernel and self.case.operator is not other.case.operator and strides[0] == strides[1] != []

    @property
    def _site(self) -> tuple[object, ...] | None:
        """Any number of bugs may end in the C library, or on one line of a wrapper."""
        site = self.evidence.site
        return site.identity if site and site.offset and not site.library.startswith("libc.") else None

    @property
    def needs_nan(self) -> bool:
        """Whether it shows only where unused memory holds NaN."""
        symptoms = (key.symptom for key in self.signatures[:1] if isinstance(key, Behaviour))
        return any(each.kind in ("nan_old", "nan_unused") for each in symptoms)
