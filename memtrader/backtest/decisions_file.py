"""Reads the decisions of another tool."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from memtrader.backtest.scoring import Evidence
from memtrader.errors import DataError
from memtrader.market.dataset import Dataset
from memtrader.market.prices import price_warnings
from memtrader.rules import Action, Moment, Protocol
from memtrader.tables.dates import DateOrder, date_order, read_date
from memtrader.tables.files import plain_name, read_records, read_text
from memtrader.tables.table import Cell, read_table

COLUMNS = {
    "date": ("date", "day", "datetime", "timestamp", "time"),
    "action": ("action", "decision", "investmentdecision", "direction", "signal"),
    "ticker": ("ticker", "symbol"),
}
ACTIONS: dict[str, Action | None] = {
    **{action.value: action for action in Action},
    **{str(float(action.direction)): action for action in Action},
    "failed": None,
}


@dataclass(frozen=True)
class DecisionsFile:
    path: Path
    tickers: tuple[str, ...] = ()
    """Those to score. A single one also stands for a missing ticker column."""
    made_at: Moment = Moment.CLOSE
    date_order: DateOrder | None = None

    def evidence(self, dataset: Dataset, start: date | None, end: date | None, protocol: Protocol) -> Evidence:
        """The window defaults to the file's first and last decisions."""
        table = self._table()
        actions = self._read(table, dataset)
        dates = [day for by_day in actions.values() for day in by_day]
        first, last = start or min(dates), end or max(dates)
        if not any(first <= day <= last for day in dates):
            raise DataError(
                f"{self.path} has no decision in that window. Its own run from {min(dates)} to {max(dates)}."
            )
        benchmark = dataset.benchmark()
        bars = {t: [b for b in dataset.bars(t) if first <= b.day <= last] for t in [*actions, benchmark] if t}
        scored, warnings = {}, []
        for ticker, by_day in actions.items():
            priced = {bar.day for bar in bars[ticker]}
            scored[ticker] = {day: action for day, action in by_day.items() if day in priced}
            if unpriced := sorted(day for day in by_day if first <= day <= last and day not in priced):
                warnings.append(
                    f"{ticker}: left out {len(unpriced)} decision(s) on days with no price, first on {unpriced[0]}."
                )
            if undecided := sorted(priced - by_day.keys()):
                warnings.append(f"{ticker}: {len(undecided)} day(s) have no decision, first {undecided[0]}; they hold.")
            warnings += price_warnings(ticker, bars[ticker])
        if protocol is Protocol.REALISTIC and any(cell.text.startswith("0") for cell in table["action"]):
            warnings.append(
                "0 is read as hold, which keeps the position under the realistic protocol. If it means no position, "
                "use --protocol finllm."
            )
        if not any(scored.values()):
            raise DataError(
                f"{dataset.folder} has no price on any day that {self.path} decides from {first} to {last}."
            )
        periods, fictional = dataset.periods_per_year(list(actions)), dataset.settings.fictional
        return Evidence(scored, self.made_at, bars, benchmark, periods, fictional, [*dataset.warnings, *warnings])

    def _read(self, table: dict[str, list[Cell]], dataset: Dataset) -> dict[str, dict[date, Action | None]]:
        order = date_order(table["date"], self.date_order, "Pass --date-order mdy or dmy.")
        companies = [ticker for ticker in dataset.tickers if ticker != (dataset.settings.benchmark or "").upper()]
        candidates = self.tickers or companies
        default = candidates[0] if len(candidates) == 1 else None
        actions: dict[str, dict[date, Action | None]] = {}
        for row, (when, what) in enumerate(zip(table["date"], table["action"], strict=True)):
            ticker = (table["ticker"][row].text.upper() if "ticker" in table else None) or default
            if ticker is None:
                raise when.error("the decision names no ticker. Pass --ticker.")
            day, action = read_date(when, order), _action(what)
            if actions.setdefault(ticker, {}).setdefault(day, action) != action:
                raise when.error(f"{ticker} has two different decisions on {day}. Keep one.")
        if not actions:
            raise DataError(f"{self.path} has a header but no decisions.")
        if absent := [ticker for ticker in self.tickers if ticker not in actions]:
            raise DataError(f"{self.path} has no decision for {absent[0]}, only for {', '.join(actions)}.")
        return {ticker: actions[ticker] for ticker in self.tickers or actions}

    def _table(self) -> dict[str, list[Cell]]:
        if not read_text(self.path).lstrip("[ \t\n").startswith("{"):
            return read_table(self.path, COLUMNS, required=[["date"], ["action"]])
        table: dict[str, list[Cell]] = {name: [] for name in COLUMNS}
        for line, record in read_records(self.path):
            if isinstance(inner := record.get("decision"), dict):  # As in a run's own decisions.jsonl.
                record = {plain_name(key): value for key, value in inner.items()} | record | {"decision": None}
            if record.get("status") == "failed":
                record["action"] = "failed"
            for name, spellings in COLUMNS.items():
                value = next((record[key] for key in spellings if record.get(key) is not None), "")
                table[name].append(Cell(self.path, line, str(value).strip()))
        return table


def _action(cell: Cell) -> Action | None:
    word = cell.text.casefold()
    with suppress(ValueError):
        word = str(float(word.replace("\u2212", "-").replace(",", ".")) + 0)  # Adding 0 turns -0.0 into 0.0.
    if word not in ACTIONS:
        raise cell.error(f"{cell.text[:40]!r} is not a decision. Write buy, sell or hold, or 1, -1 or 0.")
    return ACTIONS[word]
