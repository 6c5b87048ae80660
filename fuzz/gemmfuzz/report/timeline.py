"""Coverage over time. A target's campaigns are laid end to end."""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

from gemmfuzz.report.contents import CampaignRow
from gemmfuzz.store.record import Sample, thin

_POINTS = 300
_MOST_MARKS = 30  # beyond this, the marks between campaigns would hide the line
_TITLES = {
    "features": "Features reached",
    "kernels": "Kernels reached",
    "cases": "Cases checked",
    "findings": "Findings that fail",
}


class Chart(NamedTuple):
    title: str
    first: int
    last: int
    top: int
    points: list[tuple[float, float]]  # in percent, from the top left


class Timeline(NamedTuple):
    seconds: float
    cases: int
    resumed: list[float]  # in percent: where each campaign after the first starts
    charts: list[Chart]


def timeline(campaigns: list[CampaignRow]) -> Timeline:
    *starts, seconds = accumulate((each.last.seconds for each in campaigns), initial=0.0)
    *earlier, cases = accumulate((each.last.cases for each in campaigns), initial=0)
    history = [
        Sample(start + each.seconds, before + each.cases, *each[2:])
        for campaign, start, before in zip(campaigns, starts, earlier, strict=True)
        for each in campaign.history
    ]
    if not seconds:
        return Timeline(seconds, cases, [], [])
    history = thin(history, _POINTS) if len(history) > _POINTS else history
    resumed = [round(100 * start / seconds, 2) for start in starts[1:]] if len(starts) <= _MOST_MARKS else []
    names = [name for name in _TITLES if name in ("features", "cases") or any(getattr(x, name) for x in history)]
    return Timeline(seconds, cases, resumed, [_chart(name, history, seconds) for name in names])


def _chart(name: str, history: list[Sample], seconds: float) -> Chart:
    values = [getattr(each, name) for each in history]
    top = _round_above(max(values))
    points = [
        (round(100 * each.seconds / seconds, 2), round(100 - 100 * value / top, 2))
        for each, value in zip(history, values, strict=True)
    ]
    if name == "findings":  # there is no such thing as half a finding
        points = [points[0], *(each for (_, y), point in pairwise(points) for each in ((point[0], y), point))]
    return Chart(_TITLES[name], values[0], values[-1], top, points)


def _round_above(value: int) -> int:
    """A round number whose half is whole."""
    power: int = 10 ** int(math.log10(max(value, 1)))
    return next(top for step in (1, 2, 3, 4, 6, 8, 10) if (top := step * power) >= value and top % 2 == 0)
