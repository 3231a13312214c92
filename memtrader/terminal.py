"""Formats tables and text for the terminal, so that untrusted text cannot act as markup or escape codes."""

import re
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
PIPED_WIDTH = 120
STYLES = {"buy": "green", "sell": "red", "hold": "", "failed": "bold reverse red"}


def printable(text: str) -> str:
    """Return the text with control characters, including terminal escapes, written as visible escape sequences."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def plain_console(stderr: bool = False) -> Console:
    """Return a Rich console that does not interpret markup or emoji codes."""
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, PIPED_WIDTH)
    return console


def figures_table(headings: Sequence[str], rows: Sequence[Sequence[str]], is_tight: bool = False) -> Table:
    first, *others = map(printable, headings)
    columns = (Column(heading, justify="right", overflow="fold") for heading in others)
    gap = 0 if is_tight else 1
    table = Table(Column(first, overflow="fold"), *columns, box=box.SIMPLE_HEAD, padding=(0, gap), show_edge=bool(gap))
    for row in rows:
        table.add_row(*map(printable, row))
    return table


def tickers_in_words(tickers: Sequence[str]) -> str:
    return ", ".join(tickers) if len(tickers) <= 6 else f"{len(tickers):,} tickers ({tickers[0]} to {tickers[-1]})"


def between(bounds: Sequence[float], form: str = ".3f") -> str:
    return f"{bounds[0]:{form}} to {bounds[1]:{form}}"
