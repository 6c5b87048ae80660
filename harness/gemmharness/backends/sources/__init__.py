"""Source code that is compiled at run time, for the GPU or the host."""

from importlib.resources import files

ON_GPU = "#define ANYWHERE static __device__ inline\n"
ON_HOST = "#define ANYWHERE static inline\n"


def source(*names: str) -> str:
    """The named files as one text, since NVRTC has no include path of its own."""
    return "\n".join(files(__name__).joinpath(name).read_text(encoding="utf-8") for name in names)
