"""Checks a config against its dataset, and works out which days a run covers."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

from memtrader.backtest.account_currency import admit_benchmark, rates_for
from memtrader.backtest.sessions import Market, Rates, Turn
from memtrader.config import AGENT, MEMORY, Config, RunConfig
from memtrader.errors import ConfigError, DataError
from memtrader.journal.records import ComingSession, Manifest, Origin, SessionBar
from memtrader.market.aliases import NamesInNews
from memtrader.market.calendar import LONGEST_CLOSURE, Calendar
from memtrader.market.catalogue import Catalogue, instant
from memtrader.market.currencies import account_currency
from memtrader.market.dataset import Dataset, History
from memtrader.market.prices import VOLATILITY_DAYS, Bar, price_warnings
from memtrader.market.universe import Universe
from memtrader.results import Notice, notices
from memtrader.rules import Moment, Protocol
from memtrader.strategy.loading import is_program

NEVER = datetime.min.replace(tzinfo=UTC)
LONG_SILENCE = timedelta(days=21)
UNTIMED = (
    "document(s) have a date but no time. The finllm protocol shows them at that day's close, though they may be "
    "after-hours news."
)


@dataclass(frozen=True)
class Plan:
    origin: Origin
    histories: dict[str, History]
    days_of: dict[str, list[date]]
    """The trading days that the run covers for each ticker, warm-up included."""
    days: list[date]
    """The days of all tickers together, in order, warm-up included."""
    start: date
    bars: dict[str, dict[date, Bar]]
    """The dataset's bars for each ticker and for the benchmark, keyed by ticker and then by day."""
    periods_per_year: int
    fictional: bool
    notices: list[Notice]
    delistings: dict[str, date]
    benchmark: History | None
    """The benchmark's history, for strategies to read. It is None if the benchmark is itself one of the tickers."""
    coming: dict[str, ComingSession]
    """Each ticker's next session, as it will be once the plan has been carried out."""
    universe: Universe
    rates: Rates
    turns: Sequence[Turn] = ()

    def start_of(self, ticker: str) -> date:
        """Return the ticker's first scored day. Its earlier days are its warm-up."""
        return max(self.start, self.origin.starts.get(ticker, date.min))

    @property
    def first_days(self) -> dict[str, date]:
        return self.origin.first_days

    @property
    def readable(self) -> list[History]:
        """The histories that a strategy can read: those of the tickers and of the benchmark."""
        return [*self.histories.values(), *filter(None, [self.benchmark])]

    @property
    def last_bars(self) -> dict[str, date]:
        """The day of the latest bar within the run, for each history that a strategy can read."""
        ends = {h.ticker: h.bars[: bisect_right(h.bars, self.days[-1], key=lambda bar: bar.day)] for h in self.readable}
        return {ticker: bars[-1].day for ticker, bars in ends.items() if bars}

    def bars_of(self, day: date, tickers: Collection[str]) -> list[SessionBar]:
        """Return the day's bars for these tickers and the benchmark, skipping any that has no bar on that day."""
        wanted = (ticker for ticker in self.bars if ticker in tickers or ticker not in self.histories)
        return [self.session_bar(ticker, day) for ticker in wanted if day in self.bars[ticker]]

    def session_bar(self, ticker: str, day: date) -> SessionBar:
        history = self.histories.get(ticker)
        hours = history.calendar.hours(day) if history else None
        return SessionBar(ticker, self.bars[ticker][day], hours, self.rates.get(ticker, {}).get(day))

    def earlier_bars(self, history: History) -> list[Bar]:
        """Return the bars just before a ticker's first day, from which its initial volatility is estimated."""
        first = min(self.start_of(history.ticker), self.first_days[history.ticker])
        return [bar for bar in history.bars if bar.day < first][-VOLATILITY_DAYS - 1 :]

    def market(self) -> Market:
        """Return the market in which the run's account trades, with the same bars that the journal will hold."""
        bars, hours = {}, {}
        for ticker, history in self.histories.items():
            lived = [bar for bar in history.bars if self.first_days[ticker] <= bar.day <= self.days[-1]]
            bars[ticker] = self.earlier_bars(history) + lived
            hours[ticker] = {bar.day: history.calendar.hours(bar.day) for bar in lived}
        market = Market(bars, hours, self.start, self.delistings, self.periods_per_year, (), self.universe)
        return replace(market, starts=self.origin.starts, turns=self.turns).converted(self.rates)


