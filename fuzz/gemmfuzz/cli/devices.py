"""`--devices`: which GPUs to use. They are numbered as a CUDA program started here would number them."""

import os

from gemmharness import targets
from gemmharness.model import BadInput, CannotTest, shown
from gemmharness.targets import Spec


def choose(text: str | None, *specs: Spec) -> list[str]:
    """Each as CUDA_VISIBLE_DEVICES would name it. This process, and all it starts, then sees only the first."""
    if text is None:
        return []
    names = [name.strip().lower() for name in text.split(",")]
    if names != ["all"] and not all(name.isascii() and name.isdigit() and len(name) < 5 for name in names):
        raise BadInput(f"--devices takes GPU numbers such as 0,1, or all, not {shown(text)}")
    if all(spec.device.is_host for spec in specs):
        raise BadInput(f"--devices names GPUs, and {specs[0]} runs on the CPU")
    if not (visible := targets.visible_gpus()):
        raise CannotTest("--devices names GPUs, and no NVIDIA GPU is visible")
    numbers = range(len(visible)) if names == ["all"] else list(dict.fromkeys(map(int, names)))
    if max(numbers) >= len(visible):
        raise BadInput(f"there is no GPU {max(numbers)}: the last that is visible is {len(visible) - 1}")
    os.environ["CUDA_VISIBLE_DEVICES"] = visible[numbers[0]]
    return [visible[number] for number in numbers]
