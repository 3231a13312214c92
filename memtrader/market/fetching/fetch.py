"""Fetches tickers into a dataset, each one whole or not at all."""

import logging
from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from pathlib import Path

from memtrader.errors import ConfigError, FetchError, MemtraderError
from memtrader.market.calendar import FIVE_DAY, Calendar
from memtrader.market.documents import Entry
from memtrader.market.editing import RETIMED, Changes, Edit, editing
from memtrader.market.exchanges import NEW_YORK, may_be_american, ticker_in
from memtrader.market.fetching import ledger, sec, yahoo
from memtrader.market.fetching.finnhub import Finnhub
from memtrader.market.fetching.ledger import Ledger
from memtrader.market.fetching.news import Archive, open_archive
from memtrader.market.flaws import Flaws
from memtrader.market.prices import Quote
from memtrader.market.reading.source import Source
from memtrader.market.stamps import FINNHUB
from memtrader.tables.cells import Place, Record

USUAL_SPAN = timedelta(days=365)
# Enough days in common to measure what a dividend or a split has done to the earlier prices.
OVERLAP = timedelta(days=14)
# A run starts with the earlier filings that would still be alive in memory.
REACH = {("10-K",): timedelta(days=400), ("10-Q", "8-K"): timedelta(days=100)}
# More is still being added for the last days, so they are asked for again next time.
UNSETTLED = timedelta(days=2)
QUIET = timedelta(days=30)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FetchRequest:
    start: date | None = None
    """Unset means a year before the end or, for a ticker that has been fetched, where it began then."""
    end: date | None = None
    filings: bool = True
    news: str = "auto"
    replace_prices: bool = False


def today() -> date:
    return datetime.now(UTC).date()


def fetch(tickers: Sequence[str], out: Path, request: FetchRequest) -> Changes:
    if odd := [ticker for ticker in tickers if not ticker_in(ticker)]:
        raise ConfigError(f"{odd[0]!r} is not a ticker. Give one as Yahoo writes it, such as MSFT or 7203.T.")
    if request.start and request.start > min(request.end or date.max, today()):
        raise ConfigError(f"The start, {request.start}, is after {'the end' if request.end else 'today'}.")
    fetcher, changes = _Fetcher(request), Changes(out)
    for ticker in dict.fromkeys(filter(None, map(ticker_in, tickers))):
        done = list(changes.tickers)
        try:
            with editing(out, changes) as edit:
                fetcher.fetch(ticker, edit)
        except MemtraderError as error:
            saved = f"Saved before that: {', '.join(done)}." if done else "Nothing was written."
            raise type(error)(f"{error} {saved}") from error
    return changes


