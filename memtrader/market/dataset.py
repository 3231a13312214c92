"""A dataset folder: its settings, and each ticker's bars and documents."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError

from memtrader.errors import DataError
from memtrader.market.calendar import SEVEN_DAY, Calendar
from memtrader.market.documents import Document, Kind, read_documents
from memtrader.market.prices import Bar, read_prices
from memtrader.settings import Section, explain
from memtrader.tables.dates import DateOrder
from memtrader.tables.files import read_toml

SETTINGS_FILE = "dataset.toml"


class DatasetSettings(Section):
    format: Literal[1] = 1
    calendar: str | None = None
    benchmark: str | None = None
    timezone: ZoneInfo | None = None
    date_order: DateOrder | None = None
    fictional: bool = False
    names: dict[str, str] = Field(default_factory=dict)


@dataclass(frozen=True)
class History:
    """All that a dataset knows of one ticker, future included. Agents get a MarketView instead."""

    ticker: str
    name: str
    bars: list[Bar]
    documents: list[Document]
    calendar: Calendar


class Dataset:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise DataError(f"The dataset {folder} is not a folder. To make one to try: memtrader data synth --out DIR")
        self.folder = folder
        self.warnings: list[str] = []
        self._bars: dict[str, list[Bar]] = {}
        self._price_files = self._files("prices", ".csv")
        if not self._price_files:
            raise DataError(f"{folder} is not a dataset: it has no prices/TICKER.csv.")
        path = folder / SETTINGS_FILE
        try:
            self.settings = DatasetSettings.model_validate(read_toml(path) if path.exists() else {})
        except ValidationError as error:
            raise DataError(f"{path}: {explain(error, DatasetSettings)}") from error

    @property
    def tickers(self) -> list[str]:
        return list(self._price_files)

    @property
    def companies(self) -> list[str]:
        return [ticker for ticker in self.tickers if ticker != (self.settings.benchmark or "").upper()]

    def bars(self, ticker: str) -> list[Bar]:
        if ticker not in self._price_files:
            known = ", ".join(self.tickers[:12]) + (" and more" if len(self.tickers) > 12 else "")
            raise DataError(f"{self.folder} has no prices/{ticker}.csv. Its tickers are {known}.")
        if ticker not in self._bars:
            self._bars[ticker], warnings = read_prices(self._price_files[ticker], self.settings.date_order)
            self.warnings += warnings
            if len(self._bars[ticker]) > 1 and self._is_still_trading(ticker):
                day = self._bars[ticker].pop().day
                self.warnings.append(f"{ticker}: the market has not closed on {day}, so that day's bar is left out.")
        return self._bars[ticker]

    def benchmark(self) -> str | None:
        """The benchmark's ticker, if the dataset names one and has its prices."""
        ticker = (self.settings.benchmark or "").upper()
        if ticker and ticker not in self._price_files:
            self.warnings.append(f"The benchmark {ticker} has no prices/{ticker}.csv, so it is left out.")
        return ticker if ticker in self._price_files else None

    def calendar_name(self, ticker: str) -> str:
        if self.settings.calendar:
            return self.settings.calendar.upper()
        bars = self.bars(ticker)
        return SEVEN_DAY if {5, 6} <= {bar.day.weekday() for bar in bars[:14]} else "XNYS"

    def periods_per_year(self, tickers: list[str]) -> int:
        return 365 if SEVEN_DAY in map(self.calendar_name, tickers) else 252

    def calendar(self, ticker: str, since: date = date.max) -> Calendar:
        """It covers the ticker's bars, and reaches back to `since`, by ten years at most."""
        days = [bar.day for bar in self.bars(ticker)]
        first = max(min(days[0], since), days[0] - timedelta(days=10 * 365))
        return Calendar(self.calendar_name(ticker), first, days[-1], days)

    def history(self, ticker: str) -> History:
        bars, name = self.bars(ticker), self.calendar_name(ticker)
        documents: list[Document] = []
        if path := self._files("documents", ".jsonl").get(ticker):
            documents, warnings = read_documents(path, self.settings.timezone, self.settings.date_order)
            self.warnings += warnings
        elif others := [path for path in self.folder.glob("documents/*") if path.stem.upper() == ticker]:
            self.warnings.append(f"documents/{others[0].name} is not read: documents belong in {ticker}.jsonl.")
        # Reports from before the first bar need the calendar too, for their true age.
        calendar = self.calendar(ticker, min((d.day for d in documents if d.kind is not Kind.NEWS), default=date.max))
        if name == SEVEN_DAY and not self.settings.calendar:
            self.warnings.append(f"{ticker} has bars on weekends, so it is taken to trade every day, in UTC.")
        if extra := calendar.extra_days:
            self.warnings.append(
                f"{ticker} has {len(extra)} bar(s) on days when {name} was closed, first on {extra[0]}. "
                "They count as trading days; check the calendar in dataset.toml."
            )
        names = {key.upper(): value for key, value in self.settings.names.items()}
        return History(ticker, names.get(ticker, ticker), bars, documents, calendar)

    def _is_still_trading(self, ticker: str) -> bool:
        """Vendors give a bar for the day in progress, whose close is only the latest price."""
        now, last = datetime.now(UTC), self._bars[ticker][-1].day
        if abs((last - now.date()).days) > 1 or self.settings.fictional:
            return False
        return now < self.calendar(ticker).hours(last)[1]

    def _files(self, subfolder: str, suffix: str) -> dict[str, Path]:
        paths = sorted((self.folder / subfolder).glob("[!.]*"))
        return {path.stem.upper(): path for path in paths if path.suffix.lower() == suffix}
