"""One search, a batch at a time. It steers round what the campaign knows, and reports what it does not."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from gemmfuzz.campaign.messages import Covered, Met, SearchConfig, StepRequest, StepResult
from gemmfuzz.campaign.pipeline import BATCH_SECONDS, Pipeline
from gemmfuzz.campaign.plan import Plan
from gemmfuzz.campaign.supply import Launch, Supply
from gemmfuzz.findings.conditions import Conditions
from gemmfuzz.generate import coverage
from gemmfuzz.generate.stretch import shape
from gemmfuzz.rerun.algorithms import Configured, is_recommended
from gemmfuzz.rerun.stored import Ran, failure_of
from gemmfuzz.space.bands import case_bands
from gemmfuzz.space.family import family
from gemmfuzz.store.caselines import CaseLine
from gemmfuzz.triage.blame import Blame, Doubt
from gemmharness.harness import Harness
from gemmharness.model import BOTH_SIDES, Call, Stopped, Verdict, objection
from gemmharness.model.requests import ALL_OPEN
from gemmharness.model.stopwatch import summed
from gemmharness.operators import casefile
from gemmharness.process import interpreter

_SMALLEST_BATCH = 4  # at the start and after a crash, which makes the rest of its batch wait
_GROWTH = 4  # from one batch to the next
_GRACE_SECONDS = 1  # past a deadline, to tell whether a failure is a bug that is already found
FREE_CRASHES = 8  # that a pair's known crashes may cost
BATCHES_PER_CRASH = 2  # and then one for so many full batches, which take a few times as long as replacing a worker
_MOST_PARKED = 16_384
WARY_CASES = 32_768  # after a crash in a kernel family, for which another is expected there


class Searcher:
    _pipeline: Pipeline  # once it has begun

    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self._supply: Supply | None = None
        self._parked: list[Launch] = []  # until a crash is understood, or memory is given back
        self._suspected = 0  # how many of them wait for a crash
        self._size, self._at_shared_crashes = _SMALLEST_BATCH, 0
        self._reached: set[int] = set()
        self._known: dict[str, list[tuple[int, Conditions]]] = {}  # by family, each with its place in the request
        self._overflowing: set[str] = set()  # the families that have failed at a boundary
        self._considered = 0  # cases, launched or not
        self._wary_until: dict[str, int] = {}  # that count, for each family that has cost a worker
        self._request = StepRequest(0, 0, 0, 0, 0, (), frozenset(), ALL_OPEN, ())

    def recall(self, lines: Sequence[CaseLine], plan: Plan, memory: int) -> list[Covered]:
        self._harness.confine(memory)
        reached = []
        for line in lines:
            self._harness.budget.check()
            case = line.case()
            if not objection(plan.domains, case) and isinstance(placed := self._harness.place(case), Call):
                kernels = self._harness.probe(placed)
                reached.append(Covered(line.text, coverage.features(case, kernels), kernels))
        return reached

    def begin(self, config: SearchConfig) -> None:
        interpreter.tune()
        self._supply = Supply(self._harness, config)
        self._pipeline = Pipeline(self._harness, self._supply)

    def end(self) -> None:
        if self._supply:
            self._supply.close()

    def step(self, request: StepRequest) -> StepResult:
        result, harness, pipeline = StepResult(), self._harness, self._pipeline
        assert self._supply
        surveying = harness.spent().get("probe", 0)  # since the last step; the rest was for triage
        self._hear(request)
        with self._whole_memory():
            finish = pipeline.advance(result, request.closed)
        launches, expected = self._take(result)

        def prepare() -> None:
            with self._whole_memory():
                finish()
                pipeline.draw(result, self._size, request.seconds)

        if launches:
            cases = [each.case for each in launches]
            self._judge(launches, self._run(cases, expected, prepare), result)
        else:
            prepare()
        self._supply.settle(pipeline, result.tally)
        result.tally.unheld |= harness.oversight.unheld if harness.oversight else set()
        result.parked, result.notes = self._suspected, harness.drain()
        result.spent = summed(harness.spent(), {"probe": surveying})
        return result

    def _run(self, cases: list[Call], expected: set[int], meanwhile: Callable[[], None]) -> list[Verdict | None]:
        harness = self._harness
        collect = harness.batch(cases, expected, self._request.spares, self._pipeline.upcoming)
        early = collect() if harness.asks_to_place else None
        try:
            with suppress(Stopped):  # the next step meets the same stop, and this one's failures must not be lost
                meanwhile()
        finally:
            verdicts = early or collect()  # or its answer would be taken for that of the next request
        return verdicts

    @contextmanager
    def _whole_memory(self) -> Iterator[None]:
        """What is skipped must not depend on whether triage has borrowed some."""
        self._harness.confine(self._request.memory)
        try:
            yield
        finally:
            self._harness.confine(self._request.memory - self._request.lent)

    def _hear(self, request: StepRequest) -> None:
        assert self._supply
        self._supply.foreign.update(each for each in request.features if each not in self._reached)
        self._reached.update(request.features)
        self._known = {}
        for index, known in enumerate(request.conditions):
            self._known.setdefault(known.family, []).append((index, known))
        self._overflowing.update(known.family for known in request.conditions if known.region)
        if (request.suspects, request.lent) != (self._request.suspects, self._request.lent):
            self._pipeline.ready += self._parked
            self._parked, self._suspected = [], 0
        self._request = request

    def _take(self, result: StepResult) -> tuple[list[Launch], set[int]]:
        """The next batch, and which of its cases a known bug will make fail."""
        launches: list[Launch] = []
        expected, seconds, ready = set(), 0.0, self._pipeline.ready
        while ready and len(launches) < min(self._size, self._request.most) and seconds < BATCH_SECONDS:
            launch, self._considered = ready.popleft(), self._considered + 1
            if (steered := self._steer(launch, result)) and not self._park(steered, result):
                if self._is_expected_to_fail(steered):
                    expected.add(len(launches))
                launches.append(steered)
                seconds += launch.seconds
        return launches, expected

    def _steer(self, launch: Launch, result: StepResult) -> Launch | None:
        """Keeps a case from losing the worker to a known bug: by its placement, or by not running it."""
        name, algo = family(launch.kernels), launch.case.algo
        has_since_closed = self._request.closed.covers(algo) and not launch.closed.covers(algo)
        if has_since_closed and not is_recommended(self._harness, launch.case):
            result.tally.avoid(launch.case)
            return None
        for index, known in self._known.get(name, ()):
            if known.avoids(launch.case, name) and not self._may_have_grown(known):
                _hit(result, index, launch)
                if (spared := known.spare(launch.case)) is None:
                    result.tally.avoid(launch.case)
                    return None
                launch = launch._replace(offer=spared, case=spared)  # it would crash under its own placement
        if (cautious := self._request.cautious) and self._may_crash(launch, name):
            result.tally.avoid(launch.case)
            return None
        may_wrap = name in self._overflowing and case_bands(launch.case)
        if (cautious or may_wrap) and self._harness.admission.could_fold(launch.case):
            # A wrapped address then gives a wrong result, which costs no worker.
            assert launch.case.placement
            return launch._replace(case=launch.case.placed(replace(launch.case.placement, guard="fold", flush=())))
        return launch

    def _may_crash(self, launch: Launch, name: str) -> bool:
        """At a known crash, however wide its conditions; or somewhere new in code that has lately crashed."""
        if any(known.fatal and known.met_by(launch.case, name) for _, known in self._known.get(name, ())):
            return True
        return self._considered < self._wary_until.get(name, 0) and not self._reached.issuperset(launch.features)

    def _may_have_grown(self, known: Conditions) -> bool:
        """Some cases at a crash that both of a pair have are still run, since OLD may pass them."""
        is_shared = known.side == BOTH_SIDES
        self._at_shared_crashes += is_shared
        spacing = BATCHES_PER_CRASH * self._harness.spec.device.batch
        return is_shared and (self._at_shared_crashes <= FREE_CRASHES or not self._at_shared_crashes % spacing)

    def _park(self, launch: Launch, result: StepResult) -> bool:
        request = self._request
        waits = suspected = any(each.resembles(Configured(launch.case, launch.kernels)) for each in request.suspects)
        if not waits and request.lent:
            waits = isinstance(self._harness.place(launch.case, exactly=True, in_domain=True), Verdict)
        if waits and len(self._parked) < _MOST_PARKED:
            self._parked.append(launch)
            self._suspected += suspected
        elif waits:
            (result.tally.avoid if suspected else result.tally.put_off)(launch.case)
        return waits

    def _is_expected_to_fail(self, launch: Launch) -> bool:
        """Past a known threshold, where a failure may have any symptom. Of a pair, at a known crash of OLD."""
        name = family(launch.kernels)
        likely = (x for _, x in self._known.get(name, ()) if (x.fatal if x.side.name == "OLD" else x.region))
        return any(x.side.name != "NEW" and x.met_by(launch.case, name) for x in likely)

    def _judge(self, launches: list[Launch], verdicts: list[Verdict | None], result: StepResult) -> None:
        assert self._supply
        tally, imported, oversight = result.tally, self._supply.imported, self._harness.oversight
        unjudged = [x for x, verdict in zip(launches, verdicts, strict=True) if not verdict]
        self._pipeline.ready.extendleft(reversed(unjudged))
        crashed = any(verdict and verdict.fatal for verdict in verdicts)
        self._size = _SMALLEST_BATCH if crashed else min(_GROWTH * self._size, self._harness.spec.device.batch)
        judged = [(launch, verdict) for launch, verdict in zip(launches, verdicts, strict=True) if verdict]
        steps = oversight.steps([(x.case, verdict) for x, verdict in judged]) if oversight and not crashed else None
        failed = []  # they need the worker, which is surveying the next batch
        for (launch, verdict), taken in zip(judged, steps or [()] * len(judged), strict=True):
            case, before = launch.case, tally.cases
            tally.count(case, verdict)
            if verdict.side.name != "OLD":
                tally.refusals.count(case, verdict)
            if tally.cases > before and imported.holds(case):
                result.shapes.add(shape(case))
                result.stretched += launch.stretched
            features = [*launch.features, *coverage.of_steps(taken)]
            self._supply.ran(launch.serial, [] if verdict.fatal else features)
            if verdict.passed:
                self._keep(launch, features, result)
            elif verdict.failed:
                if verdict.fatal:
                    self._wary_until[family(launch.kernels)] = self._considered + WARY_CASES
                    self._pipeline.drop_variants(launch)
                failed.append((tally.cases, launch, verdict))
            elif verdict.kind in ("flaky", "error"):
                (result.flaky if verdict.kind == "flaky" else result.errors).append(case)
        self._account(failed, result)

    def _keep(self, launch: Launch, features: list[int], result: StepResult) -> None:
        if not self._reached.issuperset(features):
            self._reached.update(features)
            line = casefile.to_line(launch.offer.configured(launch.case.algo))
            result.reached.append(Covered(line, features, launch.kernels))

    def _account(self, failed: list[tuple[int, Launch, Verdict]], result: StepResult) -> None:
        """Puts each failure, which comes with its number, down to a known bug, or else reports it."""
        harness, conditions = self._harness, self._request.conditions
        failures = [failure_of(harness, Ran(launch.case, verdict, launch.kernels)) for _, launch, verdict in failed]
        self._overflowing.update(each.family for each in failures if case_bands(each.case))
        blames = {each.side: Blame(harness.focused(each.side), conditions) for each in failures}
        for side, blame in blames.items() if failures[1:] else ():
            with suppress(Stopped):
                blame.rehearse(each for each in failures if each.side == side)
        for (number, launch, verdict), failure in zip(failed, failures, strict=True):
            try:
                with harness.budget.grace(_GRACE_SECONDS):
                    culprit = blames[failure.side].culprit(failure)
            except Stopped:  # the next step meets the same stop, and this one's other failures must not be lost
                culprit = next((each for each in conditions if each.explains(failure) and not each.marked), None)
            if isinstance(culprit, Doubt):
                result.failures.append(Met(number, culprit.survivor, doubted=True))
            elif culprit is None or (verdict.fatal and not culprit.fatal):
                result.failures.append(Met(number, failure, doubted=False))
            else:
                index = next(at for at, each in enumerate(conditions) if each is culprit)
                result.accounted[index] += 1
                _hit(result, index, launch)


def _hit(result: StepResult, index: int, launch: Launch) -> None:
    result.hits[index] = (result.hits.get(index, (0,))[0] + 1, Configured(launch.case, launch.kernels))
