"""Finds each call's transcript, bars and start time, given either one call or folders and a table of start times."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path

from memtrader.earnings_rl.aligning import Recording
from memtrader.errors import ConfigError, DataError
from memtrader.market.exchanges import ticker_in
from memtrader.tables.cells import Cell
from memtrader.tables.columns import Columns
from memtrader.tables.dates import DateOrder, date_order, needs_order, read_moment, with_zone
from memtrader.tables.numbers import decimal_mark, read_number
from memtrader.tables.table import Table

_SPELLINGS = {
    "call": ("call", "name"),
    "starts_at": ("startsat", "start"),
    "ticker": ("ticker", "symbol"),
    "minutes": ("minutes",),
}
COLUMNS = Columns(_SPELLINGS, [[["call"], ["starts_at"]]], "columns call and starts_at")
EXAMPLE_START = "2025-01-30T17:00-05:00"


@dataclass(frozen=True)
class PrepareArguments:
    """The arguments of `calls prepare` that say where the calls are and when they start."""

    transcript: Path
    bars: Path
    starts_at: str
    ticker: str | None
    minutes: float | None


def recordings(
    given: PrepareArguments, zone: tzinfo | None, order: DateOrder | None
) -> tuple[list[Recording], list[str]]:
    """Return the calls that the arguments name, and a warning if the table of start times omits any transcript."""
    if given.ticker is not None and not ticker_in(given.ticker):
        raise ConfigError(f"--ticker {given.ticker!r} is not a ticker. Give one, such as MSFT.")
    if given.transcript.is_dir():
        return _listed(given, zone, order)
    if needs_order(given.starts_at) and not order:
        raise ConfigError(f"--starts-at {given.starts_at} should have the year first, as in {EXAMPLE_START}.")
    try:
        start = _start(given.starts_at, zone, order or DateOrder.MDY)
    except ValueError as error:
        raise ConfigError(f"--starts-at {error}") from None
    return [Recording(given.transcript, given.bars, start, ticker_in(given.ticker or ""), given.minutes)], []


def _start(text: str, zone: tzinfo | None, order: DateOrder) -> datetime:
    """Parse a call's start time. The message of a ValueError is written to follow the name of the flag or cell."""
    moment = read_moment(text, order)
    if not isinstance(moment, datetime):
        raise ValueError(f"{text[:40]!r} is not a date with a time of day. Write it like {EXAMPLE_START}.")
    if not moment.tzinfo and not zone:
        raise ValueError(f"{text} has no time zone. Write it like {EXAMPLE_START}, or pass --timezone.")
    return with_zone(moment, zone)


def _listed(given: PrepareArguments, zone: tzinfo | None, order: DateOrder | None) -> tuple[list[Recording], list[str]]:
    table, transcripts, bars = Path(given.starts_at), given.transcript, given.bars
    if not table.is_file():
        raise ConfigError("With a folder of transcripts, --starts-at is a table with the columns call and starts_at.")
    rows = [COLUMNS.cells(place, record) for place, record in Table(table, COLUMNS)]
    if not rows:
        raise DataError(f"{table} lists no calls.")
    order = date_order((row["starts_at"] for row in rows), order, "Pass --date-order mdy or dmy.")
    mark = decimal_mark((row["minutes"] for row in rows), "Write whole minutes.")
    listed: dict[Path, Recording] = {}
    for row in rows:
        try:
            start = _start(row["starts_at"].text, zone, order)
        except ValueError as error:
            raise row["starts_at"].error(str(error)) from None
        if (minutes := read_number(row["minutes"], mark)) is not None and not 0 < minutes <= 720:
            raise row["minutes"].error(f"a call cannot last {minutes:g} minutes.")
        if (transcript := _file(transcripts, row["call"])) in listed:
            raise row["call"].error(f"{row['call'].text} is listed twice.")
        own_bars = _file(bars, row["call"]) if bars.is_dir() else bars
        ticker = ticker_in(row["ticker"].text or given.ticker or "")
        listed[transcript] = Recording(transcript, own_bars, start, ticker, minutes or given.minutes)
    left = [file.name for file in _files(transcripts) if file not in listed and not file.samefile(table)]
    warnings = [f"{len(left)} file(s) in {transcripts} are not in {table}. The first is {left[0]}."] if left else []
    return list(listed.values()), warnings


def _file(folder: Path, call: Cell) -> Path:
    matching = [file for file in _files(folder) if call.text in (file.stem, file.name)]
    if len(matching) != 1:
        raise call.error(f"{folder} has {len(matching) or 'no'} files named {call.text}, where one is needed.")
    return matching[0]


def _files(folder: Path) -> Iterator[Path]:
    return (file for file in sorted(folder.iterdir()) if file.is_file() and file.name[0] != ".")
