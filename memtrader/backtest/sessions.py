"""Orders the opens and closes of all the markets in a backtest on one timeline, and finds when a decision can fill."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta
from enum import IntEnum
from functools import cached_property
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from memtrader.market.prices import Bar
from memtrader.market.universe import Universe
from memtrader.rules import Action, Moment, Protocol

Hours = tuple[datetime, datetime]
Prices = tuple[float, float, float, float]
"""A bar's open, high, low and close."""
Rates = Mapping[str, Mapping[date, float]]
"""What one unit of a ticker's own prices is worth in the account's currency, as known when each day opens."""
_DAY = attrgetter("day")


class Phase(IntEnum):
    OPEN = 0
    RANGE = 1
    """The phase in which a bar's high and low become known. It comes just before any decision at the close."""
    CLOSE = 2


class Event(NamedTuple):
    at: datetime
    day: date
    phase: Phase
    bars: dict[str, Bar | None]
    """Each ticker's price bar, or None for a ticker that has no bar on this day."""


@dataclass(frozen=True)
class Turn:
    """A change to a live run's tickers or portfolio rules, which applies to the opens after `since`."""

    since: datetime
    before: frozenset[str]
    """The tickers that shared the account until then."""
    after: frozenset[str]
    earlier_rules: Mapping[str, object]
    """The value that each changed portfolio setting had until then."""


@dataclass(frozen=True)
class Market:
    bars: Mapping[str, Sequence[Bar]]
    """Each ticker's price bars. Bars before `start` serve only as history, for example to estimate volatility."""
    hours: Mapping[str, Mapping[date, Hours]] = field(default_factory=dict)
    start: date = date.min
    delistings: Mapping[str, date] = field(default_factory=dict)
    """The first trading day after each ticker's last bar in the dataset. A window that reaches it sees a delisting."""
    periods_per_year: int = 252
    also_on: Collection[date] = ()
    """Extra days on which the account is valued, even if no ticker has a bar."""
    universe: Universe = field(default_factory=Universe)
    rates: Rates = field(default_factory=dict)
    """The rates by which `bars` have been converted. A ticker that is priced in the account's currency has none."""
    starts: Mapping[str, date] = field(default_factory=dict)
    """The first day of each ticker that has a start of its own, such as one that was added to a live run."""
    turns: Sequence[Turn] = ()

    def without_rule_changes(self, keys: Collection[str] | None = None) -> "Market":
        """Return the market in which these portfolio settings, or by default all, never change."""
        if not any(turn.earlier_rules for turn in self.turns):
            return self
        kept = [{k: v for k, v in t.earlier_rules.items() if keys is not None and k not in keys} for t in self.turns]
        return replace(self, turns=[replace(t, earlier_rules=own) for t, own in zip(self.turns, kept, strict=True)])

    def start_of(self, ticker: str) -> date:
        return max(self.start, self.starts.get(ticker, date.min))

    def converted(self, rates: Rates) -> "Market":
        """Return the market with its prices in the account's currency."""
        own = {ticker: rates[ticker] for ticker in self.bars if rates.get(ticker)}
        return replace(self, bars={**self.bars, **{t: converted(self.bars[t], own[t]) for t in own}}, rates=own)

    @cached_property
    def within(self) -> dict[str, Sequence[Bar]]:
        """Each ticker's bars within the window, that is, from its start onwards."""
        return {t: bars[bisect_left(bars, self.start_of(t), key=_DAY) :] for t, bars in self.bars.items()}

    @cached_property
    def days(self) -> list[date]:
        return sorted({bar.day for bars in self.within.values() for bar in bars}.union(self.also_on))

    @cached_property
    def prices_by_day(self) -> dict[date, dict[str, Prices]]:
        """The prices of the tickers that have a bar on each day. What a bar lacks is filled in from what it has."""
        found: dict[date, dict[str, Prices]] = {day: {} for day in self.days}
        for ticker, bars in self.within.items():
            for bar in bars:
                opening = bar.open or bar.close
                low, high = bar.range or sorted((opening, bar.close))
                found[bar.day][ticker] = (opening, high, low, bar.close)
        return found

    @cached_property
    def lacking_ranges(self) -> list[str]:
        """The tickers that have a bar in the window without an open, a high or a low."""
        return [ticker for ticker, bars in self.within.items() if not all(bar.range for bar in bars)]

    @cached_property
    def volatilities(self) -> dict[str, dict[int, float | None]]:
        """The volatilities worked out so far, by ticker and number of closed bars. All accounts here share them."""
        return defaultdict(dict)

    @cached_property
    def ending(self) -> dict[date, set[str]]:
        """The tickers whose last bar is on each day."""
        ending = defaultdict(set)
        for ticker, bars in self.bars.items():
            if bars:
                ending[bars[-1].day].add(ticker)
        return dict(ending)

    @cached_property
    def delisted(self) -> set[str]:
        """The tickers whose prices end permanently within the window."""
        last = max(self.days, default=date.min)
        return {ticker for ticker, day in self.delistings.items() if ticker in self.bars and day <= last}

    @cached_property
    def events(self) -> list[Event]:
        """Every session's open, range and close, in order of clock time.

        Ordering by date alone would let a sale in New York pay for a purchase made in Tokyo earlier that day.
        """
        sessions: dict[tuple[date, Hours], dict[str, Bar | None]] = defaultdict(dict)
        # A ticker with no hours or no bar is placed at noon UTC, between its previous close and its next open.
        noons = {day: (datetime.combine(day, time(12), UTC),) * 2 for day in self.days}
        for ticker, bars in self.within.items():
            by_day, hours = {bar.day: bar for bar in bars}, self.hours.get(ticker, {})
            for day, noon in noons.items():
                sessions[day, hours.get(day, noon) if day in by_day else noon][ticker] = by_day.get(day)
        events: dict[tuple[datetime, date, Phase], dict[str, Bar | None]] = {}
        for (day, (opening, closing)), of_session in sessions.items():
            for phase in Phase:
                key = (opening if phase is Phase.OPEN else closing, day, phase)
                events[key] = events[key] | of_session if key in events else of_session
        return [Event(*key, events[key]) for key in sorted(events)]

    def entries(self, ticker: str) -> list[date]:
        """Return each day on which the ticker enters the tradable universe, counting its first day in the window."""
        inside = [(bar.day, self.universe.has(ticker, bar.day)) for bar in self.within[ticker]]
        return [day for (_, was_in), (day, is_in) in pairwise([(date.min, False), *inside]) if is_in and not was_in]

    @cached_property
    def exits(self) -> dict[date, list[str]]:
        """The tickers that are sold at the close of their last trading day in the universe, keyed by that day."""
        exits = defaultdict(list)
        for ticker, bars in self.within.items() if self.universe.is_known else ():
            days = [bar.day for bar in bars]
            for day, following in pairwise([*days, *(last + timedelta(days=1) for last in days[-1:])]):
                is_last = self.universe.lists(ticker, day) and not self.universe.lists(ticker, following)
                if is_last and day < self.universe.live_since:
                    exits[day].append(ticker)
        return dict(exits)

    def of(self, tickers: Collection[str]) -> "Market":
        return replace(self, bars={ticker: self.bars[ticker] for ticker in tickers})

    def until(self, last: date) -> "Market":
        return replace(self, bars={t: [bar for bar in bars if bar.day <= last] for t, bars in self.bars.items()})

    def before(self, since: date) -> "Market":
        """Return the market for the earlier window that runs from `since` up to this window's start."""
        earlier = {t: bars[: bisect_left(bars, self.start, key=_DAY)] for t, bars in self.bars.items()}
        return replace(self, bars=earlier, start=since, delistings={})


