"""Results go to stdout; warnings and errors go to stderr."""

import json
import logging
from collections.abc import Iterable
from typing import Any

from rich.console import RenderableType

from memtrader.terminal import plain_console, printable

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


def print_result(result: Any, as_json: bool, **extra: str | None) -> None:
    """Anything that has `to_dict` and `view`. The `extra` keys are for JSON."""
    print_findings(result.to_dict() | extra if as_json else result.view(), getattr(result, "warnings", ()))