class _Fetcher:
    def __init__(self, request: FetchRequest) -> None:
        self._request = request
        self._archive = open_archive(request.news)
        self._yahoo = yahoo.Yahoo()
        # In Asia it may be tomorrow already.
        self._end = min(request.end or date.max, today() + timedelta(days=1))
        self._priced: set[tuple[str, date]] = set()

    @cached_property
    def _edgar(self) -> sec.Edgar:
        return sec.Edgar(sec.contact())

    def fetch(self, ticker: str, edit: Edit) -> None:
        before, settings = Ledger.load(edit.layout.folder), edit.layout.settings
        done = deepcopy(before)
        earlier = [first for first, _ in done.spans(ticker, "prices") if first <= self._end]
        start = self._request.start or min(earlier, default=min(self._end, today()) - USUAL_SPAN)
        if self._request.replace_prices:
            edit.drop_quotes(ticker)
        if ticker not in edit.layout.document_files:  # They may have been deleted, to be fetched anew.
            done.tickers[ticker] = {"prices": done.spans(ticker, "prices")}
        listing = self._prices(ticker, start, edit, done)
        if listing.name:
            edit.set_default("names", ticker, listing.name)
        if (
            not listing.exchange
            and not settings.calendar
            and ticker not in settings.calendars
            and may_be_american(ticker)
        ):
            edit.warn(
                f"{ticker}: its exchange is not known, so New York's hours apply. Set its calendar in dataset.toml."
            )
        usual = listing.exchange and listing.exchange.benchmark
        is_set = ticker in settings.benchmarks or (settings.benchmark and listing.exchange == NEW_YORK)
        benchmark = settings.benchmark_of(ticker) if is_set else usual
        if benchmark and benchmark != ticker and (benchmark == usual or done.spans(benchmark, "prices")):
            self._benchmark(benchmark, start, edit, done)
            if benchmark != settings.benchmark_of(ticker):
                edit.set("benchmarks", ticker, benchmark)
        if self._request.filings and listing.is_company and listing.exchange == NEW_YORK:
            self._filings(ticker, start, edit, done)
        elif self._request.filings and listing.is_company:
            edit.warn(f"{ticker} has no filings: EDGAR has only those of companies listed in the United States.")
        if self._archive:
            self._past_news(self._archive, ticker, start, edit, done)
        elif self._request.news != "none":
            self._latest_news(ticker, edit)
        if done != before:
            edit.add_file(ledger.FILE_NAME, done.model_dump_json(indent=1) + "\n")

    def _prices(self, ticker: str, start: date, edit: Edit, done: Ledger) -> yahoo.Listing:
        log.info("Fetching the prices of %s", ticker)
        first, last = start, self._end
        # What is asked for always overlaps what is there, so that the two can be joined.
        if known := edit.quotes(ticker):
            days = [quote.day for quote in known]
            name = edit.layout.settings.calendar_of(ticker, [quote.bar for quote in known]) or FIVE_DAY
            sessions = Calendar(name, start, min(last, today())).days
            missing = {day for day in sessions if start <= day <= last} - set(days)
            first = min(*missing, max(days[0], min(last, days[-1]) - OVERLAP), last)
            last = max(last, min(days[-1], days[0] + OVERLAP))
        listing = self._yahoo.listing(ticker, first, last)
        if listing.exchange and listing.exchange.calendar != edit.layout.settings.calendar_of(ticker):
            edit.set_default("calendars", ticker, listing.exchange.calendar)
        if not (quotes := _read(yahoo.NAME, ticker, listing.bars, edit)[0]):
            raise FetchError(f"{yahoo.NAME} gave days without prices for {ticker}.")
        edit.add_quotes(ticker, quotes)
        done.record(ticker, "prices", start, min(last, today() - UNSETTLED))
        self._priced.add((ticker, start))
        return listing

    def _benchmark(self, ticker: str, start: date, edit: Edit, done: Ledger) -> None:
        if (ticker, start) not in self._priced:
            try:
                self._prices(ticker, start, edit, done)
            except MemtraderError as error:
                edit.warn(f"The benchmark was not fetched. {error}")

    def _filings(self, ticker: str, start: date, edit: Edit, done: Ledger) -> None:
        spans = {forms: done.missing(ticker, " ".join(forms), start - back, self._end) for forms, back in REACH.items()}
        if not any(spans.values()):
            return
        is_first, found = not done.spans(ticker, "10-K"), 0
        if not (company := self._edgar.company(ticker)):
            edit.warn(f"{ticker} has no filings: EDGAR lists no such company.")
            return
        for forms, missing in spans.items():
            for first, last in missing:
                entries, warnings = self._edgar.filings(company, forms, first, last)
                found += len(entries)
                edit.warn(*warnings)
                _add(ticker, entries, edit)
                done.record(ticker, " ".join(forms), first, min(last, today() - UNSETTLED))
        if is_first and not found:
            edit.warn(f"{ticker} has no 10-K, 10-Q or 8-K for these dates. Foreign companies file other forms.")

    def _past_news(self, archive: Archive, ticker: str, start: date, edit: Edit, done: Ledger) -> None:
        name = archive.name
        for first, last in done.missing(ticker, name, start, min(self._end, today())):
            log.info("Fetching %s's news of %s from %s to %s", name, ticker, first, last)
            warnings: list[str] = []
            days = _add_news(name, ticker, archive.news(ticker, first, last, warnings), edit)
            edit.warn(*warnings)
            none = f"{name} has no news of {ticker} from {first} to"
            if not days and not done.spans(ticker, name):
                raise FetchError(f"{none} {last}. Check how far back your plan goes, or pass --news yahoo or none.")
            # Silence may be a fault, or the limit of a free plan, so it is not recorded as fetched.
            if not days:
                edit.warn(f"{none} {last}. Those days will be asked for again.")
                continue
            if (earliest := min(days)) - first > QUIET:
                edit.warn(f"{none} {earliest}. Your plan may not go back so far.")
                first = earliest
            for source in (name, ledger.CORRECTED) if isinstance(archive, Finnhub) else (name,):
                done.record(ticker, source, first, min(last, today() - UNSETTLED))

    def _latest_news(self, ticker: str, edit: Edit) -> None:
        keyed = "For past news, set a key for Alpaca or Finnhub, or import a file."
        if self._end < today() - UNSETTLED:
            edit.warn(f"{ticker}: no news was fetched, since Yahoo has only the latest. {keyed}")
            return
        try:
            days = _add_news(yahoo.NAME, ticker, self._yahoo.news(ticker), edit)
        except FetchError as error:
            if self._request.news == "yahoo":
                raise
            edit.warn(f"{ticker}: no news was fetched. {error}")
            return
        if not days and self._request.news == "yahoo":
            raise FetchError(f"{yahoo.NAME} has no news of {ticker}.")
        has = f"Yahoo's news goes back only to {min(days)}. Fetch again each day to collect more" if days else None
        edit.warn(f"{ticker}: {has or 'Yahoo has no news of it'}. {keyed}")


def _add_news(name: str, ticker: str, items: Iterable[Record], edit: Edit) -> list[date]:
    """Returns their dates."""
    entries = _read(name, ticker, items, edit)[1]
    _add(ticker, entries, edit)
    return [entry.day for entry in entries]


def _add(ticker: str, entries: Iterable[Entry], edit: Edit) -> None:
    flaws = Flaws()
    for entry in entries:
        edit.add_entry(ticker, entry, flaws)
    # A service's revision of an item that is there already changes nothing, and calls for nothing.
    flaws.places.pop(RETIMED, None)
    edit.warn(*flaws.warnings())


def _read(name: str, ticker: str, records: Iterable[Record], edit: Edit) -> tuple[list[Quote], list[Entry]]:
    """What a service sends is read as a file of it would be."""
    rows = [(Place(Path(name), number, "item"), record) for number, record in enumerate(records, start=1)]
    # The service was asked about this ticker, however it spells it.
    hints, flaws = replace(edit.layout.hints(ticker), columns={"ticker": ""}), Flaws()
    source = Source(Path(name), hints, flaws, rows=rows)
    entries = [entry for _, entry in source.documents()]
    quotes = source.quotes().get(ticker, [])
    flaws.places.pop(FINNHUB, None)  # Every fetch from there would say so.
    edit.warn(*flaws.warnings())
    return quotes, entries