def make_plan(
    config: Config,
    after: date = date.min,
    stored: Manifest | None = None,
    decide_ahead: bool = False,
    decided_until: datetime = NEVER,
) -> Plan:
    """Load the dataset and plan the run's days.

    If the config has no start, the run begins after the day `after`. A resumed run passes its `stored` manifest.

    With `decide_ahead`, each market goes on to the trading day after its last bar. A ticker that the run did not have
    before begins on its first open that is later than `decided_until` and than every bar. So does a whole new run
    that has no start.
    """
    run, origin = config.run, stored and stored.origin
    if not run.tickers:
        raise ConfigError("No ticker was given. Name one, as in: memtrader backtest NFLX --data DIR")
    if run.data is None:
        raise ConfigError("No dataset was given. Pass --data DIR.")
    dataset = Dataset(run.data, origin.kept_until if origin else date.min)
    listed = {ticker: dataset.bars(ticker) for ticker in map(dataset.spelling, run.tickers)}
    known, starts = sorted({bar.day for bars in listed.values() for bar in bars}), dict(origin.starts if origin else {})
    if newcomers := [t for t in listed if (t not in origin.first_days if origin else decide_ahead and not run.start)]:
        since = latest_open({t: (dataset.calendar(t), bars[-1].day) for t, bars in listed.items()}, decided_until)
        starts |= {ticker: first_day_of_newcomer(dataset, ticker, since) for ticker in newcomers}
    run = run.model_copy(update={"start": run.start or min(starts.values(), default=None)})
    scored = _scored_days(run, known, after)
    priced = [t for t, bars in listed.items() if t in starts or (scored and _has_bar(bars, scored[0], scored[-1]))]
    left_out = [ticker for ticker in listed if ticker not in priced]
    if not priced or (origin and left_out):
        held, is_ahead = listed[left_out[0]], run.start and run.start > known[-1] and not decide_ahead
        raise DataError(
            f"{left_out[0]} has no price from {run.start or 'the start'} to {run.end or 'the end'}. "
            f"Its prices run from {held[0].day} to {held[-1].day}."
            + " To start a run at the next open, use memtrader daily."
            * bool(is_ahead)
        )
    start = run.start if run.start and (starts or not scored) else scored[0]
    last, start_of = max([start, *scored[-1:]]), {ticker: max(start, starts.get(ticker, start)) for ticker in priced}
    dropped = {t: own[-1][0] for t, own in stored.universe.absences.items() if own[-1][1] == date.max} if stored else {}
    for ticker in priced:
        dataset.admit(ticker, start_of[ticker], max(start_of[ticker], min(last, dropped.get(ticker, last))))
    histories = {ticker: dataset.history(ticker) for ticker in priced}
    outside = [t for t, h in histories.items() if not any(map(h.is_member, [start_of[t], *scored]))]
    if len(outside) == len(priced) and not (stored and stored.is_forward):
        raise DataError(f"By universe.csv, none of these tickers may be traded from {start} to {last}.")
    origin = _with_newcomers(
        origin or _origin(config, dataset, priced, left_out, (start, last)), dataset, histories, run, start_of
    )
    origin = origin.model_copy(update={"starts": starts})
    if stored and origin.benchmark in set(dataset.tickers) - set(priced):
        dataset.admit(str(origin.benchmark), start, last)
    histories = {t: replace(h, name=origin.names[t], aliases=origin.aliases.get(t, ())) for t, h in histories.items()}
    own_bars = {t: [b for b in h.bars if origin.first_days[t] <= b.day <= last] for t, h in histories.items()}
    days_of = {ticker: [bar.day for bar in bars] for ticker, bars in own_bars.items()}
    benchmark = origin.benchmark if origin.benchmark in dataset.tickers else None
    bars = {ticker: {bar.day: bar for bar in dataset.bars(ticker)} for ticker in (*priced, benchmark) if ticker}
    # A ticker with no scored bar yet is valued on its last, so that missing rates are refused before it is decided.
    firsts = start_of | {ticker: min(start_of[ticker], histories[ticker].bars[-1].day) for ticker in starts}
    valued = {t: [day for day in own if firsts.get(t, start) <= day <= last] for t, own in bars.items()}
    rates = rates_for(dataset, origin.currency, valued) if origin.currency else {}
    # A decision at the close needs the day's bar, so only one before the open can be made ahead of it.
    is_ahead = decide_ahead and run.protocol.moment is Moment.BEFORE_OPEN
    coming = dict(_coming_sessions(dataset, histories, origin.currency)) if is_ahead else {}
    closed = max(history.calendar.hours(history.bars[-1].day)[1] for history in histories.values())
    for ticker, session in coming.items():
        # A session that ended before another market's last bar is over, and its ticker waits for that day's prices.
        is_next = session.closes_at > closed and start_of[ticker] <= session.day <= (run.end or date.max)
        days_of[ticker] += [session.day] * is_next
        session.is_reached = is_next
    days = sorted({day for of_ticker in days_of.values() for day in of_ticker})
    index = dataset.benchmark_history(benchmark) if benchmark and benchmark not in histories else None
    warnings = [*dataset.notices, *notices("dataset", _untimed_market_news(histories.values(), run.protocol, days))]
    warnings += _window_notices(run, histories[priced[0]], known, days[-1])
    for ticker, history in histories.items():
        had = sum(origin.first_days[ticker] <= bar.day < start_of[ticker] for bar in history.bars)
        if had + _unusable_bars(history, run, start_of[ticker]) < run.warmup_days:
            short = f"{ticker}: the prices allow {had} of the {run.warmup_days} warm-up days."
            warnings.append(Notice("short_warmup", short, "few_bars", ticker))
    for ticker in origin.left_out:
        unpriced = f"{ticker} has no price in the run's window, so it is left out."
        warnings += [Notice("left_out", unpriced, "run_window", ticker)] * (ticker not in histories)
    warnings += notices("survivorship", dataset.survivorship(priced, start, last), "missing_members")
    for ticker in outside:
        unlisted = f"{ticker} is not in universe.csv in this window, so it never trades."
        warnings += [Notice("universe", unlisted, "not_a_member", ticker)] * (not (stored and stored.is_forward))
    if benchmark and benchmark not in histories:
        warnings += price_warnings(benchmark, [bars[benchmark][d] for d in scored if d in bars[benchmark]])
    for ticker, history in ((ticker, history) for ticker, history in histories.items() if ticker not in dropped):
        warnings += dataset.price_warnings(ticker, own_bars[ticker])
        warnings += _document_notices(history, run.protocol, origin.first_days[ticker], days[-1])
    unlisted_names = (t for t in histories if dataset.settings.aliases_of(t) is None and t not in dropped)
    for ticker in unlisted_names if _goes_by_names(run) else ():
        if stored and stored.is_forward and len(days_of[ticker]) > stored.periods_per_year:
            # After a year, one more day's news changes nothing, and reading it all again would slow every morning.
            warnings += [each for each in stored.notices if (each.code, each.subject) == ("aliases", ticker)]
        else:
            warnings += _alias_notices(histories[ticker], days[-1])
    delistings = dataset.delistings(priced)
    for ticker, session in coming.items():  # Until then, its market may be behind the others, or its source down.
        delistings[ticker] = max(delistings[ticker], session.day + LONGEST_CLOSURE)
    # A ticker that was dropped and sold needs no more prices, and their end is no delisting.
    delistings |= {ticker: date.max for ticker, day in dropped.items() if histories[ticker].bars[-1].day >= day}
    return Plan(
        origin,
        histories,
        days_of,
        days,
        start,
        bars,
        stored.periods_per_year if stored else dataset.periods_per_year(priced),
        dataset.settings.fictional,
        warnings,
        delistings,
        index,
        coming,
        dataset.universe.of(priced),
        rates,
    )


