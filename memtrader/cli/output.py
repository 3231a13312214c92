"""Prints results to stdout, and warnings and errors to stderr."""

import json
import logging
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType

from memtrader.results import group_warnings, summarize_group, warnings_to_print
from memtrader.terminal import plain_console, printable

if TYPE_CHECKING:
    from memtrader.backtest.results import Results

SUMMARY_LINES = 54
"""The lines that a summary's figures and warnings may fill, so that the whole output stays within 60."""
FEWEST_WARNING_LINES = 4
stderr = plain_console(stderr=True)
logger = logging.getLogger(__name__)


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
