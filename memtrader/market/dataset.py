"""Loads a dataset folder: its settings, and each ticker's bars, documents and features."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from memtrader.errors import DataError
from memtrader.market.calendar import LONGEST_CLOSURE, SEVEN_DAY, Calendar, periods_per_year
from memtrader.market.documents import Document, Entry, Kind
from memtrader.market.exchanges import NEW_YORK, currency_of
from memtrader.market.features import FeatureTable
from memtrader.market.fetching.ledger import FetchLedger
from memtrader.market.flaws import Flaws
from memtrader.market.layout import FEATURES, DatasetLayout, ask_for_calendar
from memtrader.market.market_news import MarketNews
from memtrader.market.prices import Bar, Quote, one_a_day, why_not_daily
from memtrader.market.reading.feature_files import read_feature_file
from memtrader.market.reading.source import Source
from memtrader.market.shelf import Shelf
from memtrader.market.stamps import UNCORRECTED, doubtful_times, may_be_uncorrected
from memtrader.market.storing import stored_quotes
from memtrader.market.universe import Universe
from memtrader.results import Notice

LONGEST_US_TICKER = 5


@dataclass(frozen=True)
class History:
    """Everything that a dataset holds about one ticker, including the future. Strategies get a MarketView instead."""

    ticker: str
    name: str
    bars: list[Bar]
    documents: Sequence[Document]
    calendar: Calendar
    market_news: tuple[MarketNews, ...] = ()
    features: FeatureTable = field(default_factory=FeatureTable)
    aliases: tuple[str, ...] = ()
    universe: Universe = field(default_factory=Universe)

    def is_member(self, day: date) -> bool:
        return self.universe.has(self.ticker, day)


def read_quotes(layout: DatasetLayout, ticker: str, flaws: Flaws) -> list[Quote]:
    """Return the rows of the ticker's price file in the file's order, including duplicates."""
    path, *others = layout.price_files[ticker]
    if others:
        raise DataError(
            f"{ticker} has several price files: {path} and {others[0].name}. Keep one, and import the rest."
        )
    source = Source(path, layout.hints(ticker), flaws, documents=False)
    if layout.settings.decimal != "comma" and (stored := stored_quotes(path)):
        return stored
    if list(source.documents()) or not (quotes := source.quotes().get(ticker)):
        raise DataError(f"{path} has no prices.")
    return quotes


def read_entries(layout: DatasetLayout, ticker: str, path: Path, flaws: Flaws) -> Iterator[Entry]:
    if path.stat().st_size:  # An empty file is a fair way to say that there is no news.
        yield from (entry for _, entry in Source(path, layout.hints(ticker), flaws, prices=False).documents())


def read_features(layout: DatasetLayout, ticker: str, flaws: Flaws) -> FeatureTable:
    paths = layout.feature_files.get(ticker, [])
    if paths[1:]:
        raise DataError(f"{ticker} has several files of features: {paths[0]} and {paths[1].name}. Join them into one.")
    hints = layout.hints(ticker)
    own = read_feature_file(paths[0], hints, flaws) if paths else FeatureTable()
    fetched = layout.fundamentals_files.get(ticker)
    return own.beside(read_feature_file(fetched[0], replace(hints, decimal="."), flaws)) if fetched else own


def note_doubtful_times(layout: DatasetLayout, ticker: str, entries: Sequence[Entry], flaws: Flaws) -> None:
    for entry, doubt in doubtful_times(entries, len(entries)):
        flaws.add(doubt, entry.place)
    try:
        spans = FetchLedger.load(layout.folder).uncorrected(ticker)
    except DataError as error:  # A damaged fetched.json must not stop a backtest.
        flaws.notes.append(Notice("dataset", str(error)))
        return
    for entry in filter(may_be_uncorrected, entries if spans else ()):
        if any(first <= entry.day <= last for first, last in spans):
            flaws.add(UNCORRECTED, entry.place)


class Dataset:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise DataError(f"The dataset {folder} is not a folder. To make one to try: memtrader data synth --out DIR")
        self.folder = folder
        self._layout = DatasetLayout(folder)
        if not self._layout.price_files:
            raise DataError(f"{folder} is not a dataset: it has no prices/TICKER.csv.")
        self.settings = self._layout.settings
        self.universe = self._layout.universe()
        self.notices: list[Notice] = []
        """The warnings about the files that have been read so far."""
        self._bars: dict[str, list[Bar]] = {}
        self._calendars: dict[str, str | None] = {}
        self._shared_calendars: dict[tuple[str, date, tuple[date, ...]], Calendar] = {}
        self._shelf = Shelf()
        self._documents: dict[str, Sequence[Document]] = {}
        self._first_report: dict[str, date] = {}
        self._market_news: dict[tuple[str, str], MarketNews] = {}

    @property
    def warnings(self) -> list[str]:
        return [notice.message for notice in self.notices]

    @property
    def tickers(self) -> list[str]:
        return list(self._layout.price_files)

    @property
    def companies(self) -> list[str]:
        return self._layout.companies

    def bars(self, ticker: str) -> list[Bar]:
        if ticker not in self.tickers:
            known = ", ".join(self.tickers[:12]) + (" and more" if len(self.tickers) > 12 else "")
            raise DataError(f"{self.folder} has no prices/{ticker}.csv. Its tickers are {known}.")
        if ticker not in self._bars:
            flaws = Flaws()
            self._bars[ticker] = [quote.bar for quote in one_a_day(read_quotes(self._layout, ticker, flaws))]
            self._calendars[ticker] = self.settings.calendar_of(ticker, self._bars[ticker], flaws.places)
            self.notices += flaws.notices()
            if len(self._bars[ticker]) > 1 and self._is_still_trading(ticker):
                day = self._bars[ticker].pop().day
                warning = f"{ticker}: the market has not closed on {day}, so that day's bar is left out."
                self._warn(warning, "still_trading", ticker)
        return self._bars[ticker]

    def benchmark(self, tickers: Sequence[str]) -> str | None:
        """Return the tickers' common benchmark, or None if they share none or it has no usable daily prices."""
        ticker, *others = dict.fromkeys(map(self.settings.benchmark_of, tickers))
        if others:
            self._warn("These tickers have different benchmarks, so the results show none.")
            return None
        if ticker and ticker not in self.tickers:
            self._warn(f"The benchmark {ticker} has no prices/{ticker}.csv, so it is left out.")
        if not ticker or ticker not in self.tickers:
            return None
        if problem := why_not_daily(self.bars(ticker)):
            self._warn(f"The benchmark {ticker} is left out: {problem}")
        return None if problem else ticker

    def check_daily(self, ticker: str, first: date, last: date) -> None:
        """Raise DataError if the window's bars are not daily. Nearby bars count too, since a window may be short."""
        days = [bar.day for bar in self.bars(ticker)]
        around = self.bars(ticker)[max(0, bisect_left(days, first) - 2) : bisect_right(days, last) + 2]
        if problem := why_not_daily(around):
            raise DataError(f"{ticker}: {problem}")

    def delisting(self, ticker: str) -> date:
        """Return the first trading day after the ticker's last bar, which is when it counts as delisted."""
        last = self.bars(ticker)[-1].day
        return self.calendar(ticker).day_after(last) or last + LONGEST_CLOSURE

    def calendar_name(self, ticker: str) -> str:
        self.bars(ticker)
        if not (name := self._calendars[ticker]):
            raise DataError(ask_for_calendar(ticker))
        return name

    def calendar_names(self, tickers: Collection[str]) -> dict[str, str]:
        """Return each ticker's calendar name, leaving out tickers that are not loaded or whose exchange is unknown."""
        return {ticker: name for ticker in tickers if (name := self._calendars.get(ticker))}

    def currency(self, ticker: str) -> str:
        return self.settings.currencies.get(ticker, "").upper() or currency_of(ticker, self.calendar_name(ticker))

    def periods_per_year(self, tickers: list[str]) -> int:
        return periods_per_year(set(map(self.calendar_name, tickers)))

    def calendar(self, ticker: str, since: date = date.max) -> Calendar:
        """Return a calendar that covers the ticker's bars and reaches back to `since`, by at most ten more years."""
        calendar = self._calendar(name := self.calendar_name(ticker), [bar.day for bar in self.bars(ticker)], since)
        if uncovered := calendar.uncovered_days:
            warning = (
                f"{ticker} has {len(uncovered)} bar(s) in years for which the holidays of {name} are not known, first "
                f"on {uncovered[0]}. There, weekdays and the bars' own days count as trading days, at the usual hours."
            )
            if (notice := Notice("dataset", warning, "unknown_holidays", ticker)) not in self.notices:
                self.notices.append(notice)
        return calendar

    def benchmark_history(self, ticker: str) -> History | None:
        """Return the history of a benchmark that is not traded, or None if its exchange's hours are unknown."""
        bars = self.bars(ticker)
        if not (name := self._calendars[ticker]):
            return None
        days, features = [bar.day for bar in bars], self._features(ticker)
        calendar = self._calendar(name, days, features.first_day)
        return History(ticker, self._name(ticker), bars, [], calendar, self._news_for(ticker), features)

    def history(self, ticker: str) -> History:
        bars, name = self.bars(ticker), self.calendar_name(ticker)
        documents, features = self._documents_of(ticker), self._features(ticker)
        # Reports and features from before the first bar need the calendar too, for their true age.
        since = min(features.first_day, self._first_report[ticker])
        calendar = self.calendar(ticker, since)
        if name == SEVEN_DAY != self.settings.calendar_of(ticker):
            self._warn(f"{ticker} has bars on weekends, so it is taken to trade every day, in UTC.", "weekends", ticker)
        is_assumed = name == NEW_YORK.calendar and not self.settings.calendar and ticker not in self.settings.calendars
        if is_assumed and ticker.isalpha() and len(ticker) > LONGEST_US_TICKER:
            self._warn(
                f"{ticker} is too long for an American ticker, but gets New York's hours. If it trades elsewhere, it "
                "sees the future: name its calendar in dataset.toml.",
                "assumed_calendar",
                ticker,
            )
        if extra := calendar.extra_days:
            self._warn(
                f"{ticker} has {len(extra)} bar(s) on days when {name} was closed, first on {extra[0]}. "
                "They count as trading days; check the calendar in dataset.toml.",
                "closed_days",
                ticker,
            )
        aliases, news = self.settings.aliases_of(ticker) or (), self._news_for(ticker)
        return History(ticker, self._name(ticker), bars, documents, calendar, news, features, aliases, self.universe)

    def survivorship(self, tickers: Collection[str], first: date, last: date) -> list[str]:
        """Return a warning of survivorship bias if `tickers` leaves out members of the universe in this window."""
        spans = self.universe.spans or {}
        members = (ticker for ticker, own in spans.items() if any(a <= last and first <= b for a, b in own))
        if not (missing := [ticker for ticker in members if ticker not in tickers]):
            return []
        return [
            f"{len(missing)} member(s) of universe.csv in this window are not among the tickers, first {missing[0]}. "
            "If they are those that failed or left, the results are flattered."
        ]

    def _warn(self, message: str, kind: str | None = None, subject: str | None = None) -> None:
        self.notices.append(Notice("dataset", message, kind, subject))

    def _name(self, ticker: str) -> str:
        return self.settings.names.get(ticker, ticker)

    def _calendar(self, name: str, days: Sequence[date], since: date) -> Calendar:
        first = max(min(days[0], since), days[0] - timedelta(days=10 * 365))
        # Most tickers of an exchange have the same days, and a calendar takes a megabyte for ten years.
        if (key := (name, first, tuple(days))) not in self._shared_calendars:
            self._shared_calendars[key] = Calendar(name, first, days[-1], days, self.settings.timezone)
        return self._shared_calendars[key]

    def _documents_of(self, name: str) -> Sequence[Document]:
        if name not in self._documents:
            documents: list[Document] = []
            for path in self._layout.document_files.get(name, []):
                flaws = Flaws()
                entries = list(read_entries(self._layout, name, path, flaws))
                documents += [entry.document(self.settings.timezone, flaws) for entry in entries]
                note_doubtful_times(self._layout, name, entries, flaws)
                self.notices += flaws.notices()
            for path in (path for path in self._layout.unread if path.stem.upper() == name):
                fix = "Save it as CSV" if path.parent.name == FEATURES else "Try memtrader data import on it"
                file = f"{path.parent.name}/{path.name}"
                self._warn(f"{file} is not read. {fix}.", f"unread_{path.parent.name}", file)
            self._first_report[name] = min((d.day for d in documents if d.kind is not Kind.NEWS), default=date.max)
            self._documents[name] = self._shelf.put(documents)
        return self._documents[name]

    def _features(self, ticker: str) -> FeatureTable:
        features = read_features(self._layout, ticker, flaws := Flaws())
        self.notices += flaws.notices()
        return features

    def _news_for(self, ticker: str) -> tuple[MarketNews, ...]:
        """Return the market-wide news for this ticker. Tickers on the same exchange share the objects."""
        exchange = self.calendar_name(ticker)
        names = [name for name in self._layout.market_news_of(ticker) if self._documents_of(name)]
        for name in (name for name in names if (name, exchange) not in self._market_news):
            days = [document.day for document in self._documents[name]]
            # A date in New York's news has not ended when Tokyo's has.
            exchanges = {exchange, self.settings.calendar_of(name) or NEW_YORK.calendar}
            calendars = [Calendar(each, min(days), max(days), dates_zone=self.settings.timezone) for each in exchanges]
            self._market_news[name, exchange] = MarketNews(self._documents[name], calendars)
        return tuple(self._market_news[name, exchange] for name in names)

    def _is_still_trading(self, ticker: str) -> bool:
        name = None if self.settings.fictional else self._calendars[ticker]
        return name is not None and is_still_trading(name, self._bars[ticker][-1].day)


def is_still_trading(calendar: str, day: date) -> bool:
    """Return whether the day's session is unfinished, in which case a vendor's close is only the latest price."""
    now = datetime.now(UTC)
    return abs((day - now.date()).days) <= 1 and now < Calendar(calendar, day, day, [day]).hours(day)[1]
