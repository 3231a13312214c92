"""Reads a dataset's universe.csv."""

from datetime import date
from pathlib import Path

from memtrader.errors import DataError
from memtrader.market.exchanges import ticker_in
from memtrader.market.universe import Span, Universe
from memtrader.tables.columns import Columns
from memtrader.tables.dates import DateOrder, date_order, read_date
from memtrader.tables.table import Table

COLUMNS = {
    "ticker": ("ticker", "symbol"),
    "from": ("from", "start", "startdate", "added", "dateadded"),
    "to": ("to", "end", "enddate", "until", "thru", "removed", "dateremoved"),
}


def read_universe(path: Path, order: DateOrder | None) -> Universe:
    columns = Columns(COLUMNS, [[{name} for name in COLUMNS]], "columns named ticker, from and to")
    rows = [columns.cells(place, record) for place, record in Table(path, columns)]
    dates = (row[end] for row in rows for end in ("from", "to"))
    order = date_order(dates, order, "Set date_order in dataset.toml to mdy or dmy.")
    spans: dict[str, list[Span]] = {}
    for row in rows:
        if not (ticker := ticker_in(text := row["ticker"].text)):
            raise row["ticker"].error(f"{text[:40]!r} is not a ticker." if text else "the ticker is missing.")
        first = date.min if row["from"].missing else read_date(row["from"], order)
        is_open = row["to"].missing or row["to"].text.startswith("9999")
        last = date.max if is_open else read_date(row["to"], order)
        if last < first:
            raise row["to"].error(f"the span ends on {last}, before it begins on {first}.")
        spans.setdefault(ticker, []).append((first, last))
    if not spans:
        raise DataError(f"{path} lists no ticker. Add rows of ticker, from and to, or delete it.")
    return Universe(spans)
