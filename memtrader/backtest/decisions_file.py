"""Reads the decisions of another tool."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

from memtrader.errors import DataError
from memtrader.rules import Action
from memtrader.tables.cells import Cell
from memtrader.tables.columns import Columns, plain_name
from memtrader.tables.dates import DateOrder, date_order, read_date, read_moment
from memtrader.tables.table import Table

COLUMNS = {
    "date": ("date", "day", "datetime", "timestamp", "time"),
    "action": ("action", "decision", "investmentdecision", "direction", "signal"),
    "ticker": ("ticker", "symbol", "stock", "asset", "instrument"),
    "made_at": ("madeat",),
    "time": ("time", "timeofday"),
}
ACTIONS: dict[str, Action | None] = {
    **{action.value: action for action in Action},
    **{str(float(action.direction)): action for action in Action},
    "failed": None,
}
_ORDER_TERMS = re.compile(
    r"weight|size|quantity|qty|shares|units|lots|amount|notional|alloc|fraction|pct|percent|leverage|exposure|position|target"
    r"|stop|takeprofit|limit|fillprice|entryprice"
)


@dataclass(frozen=True)
class DecisionRow:
    """One row of the file."""

    day: date
    action: Action | None
    stamp: datetime | None
    """A time of day in the date column."""
    made_at: datetime | None
    is_zero: bool
    unused: tuple[str, ...] = ()
    """The headings under which it gives a size or a price to trade at."""


def read_decisions(path: Path, tickers: Sequence[str], order: DateOrder | None) -> dict[str, list[DecisionRow]]:
    """By ticker. Rows that name none belong to the only one in `tickers`."""
    table, unused = _table(path)
    order = date_order(table["date"], order, "Pass --date-order mdy, dmy or ymd.")
    signals: dict[str, dict[object, DecisionRow]] = {}
    for row, (when, what) in enumerate(zip(table["date"], table["action"], strict=True)):
        ticker = table["ticker"][row].text.upper()
        if not ticker and len(tickers) != 1:
            raise when.error("the decision names no ticker. Pass --ticker.")
        ticker, stamp = ticker or tickers[0], read_moment(when.text, order)
        signal = DecisionRow(
            read_date(when, order),
            _action(what),
            stamp if isinstance(stamp, datetime) and stamp.time() != time() else None,
            _made_at(table["made_at"][row], order),
            is_zero=what.text.startswith("0"),
            unused=unused,
        )
        key = (signal.day, signal.stamp, signal.made_at)
        if signals.setdefault(ticker, {}).setdefault(key, signal).action != signal.action:
            raise when.error(f"{ticker} has two different decisions on {signal.day}. Keep one.")
    if not signals:
        raise DataError(f"{path} has a header but no decisions.")
    return {ticker: list(found.values()) for ticker, found in signals.items()}


def _table(path: Path) -> tuple[dict[str, list[Cell]], tuple[str, ...]]:
    columns = Columns(COLUMNS, [[["date"], ["action"]]], "header with the columns date and action")
    table: dict[str, list[Cell]] = {name: [] for name in COLUMNS}
    headings: set[str] = set()
    for place, record in Table(path, columns, reshape=_unwrapped):
        found = columns.find(tuple(record))
        headings.update(record)
        for name in COLUMNS:
            values = (record[heading] for heading in found.get(name, ()) if record[heading] is not None)
            table[name].append(Cell(place, next(values, "")))
        day, clock = table["date"][-1], table["time"][-1]
        if clock.text not in ("", day.text) and ":" not in day.text:
            table["date"][-1] = Cell(place, f"{day.text} {clock.text}")
    return table, tuple(heading[:40] for heading in headings if _ORDER_TERMS.search(plain_name(heading)))


def _unwrapped(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """A line of a run's own decisions.jsonl, as a plain row."""
    if isinstance(inner := record.get("decision"), dict):
        record = {**inner, **record, "decision": None}
    if isinstance(signal := record.get("signal"), dict):
        record = {**record, "signal": None, **({} if signal.get("weight") is None else {"weight": signal["weight"]})}
    return {**record, "action": "failed"} if record.get("status") == "failed" else record


def _action(cell: Cell) -> Action | None:
    word = cell.text.casefold()
    with suppress(ValueError):
        word = str(float(word.replace("\u2212", "-").replace(",", ".")) + 0)  # Adding 0 turns -0.0 into 0.0.
    if word not in ACTIONS:
        raise cell.error(f"{cell.text[:40]!r} is not a decision. Write buy, sell or hold, or 1, -1 or 0.")
    return ACTIONS[word]


def _made_at(cell: Cell, order: DateOrder) -> datetime | None:
    moment = read_moment(cell.text, order)
    if not cell.missing and not isinstance(moment, datetime):
        raise cell.error(f"made_at {cell.text[:40]!r} is not a time. Write it like 2025-03-04T14:00:00Z.")
    return moment if isinstance(moment, datetime) else None
