"""Finds the files in a dataset folder, and reads its dataset.toml and universe.csv."""

from collections.abc import Collection, Sequence
from datetime import date
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError, field_validator

from memtrader.errors import DataError
from memtrader.market.aliases import well_known
from memtrader.market.calendar import FIVE_DAY, FOREX, SEVEN_DAY
from memtrader.market.exchanges import NEW_YORK, exchange_of, may_be_american, ticker_in
from memtrader.market.prices import Bar
from memtrader.market.reading.hints import Hints
from memtrader.market.reading.quotes import ABROAD, EVENING
from memtrader.market.universe import Span, Universe
from memtrader.settings import Section, explain
from memtrader.tables.columns import Columns
from memtrader.tables.dates import DateOrder, date_order, read_date
from memtrader.tables.files import read_toml
from memtrader.tables.numbers import MARKS
from memtrader.tables.table import Table

SETTINGS_FILE, UNIVERSE_FILE = "dataset.toml", "universe.csv"
PRICES, DOCUMENTS, FEATURES = "prices", "documents", "features"
FUNDAMENTALS = "fundamentals"
"""The folder for the features that `data fetch` writes, which is separate from the user's own."""
MARKET = "MARKET"
"""The pseudo-ticker under which market-wide news is stored, unless a real ticker with prices has this name."""
_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".json", ".jsonl", ".ndjson", ".xml", ".rss", ".pkl"}
_UNIVERSE_COLUMNS = {
    "ticker": ("ticker", "symbol"),
    "from": ("from", "start", "startdate", "added", "dateadded"),
    "to": ("to", "end", "enddate", "until", "thru", "removed", "dateremoved"),
}


class DatasetSettings(Section):
    format: Literal[1] = 1
    calendar: str | None = None
    benchmark: str | None = None
    timezone: ZoneInfo | None = None
    date_order: DateOrder | None = None
    decimal: Literal["point", "comma"] | None = None
    fictional: bool = False
    names: dict[str, str] = Field(default_factory=dict)
    aliases: dict[str, tuple[Annotated[str, Field(min_length=2)], ...]] = Field(default_factory=dict)
    calendars: dict[str, str] = Field(default_factory=dict)
    benchmarks: dict[str, str] = Field(default_factory=dict)
    currencies: dict[str, str] = Field(default_factory=dict)

    @field_validator("format", mode="before")
    @classmethod
    def _not_later(cls, given: object) -> object:
        if isinstance(given, int) and given > 1:
            raise ValueError(f"the dataset has format {given}, so it needs a later memtrader")
        return given

    @field_validator("names", "aliases", "calendars", "benchmarks", "currencies")
    @classmethod
    def _by_ticker(cls, given: dict[str, object]) -> dict[str, object]:
        return {ticker.upper(): value for ticker, value in given.items()}

    def aliases_of(self, ticker: str) -> tuple[str, ...] | None:
        """Return the company's stated and well-known other names, or None if they are left to be learned from its news.

        An empty list under [aliases] says that the company has none.
        """
        stated = self.aliases.get(ticker)
        if stated == () or self.fictional:
            return stated
        return tuple(dict.fromkeys([*(stated or ()), *well_known(ticker, self.names.get(ticker, ticker))])) or None

    def calendar_of(self, ticker: str, bars: Sequence[Bar] = (), flaws: Collection[str] = ()) -> str | None:
        """Return the name of the ticker's calendar, or None if its exchange is unknown. A guess could leak the future.

        `flaws` are those of the ticker's price file, whose timestamps may reveal the exchange.
        """
        if given := self.calendars.get(ticker):
            return given.upper()
        exchange, first = exchange_of(ticker), bars[:15]
        # A stock's Friday may have been copied into the weekend, which does not outweigh what the dataset says.
        traded = [bar for before, bar in pairwise(first) if bar.close != before.close] if self.calendar else first[:14]
        if not exchange and {5, 6} <= {bar.day.weekday() for bar in traded}:
            return SEVEN_DAY
        if EVENING in flaws and (not exchange or exchange.calendar == FIVE_DAY):
            return FOREX
        if exchange or self.calendar:
            return exchange.calendar if exchange else str(self.calendar).upper()
        return NEW_YORK.calendar if may_be_american(ticker) and ABROAD not in flaws else None

    def benchmark_of(self, ticker: str) -> str | None:
        return self.benchmarks.get(ticker, self.benchmark or "").upper() or None


