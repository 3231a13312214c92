"""Converts the records that an online service returns, and adds them to a pending edit of a dataset."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import date
from pathlib import Path

from memtrader.market.documents import Entry
from memtrader.market.editing import RETIMED, Edit
from memtrader.market.flaws import Flaws
from memtrader.market.prices import Quote
from memtrader.market.reading.source import Source
from memtrader.market.stamps import FINNHUB
from memtrader.tables.cells import Place, Record


def add_news(name: str, ticker: str, items: Iterable[Record], edit: Edit) -> list[date]:
    """Add the news items from the service called `name` to the edit, and return the date of each."""
    entries = read_records(name, ticker, items, edit)[1]
    add_entries(ticker, entries, edit)
    return [entry.day for entry in entries]


def add_entries(ticker: str, entries: Iterable[Entry], edit: Edit) -> None:
    flaws = Flaws()
    for entry in entries:
        edit.add_entry(ticker, entry, flaws)
    # A service may revise an item that is already stored. That needs no warning.
    flaws.places.pop(RETIMED, None)
    edit.warn(*flaws.warnings())


def read_records(name: str, ticker: str, records: Iterable[Record], edit: Edit) -> tuple[list[Quote], list[Entry]]:
    """Parse a service's records into quotes and documents, by the same rules as an imported file."""
    rows = [(Place(Path(name), number, "item"), record) for number, record in enumerate(records, start=1)]
    # The service was asked about this ticker, however it spells it.
    hints, flaws = replace(edit.layout.hints(ticker), columns={"ticker": ""}), Flaws()
    source = Source(Path(name), hints, flaws, rows=rows)
    entries = [entry for _, entry in source.documents()]
    quotes = source.quotes().get(ticker, [])
    flaws.places.pop(FINNHUB, None)  # Every fetch from Finnhub would repeat this warning.
    edit.warn(*flaws.warnings())
    return quotes, entries
