import click

from gemmfuzz import selftest as planted
from gemmfuzz.cli import Exit
from gemmfuzz.cli.console import Console, count, describe, difference
from gemmfuzz.cli.options import SEED, interruptible, max_faults_option
from gemmharness import targets
from gemmharness.budget import Budget


@click.command()
@click.option("--seed", type=SEED, metavar="N", default=0, show_default=True)
@max_faults_option
def selftest(seed: int, max_faults: int) -> Exit:
    """Check that planted faults are found and a correct kernel is not accused."""
    console, budget, problems = Console(), interruptible(Budget(max_faults=max_faults)), 0
    for device in ("cuda", "cpu") if targets.gpu_present() else ("cpu",):
        for outcome in planted.selftest(device, seed, budget):
            problems += outcome.problem is not None
            detail = outcome.problem or "no finding"
            if outcome.findings and (control := outcome.findings[0].control) and not outcome.problem:
                case = outcome.findings[0].case
                detail = f"{describe(case)}; control {difference(case, control)}"
            state = "FAIL" if outcome.problem else "ok"
            console.say(
                f"{state:4} {device:4} {outcome.planted.name:10} after {count(outcome.cases, 'case')}: {detail}"
            )
    if not targets.gpu_present():
        console.say("No NVIDIA GPU is present, so the GPU kernels were not run.")
    return Exit.FAILED if problems else Exit.OK