def latest_open(days: Mapping[str, tuple[Calendar, date]], at_least: datetime = NEVER) -> datetime:
    """Return the latest open among a day of each ticker, which is given with its calendar."""
    return max([at_least, *(calendar.hours(day)[0] for calendar, day in days.values())])


def first_day_after(calendar: Calendar, instant: datetime) -> date | None:
    """Return the first trading day that opens after the instant, or None if the calendar does not reach that far."""
    n = bisect_right(calendar.days, instant, key=lambda day: calendar.hours(day)[0])
    return calendar.days[n] if n < len(calendar.days) else None


def first_day_of_newcomer(dataset: Dataset, ticker: str, since: datetime) -> date:
    last, day = dataset.bars(ticker)[-1].day, first_day_after(dataset.calendar(ticker), since)
    if not day or day - last > LONGEST_CLOSURE:
        raise DataError(f"{ticker} cannot begin at the next open, because its prices end on {last}. Update them first.")
    if not dataset.universe.has(ticker, day):
        raise DataError(f"By universe.csv, {ticker} may not be traded on {day}. Add it to that file first.")
    return day


def _has_bar(bars: Sequence[Bar], first: date, last: date) -> bool:
    return any(first <= bar.day <= last for bar in bars)


def _origin(
    config: Config, dataset: Dataset, tickers: list[str], left_out: list[str], window: tuple[date, date]
) -> Origin:
    """Return the facts of a new run that hold for all of its tickers."""
    currency = config.backtest.currency or account_currency(map(dataset.unit, tickers))
    benchmark = admit_benchmark(dataset, tickers, currency, *window)
    calendars = dataset.calendar_names([benchmark] if benchmark else [])
    return Origin(
        first_days={}, names={}, benchmark=benchmark, calendars=calendars, left_out=left_out, currency=currency
    )


