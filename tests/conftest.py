import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from gemmharness.harness import Harness
from gemmharness.model import DEVICES, HOST, Device
from gemmharness.targets import gpu_present, planted_build

ROOT = Path(__file__).parents[1]

# Tests take OpenBLAS for a correct library, but its AVX-512 kernels have real overflows (see docs/trophies.md).
if "avx512" in Path("/proc/cpuinfo").read_text():
    os.environ.setdefault("OPENBLAS_CORETYPE", "Haswell")

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # tests start thousands of workers, and NumPy's threads spin in each

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu_present():
        pytest.skip("needs an NVIDIA GPU; scripts/test-gpu runs these")


@pytest.fixture(scope="session", autouse=True)
def _compile_once(tmp_path_factory):
    """Many tests use the same kernel. Each gets a copy of a planted one, since some overwrite it."""
    build = planted_build.build

    @cache
    def built(function, on, source, _compiler):
        return build(function, on, tmp_path_factory.mktemp("planted"), source)

    def copy(function, on, folder, source=""):
        spec = built(function, on, source, os.environ.get("CC"))
        path = folder / Path(spec.argument).name
        path.unlink(missing_ok=True)  # as a linker does, for a worker may have it mapped
        return replace(spec, argument=str(shutil.copy(spec.argument, path)))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planted_build, "build", copy)
        patch.setenv("EMULATED_MODULES", str(tmp_path_factory.mktemp("emulated")))
        yield


@pytest.fixture
def emulated_gpu(monkeypatch):
    """Workers inherit sys.path, and so import the stand-ins for CuPy and the driver."""
    if not shutil.which("c++"):
        pytest.skip("the emulated GPU needs a C++ compiler")
    monkeypatch.syspath_prepend(ROOT / "tests" / "support" / "emulated_gpu")


@pytest.fixture
def costly_faults(monkeypatch):
    """The host's crashes are counted and rationed as a GPU's are."""
    hashes = {name: hash(each) for name, each in DEVICES.items()}
    monkeypatch.setattr(Device, "__hash__", lambda device: hashes[device.name])
    monkeypatch.setitem(vars(HOST), "costly_faults", True)


@pytest.fixture(params=["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "emulated":
        request.getfixturevalue("emulated_gpu")
    return "cpu" if request.param == "cpu" else "cuda"


@pytest.fixture(scope="session")
def wheel_site(tmp_path_factory):
    """A folder that holds what the wheel does."""
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT], check=True)
    shutil.unpack_archive(next(folder.glob("*.whl")), folder / "site", "zip")
    return folder / "site"


class Cli:
    """The real program, run in an empty folder. Unless told otherwise it sees no GPU, and skips the checklist."""

    def __init__(self, folder):
        self.folder = folder
        path = os.pathsep.join([str(ROOT / "fuzz"), str(ROOT / "harness"), os.environ.get("PYTHONPATH", "")])
        self.env = os.environ | {"PYTHONPATH": path.rstrip(os.pathsep), "CUDA_VISIBLE_DEVICES": ""}
        self.command = [sys.executable, "-m", "gemmfuzz"]

    def start(self, *arguments, **options):
        if arguments[:1] == ("run",) and "--checklist" not in arguments:
            arguments = ("run", "--checklist", "skip", *arguments[1:])
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [*self.command, *map(str, arguments)], cwd=self.folder, env=self.env, **pipes, **options
        )

    def __call__(self, *arguments, status, **options):
        process = self.start(*arguments, **options)
        process.out, process.err = process.communicate(timeout=500)
        assert process.returncode == status, process.out + process.err
        assert "Traceback" not in process.out + process.err
        return process

    def json(self, *arguments, status):
        return json.loads(self(*arguments, "--json", status=status).out)

    def write(self, name, data):
        (self.folder / name).write_text(json.dumps(data))
        return name


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture
def name_kernels(monkeypatch):
    """Gives a host target's cases the kernels that a function names."""

    def name(kernels):
        monkeypatch.setattr(Harness, "probe", lambda _, case: kernels(case))
        monkeypatch.setattr(Harness, "survey", lambda _, survey: [[(x.algo, kernels(x))] for x in survey.cases])

    return name
