"""Functions with declared tensors, for tests."""

import shutil
import subprocess
from contextlib import contextmanager

from conftest import ROOT
from gemmharness.harness import Harness, Options, find_target
from gemmharness.model import change, least_call

DATA = ROOT / "tests" / "data" / "declared"
FUNCTIONS = DATA / "functions.py"


def build(folder, fault="NONE"):
    """The starters for the host, each with that fault if it can have it. Gives their Python file."""
    folder.mkdir(exist_ok=True)
    fast = [] if fault in ("NONE", "ORDER") else ["-fassociative-math", "-fno-signed-zeros", "-fno-trapping-math"]
    flags = ["-O3", "-ffp-contract=off", *fast, "-shared", "-fPIC", f"-DFAULT={fault}"]
    subprocess.run(["cc", *flags, DATA / "kernels.c", "-o", folder / "kernels.so", "-lm"], check=True)
    return shutil.copy(DATA / "kernels.py", folder)


@contextmanager
def running(name, file=FUNCTIONS, **options):
    """Gives a function that runs a case with some fields changed. A keyword `x0` stands for `x.stride(0)`."""
    with Harness(find_target(f"{file}:{name}"), Options(**options)) as harness:
        (domain,) = harness.description.domains
        plainest = {each.name: domain.values(each)[0] for each in domain.operator.parameters}

        def case(**fields):
            named = {f"{key[:-1]}.stride({key[-1]})" if key[-1].isdigit() else key: x for key, x in fields.items()}
            return change(least_call(domain.operator), plainest | named)

        def run(**fields):
            return harness.run(case(**fields))

        run.case, run.harness = case, harness
        yield run
