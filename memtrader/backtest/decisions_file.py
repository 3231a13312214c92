"""Reads the decisions of another tool."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path

from memtrader.errors import DataError
from memtrader.rules import Action
from memtrader.tables.dates import DateOrder, date_order, read_date, read_moment
from memtrader.tables.files import plain_name, read_records, read_text
from memtrader.tables.table import Cell, read_table

COLUMNS = {
    "date": ("date", "day", "datetime", "timestamp", "time"),
    "action": ("action", "decision", "investmentdecision", "direction", "signal"),
    "ticker": ("ticker", "symbol", "stock", "asset", "instrument"),
    "made_at": ("madeat",),
}
ACTIONS: dict[str, Action | None] = {
    **{action.value: action for action in Action},
    **{str(float(action.direction)): action for action in Action},
    "failed": None,
}


@dataclass(frozen=True)
class Signal:
    """One row of the file."""

    day: date
    action: Action | None
    stamp: datetime | None
    """A time of day in the date column."""
    made_at: datetime | None
    is_zero: bool


def read_signals(path: Path, tickers: Sequence[str], order: DateOrder | None) -> dict[str, list[Signal]]:
    """By ticker. Rows that name none belong to the only one in `tickers`."""
    table = _table(path)
    order = date_order(table["date"], order, "Pass --date-order mdy or dmy.")
    signals: dict[str, dict[object, Signal]] = {}
    for row, (when, what) in enumerate(zip(table["date"], table["action"], strict=True)):
        ticker = table["ticker"][row].text.upper() if "ticker" in table else ""
        if not ticker and len(tickers) != 1:
            raise when.error("the decision names no ticker. Pass --ticker.")
        ticker, stamp = ticker or tickers[0], read_moment(when.text, order)
        signal = Signal(
            read_date(when, order),
            _action(what),
            stamp if isinstance(stamp, datetime) and stamp.time() != time() else None,
            _made_at(table["made_at"][row], order) if "made_at" in table else None,
            is_zero=what.text.startswith("0"),
        )
        key = (signal.day, signal.stamp, signal.made_at)
        if signals.setdefault(ticker, {}).setdefault(key, signal).action != signal.action:
            raise when.error(f"{ticker} has two different decisions on {signal.day}. Keep one.")
    if not signals:
        raise DataError(f"{path} has a header but no decisions.")
    return {ticker: list(found.values()) for ticker, found in signals.items()}


def _table(path: Path) -> dict[str, list[Cell]]:
    if not read_text(path).lstrip("[ \t\n").startswith("{"):
        return read_table(path, COLUMNS, required=[["date"], ["action"]])
    table: dict[str, list[Cell]] = {name: [] for name in COLUMNS}
    for line, record in read_records(path):
        if isinstance(inner := record.get("decision"), dict):  # As in a run's own decisions.jsonl.
            record = {plain_name(key): value for key, value in inner.items()} | record | {"decision": None}
        if record.get("status") == "failed":
            record["action"] = "failed"
        for name, spellings in COLUMNS.items():
            value = next((record[key] for key in spellings if record.get(key) is not None), "")
            table[name].append(Cell(path, line, str(value).strip()))
    return table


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
