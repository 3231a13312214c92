"""Reads a stock's one-second price bars, and fills in the seconds in which nothing traded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, model_validator

from memtrader.errors import DataError
from memtrader.market.exchanges import same_ticker
from memtrader.tables.cells import Cell
from memtrader.tables.columns import Columns, plain_name
from memtrader.tables.dates import DateOrder, date_order, read_moment, with_zone
from memtrader.tables.numbers import decimal_mark, read_number
from memtrader.tables.table import Table

_SPELLINGS = {
    "time": ("tsevent", "timestamp", "datetime", "time", "t", "date", "index"),
    "day": ("date",),
    "open": ("open", "o"),
    "close": ("close", "c", "price", "last"),
    "volume": ("volume", "v", "size"),
    "ticker": ("symbol", "ticker"),
    "filled": ("isextrapolated",),
}
COLUMNS = Columns(_SPELLINGS, [[["time"], ["close"]]], "columns for a time and a close, such as ts_event and close")
DATABENTO_UNIT = 1e9
"""The divisor of Databento's prices, which are whole billionths unless the download asked for pretty prices."""


class SecondBar(NamedTuple):
    second: int
    """The Unix time at which the bar begins."""
    open: float
    close: float
    volume: float


@dataclass(frozen=True)
class TradedBars:
    ticker: str | None
    bars: list[SecondBar]
    """The bars in time order, without the seconds in which nothing traded."""
    bar_seconds: int


class FilledBars(BaseModel):
    """A stock's prices with a bar for every second. A second in which nothing traded repeats the last close."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    first_second: AwareDatetime
    bar_seconds: int = Field(ge=1)
    """The length in seconds of the source file's bars. A bar is known only this long after it starts."""
    open: list[PositiveFloat] = Field(min_length=1)
    close: list[PositiveFloat]
    volume: list[NonNegativeFloat]
    traded: list[bool]

    @model_validator(mode="after")
    def _are_equally_long(self) -> Self:
        if len({len(self.open), len(self.close), len(self.volume), len(self.traded)}) > 1:
            raise ValueError("its lists of bars differ in length")
        return self

    @classmethod
    def filled(cls, bars: Sequence[SecondBar], bar_seconds: int) -> Self:
        by_second, every = {bar.second: bar for bar in bars}, [bars[0]]
        for second in range(bars[0].second + 1, bars[-1].second + 1):
            every.append(by_second.get(second) or SecondBar(second, every[-1].close, every[-1].close, 0))
        return cls(
            first_second=datetime.fromtimestamp(bars[0].second, UTC),
            bar_seconds=bar_seconds,
            open=[bar.open for bar in every],
            close=[bar.close for bar in every],
            volume=[bar.volume for bar in every],
            traded=[bar.second in by_second for bar in every],
        )

    def offset(self, moment: datetime) -> float:
        return (moment - self.first_second).total_seconds()

    def moment(self, offset: int) -> datetime:
        return self.first_second + timedelta(seconds=offset)


def read_bars(path: Path, ticker: str | None, zone: tzinfo | None, order: DateOrder | None) -> TradedBars:
    rows, headings = list[dict[str, Cell]](), dict[str, tuple[str, ...]]()
    for place, record in Table(path, COLUMNS, reshape=_with_header):
        headings, row = COLUMNS.find(tuple(record)), COLUMNS.cells(place, record)
        if ":" in row["time"].text[:3]:  # This is a time of day, whose date is in another column.
            row["time"] = Cell(place, f"{row['day'].text} {row['time'].text}".strip())
        rows.append(row)
    ticker, rows = _of_one_ticker(path, rows, ticker)
    is_databento = "time" in headings and plain_name(headings["time"][0]) == "tsevent"
    order = date_order((row["time"] for row in rows), order, "Pass --date-order mdy or dmy.")
    numbers = (row[name] for row in rows for name in ("open", "close", "volume"))
    mark = decimal_mark(numbers, "Write numbers without thousands separators.")
    if not all(row["volume"].missing for row in rows):
        rows = [row for row in rows if not row["volume"].missing]
    timed = [
        (_moment(row["time"], order, UTC if is_databento else zone), values)
        for row in rows
        if (values := _values(row, mark))
    ]
    if not timed:
        raise DataError(f"{path} has no bar in which anything traded.")
    unit = DATABENTO_UNIT if is_databento and min(close for _, (_, close, _) in timed) >= 1e7 else 1
    bars = []
    # Several venues, or single trades, may share a second.
    for second, group in groupby(sorted(timed, key=lambda tick: tick[0]), key=lambda tick: int(tick[0])):
        opens, closes, volumes = zip(*(values for _, values in group), strict=True)
        bars.append(SecondBar(second, opens[0] / unit, closes[-1] / unit, sum(volumes)))
    return TradedBars(ticker, bars, _length(bars))


def _length(bars: Sequence[SecondBar]) -> int:
    """Infer the bars' length in seconds: the longest gap that divides most gaps. Fewer than ten bars give 1."""
    gaps = [later.second - earlier.second for earlier, later in pairwise(bars)]
    fitting = (size for size in set(gaps) if sum(gap % size == 0 for gap in gaps) >= 0.8 * len(gaps))
    return max(fitting, default=1) if len(gaps) >= 9 else 1


def _with_header(value: Mapping[Any, Any]) -> Any:
    """Flatten a row of Databento's JSON, which keeps the time in an inner object called `hd`."""
    return {**value["hd"], **value} if isinstance(value.get("hd"), dict) else value


def _of_one_ticker(
    path: Path, rows: list[dict[str, Cell]], ticker: str | None
) -> tuple[str | None, list[dict[str, Cell]]]:
    named = sorted({row["ticker"].text.upper() for row in rows} - {""})
    matching = [name for name in named if not ticker or same_ticker(name, ticker)]
    if named and len(matching) != 1:
        fix = f"and none of {ticker}" if ticker and not matching else "so choose one with --ticker"
        raise DataError(f"{path} has bars of {', '.join(named[:8])}, {fix}.")
    return ticker or next(iter(matching), None), [row for row in rows if row["ticker"].text.upper() in ("", *matching)]


def _moment(cell: Cell, order: DateOrder, zone: tzinfo | None) -> float:
    moment = read_moment(cell.text, order)
    if not isinstance(moment, datetime):
        raise cell.error(f"{cell.text[:40]!r} is not a date with a time of day, such as 2025-01-30 22:00:01+00:00.")
    if not moment.tzinfo and not zone:
        raise cell.error(f"{cell.text} has no time zone. Pass --timezone, as in UTC or America/New_York.")
    return with_zone(moment, zone).timestamp()


def _values(row: Mapping[str, Cell], mark: str) -> tuple[float, float, float] | None:
    """Return a row's open, close and volume, or None if nothing traded in that row."""
    open_, close, volume = (read_number(row[name], mark) for name in ("open", "close", "volume"))
    if close is None or volume == 0 or row["filled"].text.casefold() in ("true", "1", "yes"):
        return None
    open_ = close if open_ is None else open_
    if min(open_, close) <= 0 or (volume or 0) < 0:
        raise row["close"].error("a price must be above zero, and a volume cannot be negative.")
    return open_, close, volume or 0
