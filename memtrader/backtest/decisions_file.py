"""Reads a file of another tool's decisions: a plain table, or the output of TradingAgents or ai-hedge-fund."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from pathlib import Path
from typing import Any

from memtrader.backtest.decision_words import StatedAction, Vocabulary
from memtrader.errors import ConfigError, DataError
from memtrader.rules import FAILED, LARGEST_WEIGHT, Action
from memtrader.tables.cells import Cell, Place, Row
from memtrader.tables.columns import Columns, plain_name
from memtrader.tables.dates import DateOrder, date_order, read_date, read_moment
from memtrader.tables.files import open_text, read_text
from memtrader.tables.table import Table

COLUMNS = {
    "date": ("date", "day", "datetime", "timestamp", "tradedate", "asof", "time"),
    "action": ("action", "decision", "investmentdecision", "direction", "signal", "rating", "recommendation"),
    "ticker": ("ticker", "symbol", "stock", "asset", "instrument"),
    "made_at": ("madeat",),
    "time": ("time", "timeofday"),
    "weight": ("signalweight", "weight", "targetweight"),
    "conviction": ("signalconviction", "conviction", "probability", "confidence"),
    "reason": ("summaryreason", "reason"),
    "prose": ("finaltradedecision",),
    "book": ("finalweights",),
}
MAY_BE_NAMED = ("date", "time", "made_at", "ticker", "action", "weight", "conviction", "reason")
LONGEST_WORD = 40
"""The length in characters above which an unrecognized action is treated as failed prose, and not as an error."""
_ORDER_TERMS = re.compile(
    r"weight|size|quantity|qty|shares|units|lots|amount|notional|alloc|fraction|pct|percent|leverage|exposure|position|target"
    r"|stop|takeprofit|limit|fillprice|entryprice"
)
_FRACTION = re.compile(r"([+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?)\s*(%?)")
_TAG = re.compile(r"\[(\d{4}-\d\d-\d\d) *\| *([^|\]]+?) *\| *([^|\]]*?) *(?:\|[^\]]*)?\]")
_ENTRY_END = "<!-- ENTRY_END -->"
Cells = dict[str, Cell]


@dataclass(frozen=True)
class DecisionRow:
    day: date
    stated: StatedAction
    weight: float | None
    reason: str
    stamp: datetime | None
    """The timestamp in the row's date column, if that column includes a time of day other than midnight."""
    made_at: datetime | None
    is_zero: bool


@dataclass(frozen=True)
class DecisionsFile:
    rows: dict[str, list[DecisionRow]]
    """The file's decisions, keyed by ticker."""
    is_weights: bool
    """Whether the file gives only target weights, with no actions such as buy or sell."""
    unused: list[str]
    """The headings of columns that seem to hold order sizes or prices, which scoring ignores."""
    unread: list[str]
    """The location in the file of each decision in prose from which no single action could be extracted."""


