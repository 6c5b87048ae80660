"""Searches outside the campaign's own process: in others on this machine, or on a Ray cluster."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace

from gemmfuzz.campaign.post import Station
from gemmfuzz.stations import cluster
from gemmfuzz.stations.process import ProcessStation
from gemmfuzz.stations.remote import RemoteStation
from gemmharness.budget import Budget
from gemmharness.errors import BadInput, CannotTest, OutOfReach
from gemmharness.harness import Harness, Options
from gemmharness.targets import Spec
from gemmharness.units import show_bytes

_TRIES = 3


@contextmanager
def open_stations(
    spec: Spec, options: Options, budget: Budget, workers: int | None, devices: Sequence[str], ray: str | None
) -> Iterator[tuple[Harness, Sequence[Station]]]:
    """A harness for the target, and the stations, of which there are none if the harness is all it takes."""
    if workers and workers < len(devices):
        raise BadInput(f"--workers {workers} leaves some of the {len(devices)} devices idle; name fewer devices")
    with ExitStack() as stack:
        stations: Sequence[RemoteStation]
        if ray is not None:
            stations = stack.enter_context(cluster.stations(ray, spec, options, budget, workers))
        elif (count := workers or len(devices)) > 1:
            places = devices or [""]
            stations = [ProcessStation(at, places[at % len(places)], spec, options, budget) for at in range(count)]
        else:
            yield stack.enter_context(Harness(spec, options, budget)), ()
            return
        for station in stations:
            stack.enter_context(closing(station))
        harness = _open_first(stations[0])
        _check_shares(harness, max(Counter(station.device for station in stations).values()))
        yield harness, stations


def _open_first(station: Station) -> Harness:
    for _ in range(_TRIES - 1):
        with suppress(OutOfReach):
            return station.open()[0]
    return station.open()[0]


def _check_shares(harness: Harness, sharing: int) -> None:
    whole = harness.admission.memory
    try:
        replace(harness.admission, memory=whole // sharing)
    except CannotTest as error:
        raise CannotTest(f"{sharing} workers share {show_bytes(whole)}, and {error} or lower --workers") from None
