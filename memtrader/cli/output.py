"""Results go to stdout; progress, warnings and errors go to stderr."""

import json
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn
from rich.progress import Progress as Bar

from memtrader.errors import RunStoppedError
from memtrader.report.results_table import results_view
from memtrader.report.terminal_text import plain_console, printable

if TYPE_CHECKING:
    from memtrader.backtest.results import Results
    from memtrader.runs.loop import Progress

SECONDS_BETWEEN_LINES = 10
stderr = plain_console(stderr=True)
logger = logging.getLogger(__name__)


def say(message: str, style: str = "") -> None:
    stderr.print(printable(message), style=style, soft_wrap=not stderr.is_terminal)


class Notices(logging.Handler):
    """Prints each of the package's log messages once."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message, is_warning = record.getMessage(), record.levelno >= logging.WARNING
        if message not in self._said:
            self._said.add(message)
            say(f"Warning: {message}" if is_warning else message, "yellow" if is_warning else "")


def print_json(value: object) -> None:
    print(json.dumps(value, allow_nan=False))


def print_view(parts: Iterable[RenderableType]) -> None:
    console = plain_console()
    for part in parts:
        console.print(part, soft_wrap=isinstance(part, str) and not console.is_terminal)


def print_findings(findings: dict[str, Any] | Iterable[RenderableType], warnings: Iterable[str]) -> None:
    """As JSON or as a view, with the warnings last, where they are seen."""
    if isinstance(findings, dict):
        print_json(findings)
    else:
        print_view(findings)
    for warning in warnings:
        logger.warning("%s", warning)


def print_results(results: "Results", as_json: bool, **extra: str | None) -> None:
    print_findings(results.to_dict() | extra if as_json else results_view(results), results.warnings)


@contextmanager
def progress_bar() -> Iterator[Callable[["Progress"], None]]:
    """A live bar in a terminal, and a line a day in a log file."""
    bar = _bar()
    task = bar.add_task("", visible=False)
    times: list[float] = []

    def report(progress: "Progress") -> None:
        if not progress.actions:  # Another run begins.
            times.clear()
        times.append(time.monotonic())
        actions = ", ".join(f"{ticker} {action}" for ticker, action in progress.actions.items()) or "starting"
        line = f"{progress.day}{' (warm-up)' if progress.warming_up else ''}  {printable(actions)}"
        # The first day also loads the model and reads the earlier reports, so it says little about the pace.
        if len(times) > 2:
            pace = (times[-1] - times[1]) / (len(times) - 2)
            line += f"  {timedelta(seconds=round(pace * (progress.total - progress.done)))} left"
        bar.update(task, completed=progress.done, total=progress.total, description=line, visible=True)
        if bar.disable:
            say(f"{progress.done}/{progress.total}  {line}")

    with nullcontext() if bar.disable else bar:
        yield report


@contextmanager
def counting_bar(kept: str = "the replies that the cache has") -> Iterator[Callable[[str, int, int], None]]:
    """For a job of many small steps: a live bar in a terminal, and a line now and then in a log file."""
    bar, marks, last_said = _bar(), list[tuple[float, int]](), time.monotonic()
    task = bar.add_task("", visible=False)

    def report(what: str, done: int, total: int) -> None:
        nonlocal last_said
        now, line = time.monotonic(), printable(what)
        # The pace is that of the last steps, since the first ones load the model or come from the cache.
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


def _bar() -> Bar:
    text = TextColumn("{task.description}", markup=False)
    return Bar(
        BarColumn(20), MofNCompleteColumn(), text, console=stderr, transient=True, disable=not stderr.is_terminal
    )
