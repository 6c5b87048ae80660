"""cuBLASLt's configurations: those that its heuristic recommends, and all others that it accepts.

A configuration is held as its attributes, because the library's own structure does not survive a change of version.
"""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from ctypes import byref, c_int, c_size_t, c_uint32, c_void_p, sizeof
from typing import Any, NamedTuple

from gemmharness.model import Algo, Refused
from gemmharness.targets.cublaslt.api import CLUSTER_SHAPES, CONFIG, EPILOGUES, AlgoStruct, Cap, HeuristicResult
from gemmharness.targets.cublaslt.problem import Descriptors
from gemmharness.targets.nvidia import USUAL_WORKSPACE, WORKSPACES, Library

_MOST_RESULTS = 128
_MOST_VALUES = 2048  # of a capability that is a list
_ATTEMPTS = 24
_VARIED = ("tile", "stages", "splitk", "reduction", "swizzle", "custom", "cluster")
_REDUCTIONS = (1, 2, 4)  # in place, in the compute type, in the output type


class Capabilities(NamedTuple):
    """What one algorithm id says that it can do."""

    choices: dict[str, Sequence[int]]
    splits: bool
    batches: bool
    separate_d: bool
    epilogues: int
    alignments: list[int]

    def snap(self, wish: Mapping[str, int]) -> dict[str, int]:
        """Keeps each value that is legal. Any other is taken as an index into the legal ones."""
        config = {"id": wish["id"], "inner": wish.get("inner", 0), "spare": wish.get("spare", 0)}
        config |= {name: _snap(wish.get(name, 0), values) for name, values in self.choices.items()}
        splits = wish.get("splitk", 1)
        return config | ({"splitk": splits} if self.splits and config["reduction"] and splits > 1 else {"reduction": 0})

    def suits(self, problem: Descriptors) -> bool:
        case, epilogue = problem.case, EPILOGUES[problem.case.epilogue]
        pairs = zip(problem.operands, problem.alignments, self.alignments, strict=True)
        return (
            (self.batches or case.batch == 1)
            and (self.separate_d or case.ldd is None)
            and (case.epilogue == "none" or self.epilogues & epilogue == epilogue)
            and all(math.gcd(has, x.ld * x.dtype.size) >= needs for x, has, needs in pairs)
        )


