"""The price files whose header is not one row: yfinance's, which have several, and MetaTrader's, which have none."""

import re
from collections.abc import Sequence
from itertools import pairwise

from memtrader.market.exchanges import ticker_in
from memtrader.tables.columns import plain_name
from memtrader.tables.dates import DateOrder, read_moment

Rows = Sequence[Sequence[str]]
Header = tuple[int, list[str]]
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def price_header(rows: Rows) -> Header | None:
    return _with_tickers(rows) or _without_names(rows)


def _with_tickers(rows: Rows) -> Header | None:
    """A row of fields and a row of tickers. The date has its heading among the fields, or in a third row."""
    starts = [plain_name(row[0]) for row in rows]
    for n, (row, below) in enumerate(pairwise(rows)):
        if sorted(starts[n : n + 2]) == ["price", "ticker"] and starts[n + 2 : n + 3] == ["date"]:
            fields, tickers = (row, below) if starts[n] == "price" else (below, row)
            return n + 2, ["date", *map(_pair, fields[1:], tickers[1:])]
        under = dict(zip(map(plain_name, row), below, strict=False))
        ticker = under.get("close") or under.get("adjclose") or ""
        if under.get("date", under.get("datetime")) == "" and ticker_in(ticker) and not _NUMBER.fullmatch(ticker):
            headings = list(map(_pair, row, below))
            return n + 1, ["", *headings[1:]] if starts[n + 1] == "ticker" else headings
    return None


def _pair(field: str, ticker: str) -> str:
    return f"('{field}', '{ticker}')" if ticker else field


def _without_names(rows: Rows) -> Header | None:
    """A date, perhaps a time, and four prices in which each row's high and low show the usual order."""
    if not rows or len(rows[0]) < 5 or not any(read_moment(rows[0][0], order) for order in DateOrder):
        return None
    when = ["date", "time"] if ":" in rows[0][1] else ["date"]
    for row in rows:
        prices = row[len(when) : len(when) + 4]
        if len(prices) < 4 or not all(map(_NUMBER.fullmatch, prices)):
            return None
        opening, high, low, close = map(float, prices)
        if not low <= min(opening, close) <= max(opening, close) <= high:
            return None
    named = [*when, "open", "high", "low", "close", "volume"]
    return -1, [*named, *[""] * len(rows[0])][: len(rows[0])]
