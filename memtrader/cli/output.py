"""Prints results to stdout, and warnings, errors and the progress of a long command to stderr."""

import json
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from math import inf
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn
from rich.progress import Progress as Bar
from rich.table import Column

from memtrader.errors import RunStoppedError
from memtrader.results import group_warnings, summarize_group, warnings_to_print
from memtrader.terminal import plain_console, printable

if TYPE_CHECKING:
    from memtrader.backtest.results import Results
    from memtrader.engine.progress import Progress

SUMMARY_LINES = 54
"""The lines that a summary's figures and warnings may fill, so that the whole output stays within 60."""
FEWEST_WARNING_LINES = 4
stderr = plain_console(stderr=True)
logger = logging.getLogger(__name__)
SECONDS_BETWEEN_LINES = 10


def say(message: str, style: str = "") -> None:
    stderr.print(printable(message), style=style, soft_wrap=not stderr.is_terminal)


class LogPrinter(logging.Handler):
    """A logging handler that prints each distinct message once, to stderr."""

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
    """Print a dictionary as JSON, or a view as text. The warnings come last, where they will be seen."""
    if isinstance(findings, dict):
        print_json(findings)
    else:
        print_view(findings)
    for warning in warnings:
        logger.warning("%s", warning)


def print_result(result: Any, as_json: bool, **extra: str | None) -> None:
    """Print a result that has `to_dict` and `view`, with its warnings. The `extra` keys are added to the JSON."""
    print_findings(result.to_dict() | extra if as_json else result.view(), warnings_to_print(result))


def print_summary(results: "Results", as_json: bool, is_full: bool, **extra: str | None) -> None:
    """Print a backtest's results. Unless `is_full` is set, warnings that do not fit in the summary are only counted."""
    if as_json:
        print_result(results, as_json, **extra)
    elif is_full:
        print_findings(results.view(is_full), [n.message for group in group_warnings(results.notices) for n in group])
    else:
        console, view = plain_console(), list(results.view())
        room = max(SUMMARY_LINES - sum(len(console.render_lines(part)) for part in view), FEWEST_WARNING_LINES)
        shown, left = list[str](), Counter[str]()
        for group in group_warnings(results.notices):
            room -= sum(len(console.render_lines(f"Warning: {message}")) for message in summarize_group(group))
            if room >= 0 or not shown:
                shown += summarize_group(group)
            else:
                left[group[0].code] += len(group)
        if left:
            kinds = ", ".join(f"{count:,} {code.replace('_', ' ')}" for code, count in left.most_common(5))
            shown.append(f"{left.total():,} more warning(s), such as {kinds}. --full lists them.")
        print_findings(view, shown)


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
