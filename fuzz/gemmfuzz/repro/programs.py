"""The reproducers that are programs: one short file that needs only the library or the framework."""

import hashlib
import io
import math
import os
import re
import tokenize
from functools import partial
from typing import Any, NamedTuple

from gemmfuzz.findings.finding import Finding, Reproducer
from gemmfuzz.repro import c, layout, python
from gemmfuzz.repro.commands import Commands, library
from gemmfuzz.repro.data import Data
from gemmfuzz.repro.memory import SMALL, Memory
from gemmfuzz.repro.own import Own
from gemmfuzz.repro.pair import BUG, Pair
from gemmfuzz.repro.plan import Plan, plainest
from gemmfuzz.repro.private import sendable
from gemmfuzz.repro.text import render
from gemmharness.model import COMPUTES, GUARD_REGION, BadInput, Call, column_major, show_bytes
from gemmharness.operators import OPERATORS

# For each target, the template of each form. The first is the usual one.
_TEMPLATES = {
    "cublas": {"c": "cublas", "python": "framework"},
    "cublaslt": {"c": "cublaslt"},
    "openblas": {"c": "blas", "python": "blas"},
    "blas": {"c": "blas", "python": "blas"},
    "demo": {"c": "demo", "python": "demo"},
    "numpy": {"python": "framework"},
    "cupy": {"python": "framework"},
    "torch": {"python": "framework"},
    "python": {"python": "own", "standalone": "own"},
    "planted-cpu": {"c": "planted"},
    "planted-cuda": {"c": "planted"},
}
NOT_RUN = "it has not been run"
_ENTRY_POINT = re.compile(rf"\w*({'|'.join(OPERATORS)})\w*", re.ASCII | re.IGNORECASE)
_SIGNAL = re.compile(r"SIG[A-Z]+")
_START_SECONDS = 10  # that a GPU library may take to load its kernels