def read_decisions(
    path: Path,
    tickers: Sequence[str],
    order: DateOrder | None,
    columns: Mapping[str, str] | None = None,
    words: Mapping[str, str] | None = None,
    with_conviction: bool = False,
) -> DecisionsFile:
    """Read a file of decisions. Rows may omit the ticker only if `tickers` holds exactly one.

    An invalid conviction is an error if `with_conviction` is set. Otherwise it causes all convictions to be ignored.
    """
    vocabulary, (table, is_weights, unused) = Vocabulary(words), _read_table(path, columns or {})
    order = date_order([cells["date"] for cells in table], order, "Pass --date-order mdy, dmy or ymd.")
    rows: dict[str, dict[object, DecisionRow]] = {}
    unread, with_conviction = [], with_conviction or _has_convictions(table)
    for cells in table:
        when, ticker = cells["date"], cells["ticker"].text.upper()
        if not ticker and len(tickers) != 1:
            raise when.error("the decision names no ticker. Pass --ticker.")
        ticker, stamp = ticker or tickers[0], read_moment(when.text, order)
        weight = _weight(cells["weight"]) if is_weights or not cells["weight"].missing else None
        stated = StatedAction(Action.BUY if weight and weight > 0 else Action.SELL)
        if not is_weights:
            stated = _stated_action(cells, vocabulary)
            unread += [str(when.place)] * (not stated.action and not vocabulary.word(cells["action"].text))
        if with_conviction and not cells["conviction"].missing:
            stated = stated._replace(conviction=_conviction(cells["conviction"]))
        row = DecisionRow(
            read_date(when, order),
            stated,
            weight,
            cells["reason"].text,
            stamp if isinstance(stamp, datetime) and stamp.time() != time() else None,
            _made_at(cells["made_at"], order),
            is_zero=cells["action"].text.startswith("0") and stated.action is Action.HOLD,
        )
        first = rows.setdefault(ticker, {}).setdefault((row.day, row.stamp, row.made_at), row)
        if (first.stated.action, first.weight) != (stated.action, weight):
            raise when.error(f"{ticker} has two different decisions on {row.day}. Keep one.")
    if not rows:
        raise DataError(f"{path} has a header but no decisions.")
    return DecisionsFile({ticker: list(own.values()) for ticker, own in rows.items()}, is_weights, unused, unread)


def _has_convictions(table: Sequence[Cells]) -> bool:
    try:
        return bool([_conviction(cells["conviction"]) for cells in table if not cells["conviction"].missing])
    except DataError:
        return False


def _read_table(path: Path, chosen: Mapping[str, str]) -> tuple[list[Cells], bool, list[str]]:
    """Return the file's rows, whether it holds only weights, and the headings of the order columns that are ignored."""
    if odd := [field for field in chosen if field not in MAY_BE_NAMED]:
        raise ConfigError(f"There is no field {odd[0]!r} to name a column for. They are {', '.join(MAY_BE_NAMED)}.")
    lacking = "header with a date and an action or a weight. If they have other names: --column action=HEADING"
    columns = Columns(COLUMNS, [[["date"], ["action", "weight", "prose", "book"]]], lacking, chosen)
    source = Table(path, columns, reshape=_as_row)
    is_log = source.is_text and _is_memory_log(path, source.encoding)
    table, headings = [], dict[str, None]()
    for place, record in _memory_log_rows(path, source.encoding) if is_log else source:
        found, cells = columns.find(tuple(record)), {}
        headings |= dict.fromkeys(record)
        for name in COLUMNS:
            values = (record[heading] for heading in found.get(name, ())[: 1 if name == "weight" else None])
            cells[name] = Cell(place, next((value for value in values if value is not None), None))
        day, clock = cells["date"], cells["time"]
        if clock.text not in ("", day.text) and ":" not in day.text:
            cells["date"] = Cell(place, f"{day.text} {clock.text}")
        table.append(cells)
    if table and (absent := columns.absent(headings)):
        raise DataError(f"{path} has no column {absent[0]!r}, only {', '.join(headings):.200}.")
    found = columns.find(tuple(headings))
    is_weights = not found.keys() & {"action", "prose"}
    used = [heading for field, names in found.items() for heading in names]
    # Next to an action, a weight could size the order or the position, so it is used only if its meaning is certain.
    if not is_weights and "weight" not in chosen and "signal_weight" not in headings:
        table = [cells | {"weight": cells["weight"]._replace(value=None)} for cells in table]
        used = [heading for heading in used if heading not in found.get("weight", ())]
    unused = sorted(h[:40] for h in headings if h not in used and _ORDER_TERMS.search(plain_name(h)))
    return list(_by_ticker(table)) if is_weights and "book" in found else table, is_weights, unused


def _by_ticker(table: Sequence[Cells]) -> Iterator[Cells]:
    """Split each row of whole-account weights into one row for each ticker. A ticker that is left out gets weight 0."""
    books = []
    for cell in (cells["book"] for cells in table):
        if not isinstance(cell.value, dict):
            raise cell.error("final_weights should hold a weight for each ticker.")
        books.append(cell.value)
    tickers = dict.fromkeys(ticker for book in books for ticker in book)
    for cells, book in zip(table, books, strict=True):
        place = cells["book"].place
        yield from (cells | {"ticker": Cell(place, t), "weight": Cell(place, book.get(t, 0))} for t in tickers)


