"""A campaign's progress: a live view on a terminal, and a plain line now and then anywhere else."""

import math
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gemmfuzz.campaign.state import Progress
from gemmfuzz.cli.console import Console
from gemmharness.model import count, printable

LINE_SECONDS = 10
_BAR = 24  # characters
_RATE_SECONDS = 10  # over which the rate is taken


class Meter:
    def __init__(self) -> None:
        self._samples: deque[tuple[float, int]] = deque()

    def rows(self, progress: Progress) -> dict[str, list[str]]:
        rate, offered = self._rate(progress), max(progress.cases + progress.refused + progress.skipped, 1)
        left = min(progress.seconds_left, progress.cases_left / rate if rate else math.inf)
        known = progress.failing - progress.new
        rows = {
            "time": [_clock(progress.seconds), f"{_clock(left)} left" if left < math.inf else "", progress.activity],
            "checked": [
                count(progress.cases, "case"),
                f"{rate:,.0f}/s",
                f"{progress.searches} searches" if progress.searches > 1 else "",
            ],
            "reached": [
                count(progress.kernels, "kernel") if progress.kernels else "",
                count(progress.cells, "boundary cell"),
                count(progress.features, "feature"),
            ],
            "not run": [
                f"{progress.refused / offered:.1%} refused",
                f"{progress.skipped / offered:.1%} skipped",
                f"{progress.avoided:,} avoided" if progress.avoided else "",
            ],
            "found": [count(progress.new, "finding"), f"{known:,} known" if known else ""],
        }
        if (done := progress.checklist) is not None:
            bar = "#" * (filled := int(_BAR * done)) + "." * (_BAR - filled)
            time = [_clock(progress.seconds), progress.activity]
            rows = {"time": time, "checklist": [f"[{bar}] {done:.0%} of the checklist"], "found": rows["found"]}
        if progress.crash:
            rows["crash"] = [f"examining a crash: {printable(progress.crash)}"]
        return {name: list(filter(None, parts)) for name, parts in rows.items()}

    def _rate(self, progress: Progress) -> float:
        samples = self._samples
        if not progress.cases:
            samples.clear()
        samples.append((progress.seconds, progress.cases))
        while len(samples) > 2 and progress.seconds - samples[1][0] >= _RATE_SECONDS:
            samples.popleft()
        then, cases = samples[0]
        return (progress.cases - cases) / (progress.seconds - then) if progress.seconds > then else 0


@contextmanager
def showing(console: Console) -> Iterator[Callable[[Progress], None]]:
    meter, next_line, told = Meter(), float(LINE_SECONDS), {""}

    def print_a_line(progress: Progress) -> None:
        nonlocal next_line
        rows = meter.rows(progress)
        if progress.seconds >= next_line or progress.crash not in told:
            told.add(progress.crash)
            next_line = progress.seconds + LINE_SECONDS
            console.progress("; ".join(", ".join(parts) for parts in rows.values()))

    if not sys.stderr.isatty() or os.environ.get("TERM") in ("dumb", "unknown"):
        yield print_a_line
        return
    with _live(console, meter) as redraw:
        yield redraw


@contextmanager
def _live(console: Console, meter: Meter) -> Iterator[Callable[[Progress], None]]:
    from rich.console import Console as Terminal
    from rich.live import Live
    from rich.table import Table

    terminal = Terminal(stderr=True, highlight=False, markup=False)
    live = Live(console=terminal, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False)

    def redraw(progress: Progress) -> None:
        table = Table.grid(padding=(0, 2))
        table.add_column(style="dim", no_wrap=True)
        table.add_column()
        for name, parts in meter.rows(progress).items():
            is_news = name == "crash" or (name == "found" and progress.new)
            table.add_row(name, ", ".join(parts), style="bold red" if is_news else None)
        with console.lock:
            live.update(table, refresh=True)

    with live:
        terminal.show_cursor()  # or a kill would leave it hidden
        console.make_room = lambda: live.update("", refresh=True)
        try:
            yield redraw
        finally:
            console.make_room = lambda: None


def _clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"