def _with_newcomers(
    origin: Origin, dataset: Dataset, histories: Mapping[str, History], run: RunConfig, starts: Mapping[str, date]
) -> Origin:
    """Return the origin with the facts of each ticker that it does not have yet."""
    origin, newcomers = origin.model_copy(deep=True), [t for t in histories if t not in origin.first_days]
    for ticker, history in ((ticker, histories[ticker]) for ticker in newcomers):
        earlier = sum(bar.day < starts[ticker] for bar in history.bars)
        lowest = max(_unusable_bars(history, run, starts[ticker]), earlier - run.warmup_days)
        first = history.bars[lowest].day if lowest < len(history.bars) else starts[ticker]
        origin.first_days[ticker], origin.names[ticker] = first, history.name
        is_learner = _goes_by_names(run) and dataset.settings.aliases_of(ticker) is None
        if aliases := _learned_aliases(history, first, run.protocol.moment) if is_learner else history.aliases:
            origin.aliases[ticker] = aliases
    # A run that release 0.1 began has no calendars, and is known by that.
    if origin.calendars or len(newcomers) == len(histories):
        origin.calendars |= dataset.calendar_names(newcomers)
    origin.assumed_markets += dataset.assumed_markets(newcomers)
    return origin


def _unusable_bars(history: History, run: RunConfig, start: date) -> int:
    """Return 1 if a warm-up must skip the dataset's first day, on which no bar is complete and most rules fail."""
    return history.bars[0].day < start and run.strategy != AGENT and run.protocol.moment is Moment.BEFORE_OPEN


def _coming_sessions(
    dataset: Dataset, histories: Mapping[str, History], currency: str | None
) -> Iterator[tuple[str, ComingSession]]:
    currency = currency or account_currency(map(dataset.unit, histories))
    for ticker, history in histories.items():
        if day := history.calendar.day_after(history.bars[-1].day):
            rate, (opens, closes) = None, history.calendar.hours(day)
            with suppress(DataError):  # An earlier release's run may mix currencies without rates.
                rate = dataset.rates(ticker, currency, [day]).get(day)
            session = ComingSession(
                day=day,
                opens_at=opens,
                closes_at=closes,
                last_close=history.bars[-1].close,
                currency=dataset.unit(ticker),
                is_currency_assumed=dataset.is_unit_assumed(ticker),
                rate=rate,
            )
            yield ticker, session


