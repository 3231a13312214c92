"""Shows the progress of a long command on stderr."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from math import inf
from typing import TYPE_CHECKING

from rich.progress import BarColumn, MofNCompleteColumn, TextColumn
from rich.progress import Progress as Bar
from rich.table import Column

from memtrader.cli.output import say, stderr
from memtrader.errors import RunStoppedError
from memtrader.terminal import printable

if TYPE_CHECKING:
    from memtrader.engine.progress import Progress

SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress_bar() -> Iterator[Callable[["Progress"], None]]:
    """Yield a callback that shows a run's progress: as a live bar in a terminal, and otherwise as occasional lines."""
    bar, times, last_said = _bar(), list[float](), -inf
    task = bar.add_task("", visible=False)

    def report(progress: "Progress") -> None:
        nonlocal last_said
        if not progress.actions:  # Another run begins.
            times.clear()
        times.append(now := time.monotonic())
        line = f"{progress.day}{' (warm-up)' if progress.warming_up else ''}"
        # The first day also loads the model and reads the earlier reports, so it says little about the pace.
        if len(times) > 2:
            pace = (times[-1] - times[1]) / (len(times) - 2)
            line += f"  {timedelta(seconds=round(pace * (progress.total - progress.done)))} left"
        line += f"  {printable(_actions(progress.actions))}"
        bar.update(task, completed=progress.done, total=progress.total, description=line, visible=True)
        if bar.disable and (now - last_said > SECONDS_BETWEEN_LINES or progress.done == progress.total):
            say(f"{progress.done}/{progress.total}  {line}")
            last_said = now

    with nullcontext() if bar.disable else bar:
        yield report


@contextmanager
def counting_bar(kept: str = "the replies that the cache has") -> Iterator[Callable[[str, int, int], None]]:
    """Yield a callback `(label, done, total)` that shows the progress of a job with many small steps.

    If the job is interrupted, the error says that the same command continues from `kept`.
    """
    bar, marks, last_said = _bar(), list[tuple[float, int]](), time.monotonic()
    task = bar.add_task("", visible=False)

    def report(what: str, done: int, total: int) -> None:
        nonlocal last_said
        now, line = time.monotonic(), printable(what)
        # Only the latest steps set the pace, since the first ones load the model or come from the cache.
        marks[:] = [*marks[-30:], (now, done)] if done else []
        if marks and done > marks[0][1]:
            line += f"  {timedelta(seconds=round((now - marks[0][0]) / (done - marks[0][1]) * (total - done)))} left"
        bar.update(task, completed=done, total=total, description=line, visible=True)
        if bar.disable and now - last_said > SECONDS_BETWEEN_LINES:
            say(f"{done}/{total}  {line}")
            last_said = now

    try:
        with nullcontext() if bar.disable else bar:
            yield report
    except KeyboardInterrupt:
        raise RunStoppedError(f"Interrupted. The same command goes on from {kept}.") from None


def _actions(actions: Mapping[str, str]) -> str:
    if len(actions) > 2:
        return ", ".join(f"{count} {action}" for action, count in sorted(Counter(actions.values()).items()))
    return ", ".join(f"{ticker} {action}" for ticker, action in actions.items()) or "starting"


def _bar() -> Bar:
    """Make a progress bar whose description fills the rest of the terminal's width, and is truncated to fit."""
    text = TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1))
    count = MofNCompleteColumn(table_column=Column(no_wrap=True))
    return Bar(BarColumn(10), count, text, console=stderr, transient=True, expand=True, disable=not stderr.is_terminal)