def converted(bars: Sequence[Bar], rates: Mapping[date, float]) -> list[Bar]:
    """Return the bars at each day's rate. Those before the first rate are not scored, so their scale is arbitrary."""
    if not rates:
        return list(bars)
    rate, found = rates[min(rates)], []
    for bar in bars:
        found.append(bar.scaled(rate := rates.get(bar.day, rate)))
    return found


class Instruction(NamedTuple):
    day: date
    """The trading day for which the decision was made. It may fill on a later day."""
    action: Action | None
    """The action decided on, or None if the strategy failed to decide."""
    conviction: float | None = None
    weight: float | None = None
    volatility: float | None = None
    reason: str = ""


def fill_day(bars: Sequence[Bar], day: date, made_at: Moment, protocol: Protocol) -> date | None:
    """Return the date of the first bar at which a decision for `day` can fill, or None if there is no such bar yet."""
    is_too_late = made_at is Moment.CLOSE and protocol is Protocol.REALISTIC
    n = (bisect_right if is_too_late else bisect_left)(bars, day, key=_DAY)
    return bars[n].day if n < len(bars) else None


def with_holds(instructions: Sequence[Instruction], days: Iterable[date]) -> list[Instruction]:
    """Return the instructions in date order, adding a hold on each of `days` that has no decision."""
    missing = set(days) - {instruction.day for instruction in instructions}
    return sorted([*instructions, *(Instruction(day, Action.HOLD) for day in missing)], key=_DAY)