class Space:
    def __init__(self, library: Library, handle: c_void_p) -> None:
        self._library, self._handle = library, handle
        self._by_types: dict[tuple[int, ...], dict[int, Capabilities]] = {}

    def recommended(self, problem: Descriptors, workspace: int) -> list[Algo]:
        if workspace not in problem.recommended:
            problem.recommended[workspace] = self._heuristic(problem, workspace)
        return problem.recommended[workspace]

    def _heuristic(self, problem: Descriptors, workspace: int) -> list[Algo]:
        results, count = (HeuristicResult * _MOST_RESULTS)(), c_int()
        self._library.call(
            "MatmulAlgoGetHeuristic", self._handle, problem.operation, *problem.layouts, problem.preference(workspace),
            _MOST_RESULTS, results, byref(count),
        )  # fmt: skip
        found = (_algo(self._read(each.algo), each.workspace) for each in results[: count.value] if not each.state)
        return list(dict.fromkeys(found))

    def near(self, problem: Descriptors, wish: Mapping[str, int], limit: int) -> Algo | None:
        """The first configuration that the library accepts, among those ever further from `wish`."""
        by_id = {id_: each for id_, each in self._all(problem).items() if each.suits(problem)}
        for attempt in self._attempts(problem, wish, by_id, limit) if by_id else ():
            if able := by_id.get(attempt["id"]):
                algo = self.checked(problem, able.snap(attempt))
                if algo and algo.get("workspace", 0) - algo.get("spare", 0) <= limit:
                    return algo
        return None

    def _attempts(
        self, problem: Descriptors, wish: Mapping[str, int], by_id: Mapping[int, Capabilities], limit: int
    ) -> Iterator[dict[str, int]]:
        """Legal configurations are sparse, so those that fail are followed by ones beside a recommended one."""
        chance = random.Random(hash(tuple(wish.values())))
        attempt = {**wish, "id": _snap(wish["id"], list(by_id))}
        for _ in range(_ATTEMPTS):
            yield attempt
            for name in chance.sample(_VARIED, 3):
                attempt[name] = chance.randrange(1 << 16) if name in ("tile", "stages") or chance.random() < 0.3 else 0
            attempt["splitk"] = min(attempt.get("splitk", 1), wish.get("splitk", 1))
        recommended = self.recommended(problem, limit)
        for _ in range(4 * _ATTEMPTS if recommended else 0):
            varied = {name: chance.randrange(1 << 16) for name in chance.sample(_VARIED, chance.randint(1, 2))}
            start = chance.choice(recommended)
            attempt = {
                **start,
                **varied,
                "splitk": wish.get("splitk", 1) if "splitk" in varied else start.get("splitk", 1),
            }
            if (able := by_id.get(start["id"])) and _key(able.snap(attempt)) != _key(start):
                yield attempt

    def listed(self, problem: Descriptors, config: Mapping[str, int], limit: int) -> Algo | None:
        """`checked`, for one that its algorithm lists for such a problem, and whose workspace is within the limit."""
        able = self._all(problem).get(config["id"])
        if not able or not able.suits(problem) or _key(able.snap(config)) != _key(config):
            return None
        algo = self.checked(problem, config)
        return algo if algo and algo.get("workspace", 0) <= limit else None

    def checked(self, problem: Descriptors, config: Mapping[str, int]) -> Algo | None:
        try:
            return _algo(config, self.build(problem, config)[1] + config.get("spare", 0))
        except Refused:
            return None

    def recommends(self, problem: Descriptors, config: Mapping[str, int], needed: int) -> int | None:
        """The first of the usual limits on the workspace under which the heuristic does."""
        algo = _algo(config, needed).without("spare")
        limits = (max(needed, USUAL_WORKSPACE), *(limit for limit in WORKSPACES if limit >= needed))
        with suppress(Refused):
            return next((limit for limit in limits if algo in self.recommended(problem, limit)), None)
        return None

    def build(self, problem: Descriptors, config: Mapping[str, int]) -> tuple[Any, int]:
        """The library's structure, and the workspace that it needs. Raises Refused unless it suits the problem."""
        if (key := _key(config)) not in problem.built:
            problem.built[key] = self._build(problem, config)
        return problem.built[key]

    def _build(self, problem: Descriptors, config: Mapping[str, int]) -> tuple[Any, int]:
        able = self._all(problem).get(config["id"])
        if not able:
            raise Refused(f"this cuBLASLt has no algorithm {config['id']} for {problem.case.types}")
        # cublasLtMatmulAlgoCheck does not see the pointers.
        if any(has < needs for has, needs in zip(problem.alignments, able.alignments, strict=True)):
            raise Refused(f"algorithm {config['id']} needs better aligned operands")
        algo, result, functions = self._initial(problem.codes, config["id"]), HeuristicResult(), self._library.functions
        for attribute, (name, (kind, default)) in enumerate(CONFIG.items()):
            if attribute and config.get(name, default) != default:
                value = kind(config[name])
                changed = functions["MatmulAlgoConfigSetAttribute"](algo, attribute, byref(value), sizeof(value))
                if changed != 0 or value.value != config[name]:
                    raise Refused(f"cuBLASLt does not accept {name} = {config[name]:,}")
        if functions["MatmulAlgoCheck"](self._handle, problem.operation, *problem.layouts, algo, byref(result)):
            raise Refused("cublasLtMatmulAlgoCheck does not accept the configuration for this case")
        # Nor does it hold a configuration to all that the algorithm lists.
        listed = able.suits(problem) and _key(able.snap(config)) == _key(config)
        if not listed and self.recommends(problem, config, result.workspace) is None:
            raise Refused(f"algorithm {config['id']} does not list those settings, or does not take such a case")
        return algo, result.workspace

    def _all(self, problem: Descriptors) -> dict[int, Capabilities]:
        if (codes := problem.codes) not in self._by_types:
            ids, count = (c_int * _MOST_VALUES)(), c_int()
            self._library.call("MatmulAlgoGetIds", self._handle, *codes, _MOST_VALUES, ids, byref(count))
            self._by_types[codes] = {
                id_: self._capabilities(self._initial(codes, id_)) for id_ in sorted(ids[: count.value])
            }
        return self._by_types[codes]

    def _initial(self, codes: tuple[int, ...], id_: int) -> Any:
        algo = AlgoStruct()
        self._library.call("MatmulAlgoInit", self._handle, *codes, id_, algo)
        return algo

    def _capabilities(self, algo: Any) -> Capabilities:
        def values(cap: int) -> list[int]:
            size, get = c_size_t(), "MatmulAlgoCapGetAttribute"
            self._library.call(get, algo, cap, None, 0, byref(size))
            found = (c_uint32 * (size.value // 4))()
            if size.value:
                self._library.call(get, algo, cap, found, size.value, byref(size))
            return list(found) or [0]

        def value(cap: int) -> int:
            return values(cap)[0]

        choices: dict[str, Sequence[int]] = {
            "tile": values(Cap.TILE_IDS),
            "stages": values(Cap.STAGES_IDS),
            "reduction": [each for each in _REDUCTIONS if each & value(Cap.REDUCTION_SCHEME_MASK)] or [0],
            "swizzle": range(value(Cap.CTA_SWIZZLING_SUPPORT) + 1),
            "custom": range(value(Cap.CUSTOM_OPTION_MAX) + 1),
            "cluster": range(CLUSTER_SHAPES),
        }
        flags = (Cap.SPLITK_SUPPORT, Cap.STRIDED_BATCH_SUPPORT, Cap.OUT_OF_PLACE_RESULT_SUPPORT)
        splits, batches, separate_d = (bool(value(cap)) for cap in flags)
        alignments = [value(Cap.MIN_ALIGNMENT_A_BYTES + index) for index in range(4)]
        return Capabilities(choices, splits, batches, separate_d, value(Cap.EPILOGUE_MASK), alignments)

    def _read(self, algo: Any) -> dict[str, int]:
        config = {}
        for attribute, (name, (kind, _)) in enumerate(CONFIG.items()):
            value, size = kind(), c_size_t()
            self._library.call("MatmulAlgoConfigGetAttribute", algo, attribute, byref(value), sizeof(kind), byref(size))
            config[name] = value.value
        return config


def _snap(wish: int, choices: Sequence[int]) -> int:
    return wish if wish in choices else choices[wish % len(choices)]


def _key(config: Mapping[str, int]) -> tuple[int | None, ...]:
    return tuple([config.get(name, default) for name, (_, default) in CONFIG.items()])


def _algo(config: Mapping[str, int], workspace: int) -> Algo:
    given = {name: config[name] for name, (_, default) in CONFIG.items() if config.get(name, default) != default}
    sizes = {"spare": config.get("spare", 0), "workspace": workspace}
    return Algo.trusted(given | {name: size for name, size in sizes.items() if size})
