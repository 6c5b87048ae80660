"""The harness on an NVIDIA GPU. Importing this package is safe anywhere; its modules need CuPy."""

from typing import TYPE_CHECKING

from gemmharness.model import CannotTest

if TYPE_CHECKING:
    from gemmharness.backends.cuda.backend import GpuBackend

_NEEDS = "this needs an NVIDIA GPU, and gemmfuzz with its cuda13 extra (cuda12 for an older driver)"


def open_backend() -> "GpuBackend":
    try:
        from gemmharness.backends.cuda.backend import GpuBackend

        return GpuBackend()
    except ImportError as error:
        raise CannotTest(f"the GPU cannot be used: {_first_line(error)}; {_NEEDS}") from None
    except Exception as error:  # CuPy, NVRTC and the driver each have their own
        raise CannotTest(f"the GPU cannot be used: {_first_line(error)}") from None


def find_library(name: str) -> str:
    """The path of one of NVIDIA's libraries, from a wheel or an installed toolkit."""
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return str(load_nvidia_dynamic_lib(name).abs_path)
    except (ImportError, RuntimeError):
        raise CannotTest(f"{name} was not found; {_NEEDS}, or the library as {name.lower()}:PATH") from None


def _first_line(error: Exception) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip("= ")), type(error).__name__)