class Program(NamedTuple):
    finding: Finding
    form: str  # "c", "python" or "standalone"
    plan: Plan

    @classmethod
    def of(cls, finding: Finding, form: str) -> "Program":
        """As it was last tried, or else as another form was, or at its plainest."""
        if form not in (offered := forms(finding)):
            raise BadInput(f"there is no {form} reproducer for this finding; use --as {offered[0]}")
        tried = finding.reproducers.get(form) or next(iter(finding.reproducers.values()), None)
        if not tried:
            return cls(finding, form, plainest(finding))
        return cls(finding, form, Plan(plainest(finding).parts | {*tried.parts}, tried.mapped))

    @property
    def on_gpu(self) -> bool:
        return not self.finding.target.device.is_host

    @property
    def file(self) -> str:
        return {"python": "repro.py", "standalone": "standalone.py"}.get(
            self.form
        ) or f"repro.{'cu' if self.on_gpu else 'c'}"

    @property
    def record(self) -> Reproducer:
        return self.finding.reproducers.get(self.form, Reproducer(self.plan.mapped, NOT_RUN, tried=False))

    @property
    def beside(self) -> dict[str, str | None]:
        """The other files that it needs, as `Finding.sources` has them."""
        return dict([*self.finding.sources.items()][1:]) if self.form == "standalone" else {}

    @property
    def module(self) -> str:
        """Whose arrays a Python one uses."""
        interface, name = self.finding.interface, self.finding.target.name
        is_torch = name == "torch" or (name == "cublas" and "cupy" not in self.plan.parts)
        return (
            "torch" if is_torch or (interface and interface.arrays == "torch") else "cupy" if self.on_gpu else "numpy"
        )

    @property
    def memory(self) -> int:
        """Roughly what it takes. A function that returns its output takes that again."""
        interface, case = self.finding.interface, self.finding.case
        made = case.output.elements * case.output.dtype.size if interface and "c" not in interface.parameters else 0
        return Memory(self.finding, self._pair(), self.plan).needed + (made if self.on_gpu else 0)

    @property
    def commands(self) -> Commands:
        flags = ["-lcuda"] if self.on_gpu and self.plan.mapped else []
        flags += ["-O2"] if self.finding.case.work > SMALL and not self.on_gpu else []
        return Commands(self.finding, self.file, " ".join(flags))

    @property
    def advice(self) -> str:
        """What it needs, in a sentence or two."""
        target, where = self.finding.target, "GPU memory" if self.on_gpu else "memory"
        needs = [f"It needs {show_bytes(self.memory)} of {where}."] if self.memory > SMALL else []
        if target.folder and self.form == "python":
            needs.append(
                f"Run it in the project that holds {os.path.basename(target.argument)}, or with that on PYTHONPATH."
            )
        return " ".join(needs + ([f"Put {', '.join(self.beside)} beside it."] if self.beside else []))

    @property
    def digest(self) -> str:
        """Of its code, without comments or the breaks between lines."""
        source = self.source()
        code = re.sub(r"(?m)//.*|\s+", "", source) if self.form == "c" else _without_comments(source)
        return hashlib.sha256(repr((code, self.beside)).encode()).hexdigest()[:16]

    def source(self) -> str:
        finding, template, pair = self.finding, self._template, self._pair()
        if template in ("blas", "cublas") and not _ENTRY_POINT.fullmatch(finding.entry_point):
            raise BadInput("the finding's entry_point is not the name of a BLAS function")
        seen, memory = finding.evidence.observation, Memory(finding, pair, self.plan)
        data = Data(
            pair, seen.wrong if pair.case.order == finding.case.order else None, "other data" in self.plan.parts
        )
        context: dict[str, Any] = {
            "finding": finding, "case": pair.case, "pair": pair, "plan": self.plan, "data": data, "memory": memory,
            "on_gpu": self.on_gpu, "header": self._header(), "commands": self._commands(), "guard_region": GUARD_REGION,
            "seconds": self._hang_seconds, "signals": self._signals,
        }  # fmt: skip
        context |= self._for_c(pair, data, memory) if self.form == "c" else self._for_python(pair, data, memory)
        written = partial(render, f"{'c' if self.form == 'c' else 'python'}/{template}.j2", **context)
        written(labels=[*pair.parameters, BUG])  # which shows whether it needs a parameter for the rest that differs
        text = written(labels=[name.removeprefix("given_") for name in pair.parameters])
        return layout.wrapped(text) if self.form == "c" else text

    def _for_c(self, pair: Pair, data: Data, memory: Memory) -> dict[str, Any]:
        seen = self.finding.evidence.observation
        return {
            "c": c.Writer(pair, self.plan, data, memory),
            "function": self.finding.entry_point.removeprefix(
                "scipy_" if self.finding.target.name == "openblas" else ""
            ).removesuffix("_v2"),
            "compute": COMPUTES[pair.case.compute].cuda,
            "checks_mask": bool(seen.wrong and seen.wrong.operand == "aux"),
            "returns_a_status": bool(seen.fault and seen.fault.source),
        }

    def _for_python(self, pair: Pair, data: Data, memory: Memory) -> dict[str, Any]:
        standalone = self.form == "standalone"
        own = Own.of(self.finding, pair, standalone=standalone) if self._template == "own" else None
        known: dict[str, str] = {}  # a stride follows sizes, and a batch stride follows those strides
        later: dict[str, str] = {}
        for name, value in pair.constants.items():
            (later if " " in str(value) else known)[name] = known.get(str(value), str(value))
        return {
            "py": python.Writer(pair, self.plan, data, memory, self.module),
            "constants": (known, later), "poison": memory.poison, "exceptions": self._exceptions,
            "own": own, "standalone": standalone, "future": own.future if own else [],
            "library": os.path.basename(library(self.finding)),
        }  # fmt: skip

    @property
    def _template(self) -> str:
        return _TEMPLATES[self.finding.target.name][self.form]

    def _pair(self) -> Pair:
        finding = self.finding
        by_rows = self._template in ("cublaslt", "framework", "own") or "cblas" in finding.entry_point
        turned = (lambda call: call) if by_rows else column_major
        control = turned(finding.control) if finding.control and "alone" not in self.plan.parts else None
        return Pair(turned(finding.case), control, (c if self.form == "c" else python).CHOICE, finding.interface)

    def _header(self) -> list[str]:
        finding = sendable(self.finding)
        versions = ", ".join(finding.versions[key] for key in ("version", "device") if key in finding.versions)
        cause = finding.cause.partition(". It ")[0].removesuffix(".") if finding.shrunk else finding.title
        return [f"{cause}.", " ".join(filter(None, [versions and f"Seen with {versions}.", self.advice]))]

    def _commands(self) -> list[str]:
        usual, wheel = f"{self.commands.usual}", self.commands.with_the_wheel()
        statuses = "exits 1 if the bug shows, 0 if not, and 2 if it cannot tell"
        lines = [f"{usual}  # {statuses}"] if len(usual + statuses) < layout.WIDTH - 7 else [usual, f"It {statuses}."]
        return lines + (f"Or, with SciPy's build: {wheel}".replace(" && ", " &&\n    ").split("\n") if wheel else [])

    @property
    def _signals(self) -> list[str]:
        """Those that are the bug. A wild address may crash on another machine, whatever it did on this one."""
        fault = self.finding.evidence.observation.fault
        what = fault.what if fault else ""
        seen = [what] if _SIGNAL.fullmatch(what) else ["exit"] if what.startswith("exit") and self.form == "c" else []
        may_crash = not self.on_gpu and (
            self.finding.case.span > SMALL or self.plan.mapped or "stray" in self.finding.kind
        )
        may_crash = may_crash or (not self.on_gpu and self.finding.kind == "fault" and not fault)
        hangs = ["SIGALRM"] if self._hang_seconds and self.form == "c" else []
        return list(dict.fromkeys([*seen, *(["SIGSEGV"] if may_crash else []), *hangs]))

    @property
    def _exceptions(self) -> tuple[str, ...]:
        """Texts that make an exception the bug, and no refusal."""
        fault = self.finding.evidence.observation.fault
        what = fault.what.lower() if fault and not _SIGNAL.fullmatch(fault.what) else ""
        if what.startswith("cuda_error_") and "invalid" not in what:  # each framework has its own words for it
            what = what.split("_")[2]
        elif fault and fault.source.endswith(".py"):
            what += "("
        return tuple(dict.fromkeys(filter(None, (what, "illegal" if self.on_gpu else ""))))

    @property
    def _hang_seconds(self) -> int:
        seen = self.finding.evidence.observation.hung_for
        if self.finding.kind != "hang" or not seen or not 0 < seen < 1e6:
            return 0
        return math.ceil(seen) + (_START_SECONDS if self.on_gpu and self._template != "planted" else 0)


def forms(finding: Finding) -> list[str]:
    offered = {
        "standalone": bool(finding.sources),
        "python": finding.target.name != "cublas" or _a_framework_takes(finding.case),
    }
    return [form for form in _TEMPLATES[finding.target.name] if offered.get(form, True)]


def _a_framework_takes(case: Call) -> bool:
    is_usual = case.out_dtype == case.dtype and not case.output.dtype.is_integer
    is_usual = is_usual and case.compute in (case.output.dtype.compute, "tf32") and "workspace" not in case.algo
    return is_usual and all(axis.sign > 0 for axis in case.axes)


def _without_comments(source: str) -> list[str]:
    lines = source.split("\n")
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.COMMENT:
            lines[token.start[0] - 1] = lines[token.start[0] - 1][: token.start[1]]
    return [line.rstrip() for line in lines if line.strip()]
