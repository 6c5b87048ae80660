"""The seam that every pass works through: the best failure so far, and the test for the same bug.

A passing run costs a millisecond and a failing one may cost a worker. So passes offer candidates simplest first, and
the first that fails ends the pass.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice, takewhile

from gemmfuzz.findings.failure import Failure
from gemmfuzz.findings.symptom import BAD_VALUES, HANG
from gemmfuzz.findings.triggers import Trigger
from gemmfuzz.rerun.algorithms import Configured, admit_all, is_recommended, recommended
from gemmfuzz.rerun.contract import NotPromised, is_right_at_a_small_stride
from gemmfuzz.rerun.rate import first_pass, is_cheap
from gemmfuzz.space.edit import FEW_OUTPUTS, is_huge, large_strides, relax, with_flips, with_other_data
from gemmfuzz.space.family import families, family
from gemmfuzz.space.fit import as_declared
from gemmfuzz.space.order import simplicity
from gemmharness.guard.admission import is_dense
from gemmharness.harness import Harness
from gemmharness.model import PASS, Call, Verdict

MAX_SECONDS = 180
_PATIENCE = 0.2  # of the timeout, but a second at least; the shrunk case is confirmed with the whole of it
_MOST_OTHER_HANGS = 3
_MOST_DOUBTS = 8
MOST_FAULTS = 30  # on a GPU; a steady crash takes about half as many
_HEAVY_SECONDS = 0.05
_MOST_RUN_SECONDS = 2  # estimated, or a few times what the first failure took
_LARGEST_BATCH = 32  # of candidates
_OTHER_DATA = (2, 4, 6)  # bits of the seed
_TELLING_DATA = range(2, 16, 2)  # enough to tell whether some data hides a bug
_MORE_DATA = range(8, 128, 2)  # for an error near the tolerance, which may show in one set of ten


class Shrinker:
    def __init__(
        self, harness: Harness, failure: Failure, held: Collection[Trigger] = (), *, wary: bool = False
    ) -> None:
        self.harness = harness
        self.best, self.domain = failure, harness.domain(failure.case)
        self.held = held  # the triggers of other bugs, which no candidate may have
        self._wary = wary and failure.case.repeats == 1  # of failures that a steady bug did not cause
        self.steps = 0  # moves to a simpler case
        self.large: tuple[str, ...] = ()  # the lds and batch strides that the bug needs to be large
        self.pinned: tuple[str, ...] = ()  # the sizes that put it just past an edge, with the count first
        self.is_rounded = False  # it has been moved to such sizes, whether or not they were pinned
        self.seen_fresh: set[Call] = set()  # heavy cases that have failed as a worker's first
        self._most_seconds = max(_MOST_RUN_SECONDS, 3 * harness.estimate(failure.case))
        self._admitted: dict[Call, Configured | None] = {}
        self._recommended: dict[Call, bool] = {}
        self._offers: dict[Call, list[Configured]] = {}
        self._verdicts: dict[Call, Verdict] = {failure.case: failure.verdict}
        self._patience = min(max(_PATIENCE, 1 / harness.options.timeout), 1)
        self.costly_runs = 0  # GPU faults and hangs
        self._other_hangs = self._doubts = 0
        self._first = failure.case
        self._has_spent_its_faults = False  # only `adopt` sets it, so that later experiments are not cut short
        self._give_up = harness.budget.clock() + MAX_SECONDS

    @property
    def case(self) -> Call:
        return self.best.case

    @property
    def gave_up(self) -> str | None:
        """Why no more candidates are tried, once that is so."""
        if self._other_hangs >= _MOST_OTHER_HANGS:
            return "simpler cases hang"
        if self._has_spent_its_faults:
            return f"shrinking took {MOST_FAULTS} GPU faults"
        return "shrinking ran out of time" if self.harness.budget.clock() > self._give_up else None

    @property
    def is_heavy(self) -> bool:
        """Whether a run of the best case takes so long that passes must be sparing even with those that pass."""
        return self.harness.estimate(self.case) > _HEAVY_SECONDS

    @property
    def prefers_passes(self) -> bool:
        """Whether hundreds of passing runs cost less than a few failures. A user's function may compile for each."""
        is_quick = not (self.is_heavy or is_huge(self.case) or self.harness.description.interface)
        return is_quick and not is_cheap(self.harness, self.best.verdict)

    def adopt_first(
        self, candidates: Iterable[Call], *, any_symptom: bool = False, lazily: bool = False, sparingly: bool = False
    ) -> bool:
        """Moves to the first candidate that is simpler and shows the same bug. `lazily`, it reads none past that.

        `sparingly`, it stops at one that costs a GPU fault or hangs, and is not that bug.
        """
        bar = simplicity(self.case)
        declared = (each for given in candidates for each in self._trials(as_declared(given, self.domain)))
        free = (each for each in declared if all(each.sizes[size] == self.case.sizes[size] for size in self.pinned))
        simpler, size = (each for each in free if simplicity(each) < bar), 1
        while not self.gave_up and (batch := list(islice(simpler, size))):
            if batch[1:]:
                self._try_together(batch)
            for candidate in takewhile(lambda _: not self.gave_up, batch):
                for option in (each for each in self._configured(candidate) if simplicity(each.case) < bar):
                    if self.adopt(option, any_symptom=any_symptom):
                        return True
                    if sparingly and not is_cheap(self.harness, self._verdicts.get(option.case, PASS)):
                        return False
            size = 1 if lazily or self.is_heavy else min(2 * size, _LARGEST_BATCH)
        return False

    def _try_together(self, candidates: list[Call]) -> None:
        """Makes the runs that `adopt_first` would, up to the first failure, without a round trip for each."""
        self._admit_all([each for each in candidates if each not in self._admitted])
        bar, runs = simplicity(self.case), dict[Call, None]()
        for admitted in (each for candidate in candidates for each in self._configured(candidate)):
            if simplicity(placed := admitted.case) < bar and not self._is_held(placed) and self._may_be_same(admitted):
                known = self._verdicts.get(placed)
                if known.failed if known else is_huge(placed) or self.harness.estimate(placed) > _HEAVY_SECONDS:
                    break
                runs |= {} if known else {placed: None}
        verdicts = self.harness.run_while_passing(list(runs), patience=self._patience) if runs else []
        for placed, verdict in zip(runs, verdicts, strict=False):
            self._note(placed, verdict)

    def adopt(self, admitted: Configured, *, any_symptom: bool = False) -> bool:
        """Moves to a case if it shows the same bug, simpler or not."""
        self._has_spent_its_faults = self.harness.spec.device.costly_faults and self.costly_runs >= MOST_FAULTS
        if self._has_spent_its_faults or self._is_held(admitted.case) or not self.is_on_offer(admitted.case):
            return False
        failure = self.same_bug(admitted, any_symptom=any_symptom)
        if not failure or not self._is_promised(failure.case):
            return False
        self.best, self.steps = failure, self.steps + 1
        return True

    def is_on_offer(self, placed: Call) -> bool:
        """From a recommended configuration, there is no way to one that is not."""
        return not self._is_recommended(self.case) or self._is_recommended(placed)

    def admit(self, case: Call) -> Configured | None:
        """The case as it would run, with its kernels. None if it cannot, or would take far longer than the best."""
        if case not in self._admitted:
            self._admit_all([case])
        return self._admitted[case]

    def _admit_all(self, cases: list[Call]) -> None:
        has_windows = self.case.placement and self.case.placement.windows
        asked = map(self.harness.admission.windowed, cases) if has_windows else cases
        for case, found in zip(cases, admit_all(self.harness, asked), strict=True):
            self._admitted[case] = found if found and self.harness.estimate(found.case) <= self._most_seconds else None

    def family_of(self, case: Call) -> str | None:
        """None if it cannot run."""
        admitted = self.admit(case)
        return family(admitted.kernels) if admitted else None

    def run(self, placed: Call) -> Verdict:
        if placed not in self._verdicts:
            # A fresh worker saves confirming it.
            fresh = is_huge(placed) and (self.harness.spec.device.is_host or self.harness.is_fresh)
            verdict = self.harness.run(placed, fresh=fresh, patience=1 if is_huge(placed) else self._patience)
            self.seen_fresh.update([placed] if fresh and verdict.failed and verdict.kind != "hang" else [])
            self._note(placed, verdict)
        return self._verdicts[placed]

    def _note(self, placed: Call, verdict: Verdict) -> None:
        if self._wary and verdict.failed and is_cheap(self.harness, verdict):
            verdict = first_pass(self.harness, placed) or verdict
        self._verdicts[placed] = verdict
        self._other_hangs += verdict.kind == "hang" and self.best.symptom != HANG
        self.costly_runs += not is_cheap(self.harness, verdict)
        if verdict.failed and not large_strides(placed):
            self._doubt_the_promise()

    def _doubt_the_promise(self) -> None:
        """The first failure may have been promised only because a race passed. A few times, that is tested again."""
        if self._doubts < _MOST_DOUBTS and large_strides(self._first) and not self._is_recommended(self._first):
            self._doubts += 1
            if not is_right_at_a_small_stride(self.harness, self._first, self.harness.run):
                raise NotPromised

    def has_run(self, placed: Call) -> bool:
        return placed in self._verdicts

    def fails(self, case: Call) -> bool:
        admitted = self.admit(case)
        return admitted is not None and self.run(admitted.case).failed

    def same_bug(self, admitted: Configured, *, any_symptom: bool = False) -> Failure | None:
        placed, kernels = admitted
        if not self._may_be_same(admitted):
            return None
        failure = Failure(placed, self.run(placed), kernels)
        if not failure.verdict.failed or (failure.symptom == HANG) != (self.best.symptom == HANG):
            return None
        if self.large:
            # A wild address faults at one size and misreads at the next. It is the same bug while the same cure works.
            return None if self.fails(relax(placed, self.large)) else failure
        if {failure.symptom, self.best.symptom} <= set(BAD_VALUES) and _layout(placed) == _layout(self.case):
            return failure
        if {failure.unwritten, self.best.unwritten} == {False, True}:
            return None
        return failure if any_symptom or self.best.may_become(failure.symptom) else None

    def must_pass(self, case: Call) -> Iterator[Call]:
        """The cases that must pass before the case counts as right."""
        yield from with_other_data(case)
        yield from self.with_more_data(case)

    def with_more_data(self, case: Call) -> Iterator[Call]:
        """None, unless some data hides the bug even in the best case."""
        if self._may_be_tolerated(case) and any(self.run(x).passed for x in with_flips(self.case, _TELLING_DATA)):
            yield from with_flips(case, _MORE_DATA)

    def _may_be_same(self, admitted: Configured) -> bool:
        """Any of a call's kernels may be at fault, as where each group of a batch has its own."""
        is_related = family(admitted.kernels) in families(self.best.kernels)
        return is_related and all(map(admitted.case.axis, self.large))

    def _is_held(self, placed: Call) -> bool:
        return any(each.is_in(placed) for each in self.held)

    def _is_promised(self, placed: Call) -> bool:
        return self._is_recommended(placed) or is_right_at_a_small_stride(self.harness, placed, self.run)

    def _is_recommended(self, placed: Call) -> bool:
        if placed not in self._recommended:
            self._recommended[placed] = is_recommended(self.harness, placed)
        return self._recommended[placed]

    def _configured(self, case: Call) -> list[Configured]:
        """A change may rule out the case's configuration. Those recommended then take its place.

        While its algorithm can run, they are that one's alone: another algorithm may have another bug.
        """
        if (admitted := self.admit(case)) and self.is_on_offer(admitted.case):
            return [admitted]
        placed = self.harness.place(case) if "id" in case.algo and case.algo == self.case.algo else None
        offered = self._offers_for(placed) if isinstance(placed, Call) else []
        return [each for each in offered if not admitted or each.case.algo["id"] == case.algo["id"]]

    def _offers_for(self, placed: Call) -> list[Configured]:
        if placed not in self._offers:
            self._offers[placed] = sorted(recommended(self.harness, placed), key=lambda each: simplicity(each.case))
            self._recommended.update((each.case, True) for each in self._offers[placed])
        return self._offers[placed]

    def _trials(self, case: Call) -> Iterator[Call]:
        if is_dense(case) and not is_dense(self._first):  # no ring held one step, and each failure now costs a fault
            case = case.placed(self.harness.admission.plainest)
        yield case
        if self.best.symptom in BAD_VALUES and (case.output.elements <= FEW_OUTPUTS or self._may_be_tolerated(case)):
            yield from with_flips(case, _OTHER_DATA)

    def _may_be_tolerated(self, case: Call) -> bool:
        """Whether a small error may pass for rounding, and further runs are cheap. An overflow's error is not small."""
        if case.is_exact or self.best.symptom not in BAD_VALUES or self.large or is_huge(case) or is_huge(self.case):
            return False
        return not self.is_heavy and self.harness.estimate(case) <= _HEAVY_SECONDS


def _layout(case: Call) -> list[object]:
    """Which elements of its inputs a call reads, whatever they hold."""
    if not case.is_exact:
        return [x.dims for x in case.operands]
    extras = [x.name for x in case.tensors[len(case.operands) :] if x.role != "scratch"]
    return [*(x.dims for x in case.operands[:2]), case.product.relu, case.product.beta == 0, extras]