class DatasetLayout:
    """The files and settings of a dataset folder, which need not exist yet."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.price_files = _files(folder / PRICES)
        self.document_files = _files(folder / DOCUMENTS)
        self.feature_files = _files(folder / FEATURES)
        self.fundamentals_files = _files(folder / FUNDAMENTALS)
        path = folder / SETTINGS_FILE
        try:
            self.settings = DatasetSettings.model_validate(read_toml(path) if path.exists() else {})
        except ValidationError as error:
            raise DataError(f"{path}: {explain(error, DatasetSettings)}") from error

    @property
    def companies(self) -> list[str]:
        benchmarks = {name.upper() for name in (self.settings.benchmark, *self.settings.benchmarks.values()) if name}
        return [ticker for ticker in self.price_files if ticker not in benchmarks]

    @property
    def unread(self) -> list[Path]:
        """The files in the prices, documents and features folders that are ignored because of their extension."""
        paths = (path for name in (PRICES, DOCUMENTS, FEATURES) for path in _visible(self.folder / name))
        return [path for path in paths if path.suffix.lower() not in _SUFFIXES]

    def universe(self) -> Universe:
        path = self.folder / UNIVERSE_FILE
        return _read_universe(path, self.settings.date_order) if path.exists() else Universe()

    def is_market_news(self, name: str | None) -> bool:
        return name == MARKET and MARKET not in self.price_files

    def market_news_of(self, ticker: str) -> list[str]:
        """Return the names under which this ticker's market-wide news is stored: MARKET, and its benchmark."""
        names = (MARKET if self.is_market_news(MARKET) else None, self.settings.benchmark_of(ticker))
        return [name for name in dict.fromkeys(names) if name and name != ticker]

    def files_of(self, tickers: Collection[str]) -> set[Path]:
        """Return every file that a run of these tickers reads."""
        priced = {*tickers, *filter(None, map(self.settings.benchmark_of, tickers))}
        names = priced.union(*map(self.market_news_of, priced))
        kinds = (self.price_files, self.document_files, self.feature_files, self.fundamentals_files)
        paths = {path for files in kinds for name in names for path in files.get(name, [])}
        return paths.union(self.folder.glob(SETTINGS_FILE), self.folder.glob(UNIVERSE_FILE))

    def hints(self, ticker: str) -> Hints:
        settings = self.settings
        decimal = settings.decimal and MARKS[settings.decimal]
        return Hints(
            settings.calendar_of,
            ticker,
            date_order=settings.date_order,
            decimal=decimal,
            dataset_zone=settings.timezone,
            in_dataset=True,
            is_market_news=self.is_market_news(ticker),
        )


def ask_for_calendar(ticker: str) -> str:
    return (
        f"{ticker}'s exchange is not known, and another's hours could show the agent the future. Name its calendar, "
        f'such as XHKG or XLON: import it with --calendar, or put "{ticker}" = "NAME" under [calendars] in '
        f"{SETTINGS_FILE}."
    )


def _read_universe(path: Path, order: DateOrder | None) -> Universe:
    columns = Columns(_UNIVERSE_COLUMNS, [[{"ticker"}, {"from"}, {"to"}]], "columns named ticker, from and to")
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


def _files(folder: Path) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for path in _visible(folder):
        if path.suffix.lower() in _SUFFIXES:
            files.setdefault(path.stem.upper(), []).append(path)
    return files


def _visible(folder: Path) -> list[Path]:
    """List a folder's files, except hidden ones and the lock files that Excel keeps beside an open workbook."""
    return sorted(folder.glob("[!.~]*"))
