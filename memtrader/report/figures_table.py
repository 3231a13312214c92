"""A plain table of figures for the terminal."""

from collections.abc import Sequence

from rich import box
from rich.table import Column, Table

from memtrader.report.terminal_text import printable


def figures_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    first, *others = map(printable, headings)
    columns = (Column(heading, justify="right", overflow="fold") for heading in others)
    table = Table(Column(first, overflow="fold"), *columns, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(printable, row))
    return table


def between(bounds: Sequence[float], form: str = ".3f") -> str:
    return f"{bounds[0]:{form}} to {bounds[1]:{form}}"
