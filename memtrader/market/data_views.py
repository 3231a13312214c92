"""What an import or a fetch added to a dataset, and what a check found in it, in the terminal."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

from rich import box
from rich.console import RenderableType
from rich.table import Column, Table
from rich.text import Text

from memtrader.terminal import printable

if TYPE_CHECKING:
    from memtrader.market.checking import Check, Coverage
    from memtrader.market.editing import Changes

MOST_TICKERS = 20
MOST_MONTHS = 24
MOST_OF_A_KIND = 5


def changes_view(changes: "Changes") -> Iterator[RenderableType]:
    table = _table("Ticker", "From", "To", numbers=("New bars", "New news", "New filings", "Already there"))
    for ticker, added in changes.items()[:MOST_TICKERS]:
        counts = (added.bars, added.news, added.filings, added.repeats)
        table.add_row(ticker, str(added.first), str(added.last), *(f"{count:,}" for count in counts))
    yield table
    if (others := len(changes.tickers) - MOST_TICKERS) > 0:
        yield f"And {others:,} more tickers, which --json lists."
    total = sum(added.bars + added.news + added.filings for added in changes.tickers.values())
    yield printable(f"Added {total:,} row(s) to {changes.folder}." if total else f"{changes.folder} had every row.")


def check_view(check: "Check") -> Iterator[RenderableType]:
    for ticker, coverage in check.coverage.items():
        yield Text(printable(ticker + (f" ({coverage.calendar})" if coverage.calendar else "")), style="bold")
        yield _coverage(coverage)
    ranked = sorted(check.findings, key=lambda finding: (not finding.is_error, finding.path, finding.problem))
    for _, group in groupby(ranked, key=lambda finding: (finding.path, finding.problem)):
        alike = list(group)
        # One line says it all where a whole file lacks something.
        shown = alike[: 1 if len({finding.message for finding in alike}) == 1 else MOST_OF_A_KIND]
        for finding in shown:
            more = f" ({len(alike) - len(shown):,} more like it)" if finding is shown[-1] and alike != shown else ""
            line = f"{finding.place or finding.path}: {finding.message}{more}"
            yield printable(f"{'Error' if finding.is_error else 'Warning'}: {line}")
    errors = sum(finding.is_error for finding in check.findings)
    counts = f"{errors:,} error(s) and {len(check.findings) - errors:,} warning(s). --json lists each."
    yield counts if check.findings else "Nothing looks wrong."


def _coverage(coverage: "Coverage") -> Table:
    """Years before the last two get a row each, if there are many months."""
    rows = coverage.rows()
    recent = int(rows[-1]["month"][:4]) - 1 if len(rows) > MOST_MONTHS else 0
    table = _table("Month", numbers=("Trading days", "Bars", "News", "Filings"))
    for label, group in groupby(rows, key=lambda row: row["month"][: 7 if int(row["month"][:4]) >= recent else 4]):
        columns = zip(*(list(row.values())[1:] for row in group), strict=True)
        table.add_row(label, *(f"{sum(column):,}" for column in columns))
    return table


def _table(*labels: str, numbers: tuple[str, ...]) -> Table:
    named = (Column(label, no_wrap=True) for label in labels)
    return Table(*named, *(Column(heading, justify="right") for heading in numbers), box=box.SIMPLE_HEAD)
