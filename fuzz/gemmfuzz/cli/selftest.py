import click

from gemmfuzz.cli.console import Console
from gemmfuzz.cli.options import SEED, interruptible, max_faults_option
from gemmfuzz.findings.checklist import headline
from gemmfuzz.findings.show import describe
from gemmfuzz.repro import verify
from gemmfuzz.results.outcome import Exit
from gemmfuzz.selftest import Hunt, hunt
from gemmfuzz.selftest.contiguous import CONTIGUOUS, Checked, check
from gemmfuzz.selftest.kernels import KERNELS
from gemmharness import targets
from gemmharness.model import Budget, count, unknown


@click.command()
@click.argument("names", metavar="[KERNEL]...", nargs=-1)
@click.option("--device", type=click.Choice(("cuda", "cpu")), help="Default: both, if there is a GPU.")
@click.option("--seed", type=SEED, metavar="N", default=0, show_default=True)
@max_faults_option
def selftest(names: tuple[str, ...], device: str | None, seed: int, max_faults: int | None) -> Exit:
    """Check that planted faults are found and correct kernels are not accused.

    Each KERNEL is a name as printed, such as origin-8, or `contiguous` for all those that only the checklist runs.
    The default is all the others, which takes some minutes.
    """
    names = tuple(each for name in names for each in (CONTIGUOUS if name == "contiguous" else [name]))
    if strange := [name for name in names if name not in KERNELS and name not in CONTIGUOUS]:
        raise unknown("kernel", strange[0], [*KERNELS, "contiguous", *CONTIGUOUS])
    console, budget, problems = Console(), interruptible(Budget(max_faults=max_faults)), 0
    for each in [device] if device else ["cuda", "cpu"] if targets.gpu_present() else ["cpu"]:
        for name in names or KERNELS:
            outcome = (
                hunt(KERNELS[name], each, seed, budget) if name in KERNELS else check(CONTIGUOUS[name], each, budget)
            )
            problems += outcome.problem is not None
            console.say(f"{'FAIL' if outcome.problem else 'ok':4} {each:4} {name:16} {report(outcome)}")
    if not device and not targets.gpu_present():
        console.say("No NVIDIA GPU is present, so the GPU kernels were not run.")
    return Exit.FAILED if problems else Exit.OK


def report(outcome: Hunt | Checked) -> str:
    if isinstance(outcome, Checked):
        found = (f"{describe(each.case, each.interface)}; {each.title}" for each in outcome.findings)
        return "; ".join(filter(None, (headline(outcome.rows), *found, outcome.problem)))
    cases = count(outcome.cases, "case")
    if not outcome.findings:
        return f"{outcome.problem or 'no finding'} in {cases}"
    finding = outcome.findings[0]
    spread = finding.evidence.algorithms and f"algo {finding.case.algo}: {finding.evidence.algorithms}"
    notes = (spread, finding.evidence.rate, finding.title, outcome.problem or verify.status(verify.best(finding)))
    shrunk = f"{count(finding.evidence.steps, 'step')} to shrink: {describe(finding.case)}"
    return "; ".join((f"{cases} to find, {shrunk}", *(str(note) for note in notes if note)))
