"""Which files a dataset folder has, and what its dataset.toml says."""

from collections.abc import Sequence
from datetime import date, tzinfo
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import Field, ValidationError, field_validator

from memtrader.errors import DataError
from memtrader.market.calendar import SEVEN_DAY, zone_of
from memtrader.market.exchanges import NEW_YORK, exchange_of
from memtrader.market.reading.hints import Hints
from memtrader.settings import Section, explain
from memtrader.tables.dates import DateOrder
from memtrader.tables.files import read_toml
from memtrader.tables.numbers import MARKS

SETTINGS_FILE = "dataset.toml"
PRICES, DOCUMENTS = "prices", "documents"
_SUFFIXES = {".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".json", ".jsonl", ".ndjson", ".xml", ".rss", ".pkl"}


class DatasetSettings(Section):
    format: Literal[1] = 1
    calendar: str | None = None
    benchmark: str | None = None
    timezone: ZoneInfo | None = None
    date_order: DateOrder | None = None
    decimal: Literal["point", "comma"] | None = None
    fictional: bool = False
    names: dict[str, str] = Field(default_factory=dict)
    calendars: dict[str, str] = Field(default_factory=dict)
    benchmarks: dict[str, str] = Field(default_factory=dict)

    @field_validator("names", "calendars", "benchmarks")
    @classmethod
    def _by_ticker(cls, given: dict[str, str]) -> dict[str, str]:
        return {ticker.upper(): value for ticker, value in given.items()}

    def calendar_of(self, ticker: str, bar_days: Sequence[date] = ()) -> str:
        exchange = exchange_of(ticker)
        if name := self.calendars.get(ticker) or self.calendar or (exchange and exchange.calendar):
            return name.upper()
        return SEVEN_DAY if {5, 6} <= {day.weekday() for day in bar_days[:14]} else NEW_YORK.calendar

    def benchmark_of(self, ticker: str) -> str | None:
        return self.benchmarks.get(ticker, self.benchmark or "").upper() or None

    def zone_of(self, ticker: str) -> tzinfo:
        return zone_of(self.calendar_of(ticker))


class Layout:
    """The folder need not exist."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.price_files = _files(folder / PRICES)
        self.document_files = _files(folder / DOCUMENTS)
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
        """What lies among the prices and documents and is not taken for either."""
        read = {path for files in (self.price_files, self.document_files) for own in files.values() for path in own}
        return [path for name in (PRICES, DOCUMENTS) for path in _visible(self.folder / name) if path not in read]

    def hints(self, ticker: str) -> Hints:
        settings = self.settings
        decimal = settings.decimal and MARKS[settings.decimal]
        return Hints(settings.zone_of, ticker, date_order=settings.date_order, decimal=decimal, in_dataset=True)


def _files(folder: Path) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for path in _visible(folder):
        if path.suffix.lower() in _SUFFIXES:
            files.setdefault(path.stem.upper(), []).append(path)
    return files


def _visible(folder: Path) -> list[Path]:
    """Without hidden files, and those that Excel keeps beside an open workbook."""
    return sorted(folder.glob("[!.~]*"))
