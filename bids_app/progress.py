"""Telling the user what is happening: log lines, and bars with the time left."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress
from rich.console import Console

log = logging.getLogger("bids_app")
SECONDS_BETWEEN_LINES = 20
Report = Callable[[str, int, int], None]


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        # Looked up each time: while a bar is shown, this is the bar's own stream.
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


@contextmanager
def console_log() -> Iterator[None]:
    """Log to the console, unless the caller has set up logging of their own."""
    handler, level = _Lines(), log.level
    if not log.hasHandlers():
        log.addHandler(handler)
        log.setLevel(level or logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def progress_bars() -> Iterator[Report]:
    """Gives report(task, done, total). A log file gets a line now and then, in place of a bar."""
    console = Console(stderr=True)
    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
    )
    bars = progress.Progress(
        *columns, console=console, disable=not console.is_terminal, speed_estimate_period=300
    )
    tasks: dict[str, progress.Task] = {}
    last_line = time.monotonic()

    def report(name: str, done: int, total: int) -> None:
        nonlocal last_line
        if name not in tasks:
            bars.add_task(name, total=total, completed=done)
            tasks[name] = bars.tasks[-1]
        bars.update(tasks[name].id, completed=done, total=total)
        if bars.disable and (done == total or time.monotonic() - last_line > SECONDS_BETWEEN_LINES):
            last_line, left = time.monotonic(), tasks[name].time_remaining
            ending = f", {timedelta(seconds=left)} left" if left else ""
            log.info("%s: %d/%d%s", name, done, total, ending)

    if bars.disable:
        yield report
    else:
        with bars:
            yield report
