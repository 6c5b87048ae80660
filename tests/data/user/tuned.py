"""Real Triton autotuners round kernels that only say what they were launched with."""

import triton

launched = []


def tuned(name, blocks, prune=None):
    def kernel(m): ...

    kernel.__name__, kernel.run = name, lambda m, **config: launched.append((name, config["BLOCK"], config["KIND"]))
    listed = [triton.Config({"BLOCK": block, "KIND": kind}) for block in blocks for kind in "xy"]
    pruning = prune and {"early_config_prune": prune}
    return triton.runtime.Autotuner(kernel, ["m"], listed, ["m"], None, None, prune_configs_by=pruning)


main = triton.runtime.Heuristics(tuned("main", (16, 64)), ["m"], {})
reduce = tuned("reduce", (8,))


def launch(m):
    main.run(m)


class Layer:
    @staticmethod
    def forward(m):
        reduce.run(m)