def _stated_action(cells: Cells, vocabulary: Vocabulary) -> StatedAction:
    action = cells["action"]
    if cells["prose"].value is not None and not action.text:
        return vocabulary.word(cells["prose"].text) or vocabulary.prose(cells["prose"].text)
    if stated := vocabulary.word(action.text):
        return stated
    if (stated := vocabulary.prose(action.text)).action or len(action.text) > LONGEST_WORD:
        return stated
    hint = f", or say what it means: --word '{action.text}=buy'" if action.text else ""
    raise action.error(f"{action.text!r} is not a decision. Write buy, sell or hold, or 1, -1 or 0{hint}.")


def _fraction(cell: Cell, what: str) -> float:
    if not (match := _FRACTION.fullmatch(cell.text.replace("\u2212", "-"))):
        raise cell.error(f"the {what} {cell.text[:40]!r} is not a number. Write it like 0.25 or 25%.")
    return float(match[1].replace(",", ".")) / (100 if match[2] else 1)


def _weight(cell: Cell) -> float:
    if abs(weight := _fraction(cell, "weight")) > LARGEST_WEIGHT:
        raise cell.error(
            f"a weight of {cell.text[:40]} is {abs(weight):g} times the account. A quarter is 0.25 or 25%."
        )
    return weight


def _conviction(cell: Cell) -> float:
    if not 0 <= (conviction := _fraction(cell, "conviction")) <= 1:
        raise cell.error(f"a conviction runs from 0 to 1, or 0% to 100%, and this is {cell.text[:40]}.")
    return conviction


def _made_at(cell: Cell, order: DateOrder) -> datetime | None:
    moment = read_moment(cell.text, order)
    if not cell.missing and not isinstance(moment, datetime):
        raise cell.error(f"made_at {cell.text[:40]!r} is not a time. Write it like 2025-03-04T14:00:00Z.")
    return moment if isinstance(moment, datetime) else None


def _as_row(record: Mapping[str, Any]) -> Mapping[str, Any]:
    if "final_trade_decision" in record:  # This is TradingAgents' state, which is mostly its analysts' reports.
        kept = {"trade_date": "date", "date": "date", "company_of_interest": "ticker"}
        named = {name: record[key] for key, name in reversed(kept.items()) if key in record}
        return named | {"final_trade_decision": record["final_trade_decision"] or ""}
    if isinstance(record.get("final_weights"), dict) and "as_of" in record:  # This is a record of ai-hedge-fund.
        return {key: record[key] for key in ("as_of", "final_weights")}
    if isinstance(inner := record.get("decision"), dict):  # The remaining cases are memtrader's own decision log.
        record = {**inner, **record, "decision": None}
    if isinstance(signal := record.get("signal"), dict):
        record = {**record, "signal": None, **{f"signal_{key}": value for key, value in signal.items()}}
    return {**record, "action": FAILED} if record.get("status") == FAILED else record


def _is_memory_log(path: Path, encoding: str | None) -> bool:
    """Return whether the file looks like TradingAgents' trading_memory.md."""
    with open_text(path, encoding) as file:
        return any(_TAG.fullmatch(line.strip()) for line in file.read(4096).lstrip("\ufeff").splitlines())


def _memory_log_rows(path: Path, encoding: str | None) -> Iterator[Row]:
    """Yield a row for each entry of TradingAgents' trading_memory.md.

    If entries have end markers, a tag inside an entry only quotes another entry, and is skipped.
    """
    text = read_text(path, encoding)
    is_marked, is_within = _ENTRY_END in text, False
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if line == _ENTRY_END:
            is_within = False
        elif not is_within and (tag := _TAG.fullmatch(line)):
            is_within = is_marked
            yield Place(path, number), dict(zip(("date", "ticker", "final_trade_decision"), tag.groups(), strict=True))