def _scored_days(run: RunConfig, known: list[date], after: date) -> list[date]:
    days = [day for day in known if day <= (run.end or date.max)]
    if run.start:
        return days[bisect_left(days, run.start) :]
    free = [day for day in days if day > after]
    if days and not free:
        raise DataError(
            f"The inherited memory already knows the days up to {after}, so this run must start after that, but its "
            f"last day is {days[-1]}. Give a later --end or newer prices, or inherit from a run that ended earlier."
        )
    if days and run.warmup_days >= len(free):
        raise DataError(f"A warm-up of {run.warmup_days} days leaves none of the {len(free)} to score. Lower --warmup.")
    return free[run.warmup_days :]


def _goes_by_names(run: RunConfig) -> bool:
    """Tell whether memtrader has to recognise the company in the news, to rank an item or to mask its name."""
    return run.strategy in (AGENT, MEMORY) or is_program(run.strategy)


def _learned_aliases(history: History, first_day: date, moment: Moment) -> tuple[str, ...]:
    """Learn names from the news known at the first decision. The run keeps them, so later news changes nothing."""
    calendar = history.calendar
    now = calendar.decision_times(moment)[calendar.number(first_day)]
    documents = Catalogue.of(history.documents).between(date.min, first_day + timedelta(1))
    past = documents[documents.known_by(calendar, moment) <= instant(now)]
    return NamesInNews(history.ticker, history.name, past).learned()


def _alias_notices(history: History, last: date) -> Iterator[Notice]:
    """Report the names that were learned, and ask about others. A question may use later news: no decision reads it."""
    ticker = history.ticker
    if history.aliases:
        names = ", ".join(history.aliases)
        learned = f"news of {names} counts as this company's. To change that, set [aliases] in dataset.toml."
        yield Notice("aliases", learned, "learned").with_subject(ticker)
    news = NamesInNews(ticker, history.name, Catalogue.of(history.documents).between(date.min, last))
    if question := news.question(history.aliases):
        yield Notice("aliases", question, "asked").with_subject(ticker)


def _window_notices(run: RunConfig, history: History, known: list[date], last: date) -> Iterator[Notice]:
    def has_trading(after: date, before: date) -> bool:
        # The calendar reaches only a little beyond the prices.
        return (before - after).days > 10 or any(after <= day <= before for day in history.calendar.days)

    if run.start and has_trading(run.start, known[0] - timedelta(days=1)):
        yield Notice(
            "window", f"The prices begin on {known[0]}, so the run starts then and not on {run.start}.", "start"
        )
    if run.end and has_trading(max(known[-1], last) + timedelta(days=1), run.end):
        ending = f"on {last}" if last > known[-1] else "then"
        yield Notice("window", f"The prices end on {known[-1]}, so the run ends {ending} and not on {run.end}.", "end")


def _untimed_market_news(histories: Iterable[History], protocol: Protocol, days: list[date]) -> Iterator[str]:
    shared = {news for history in histories for news in history.market_news} if protocol is Protocol.FINLLM else set()
    untimed = {d for news in shared for d in news.documents if not isinstance(d.published, datetime)}
    if count := sum(days[0] <= document.day <= days[-1] for document in untimed):
        yield f"The market's news: {count} {UNTIMED}"


def _document_notices(history: History, protocol: Protocol, first: date, last: date) -> Iterator[Notice]:
    ticker, within = history.ticker, Catalogue.of(history.documents).between(first, last)
    if not (news := within.news().days()):
        reads = "prices and filings" if history.documents else "prices"
        silent = f"{ticker} has no news from {first} to {last}, so the agent reads only {reads}."
        yield Notice("no_news", silent, f"only {reads}", ticker)
    else:
        before, after = max(pairwise([first, *news, last]), key=lambda pair: pair[1] - pair[0])
        if after - before > LONG_SILENCE:
            yield Notice("no_news", f"{ticker} has no news between {before} and {after}.", "gap", ticker)
    untimed = len(within.untimed())
    if untimed and protocol is Protocol.FINLLM:
        yield Notice("untimed", f"{ticker}: {untimed} {UNTIMED}", "documents", ticker)
