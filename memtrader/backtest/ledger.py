"""Keeps an account's cash, shares, fees and interest. Unlike Backtrader, it is quick enough to run in the daily loop.

Cash is booked by ticker, so that each ticker has its own result. When cash is pooled, only the total matters."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, NamedTuple

from memtrader.backtest.config import BacktestConfig
from memtrader.backtest.sessions import Instruction
from memtrader.market.prices import Bar
from memtrader.rules import Protocol, Rules, side_of

StopName = Literal["stop_loss", "trailing_stop", "take_profit"]
Cause = Literal["decision", "rebalance", "max_drawdown", "delisting", "universe", "ruin"] | StopName


@dataclass(frozen=True)
class Terms:
    rules: Rules
    cash: float
    fee: float
    borrow_rate: float
    """The yearly cost of a short position, as a fraction of its value. It accrues on every calendar day."""
    interest: float
    """The risk-free rate that cash earns for one trading day."""

    @classmethod
    def of(cls, config: BacktestConfig, protocol: Protocol, periods_per_year: int) -> "Terms":
        costs = (config.fee(protocol), config.borrow(protocol), config.risk_free_rate / periods_per_year)
        return cls(Rules(protocol, config.allow_short), config.cash, *costs)


class Order(NamedTuple):
    """An order for Backtrader to fill. A stop and a limit order for the same ticker and day cancel each other."""

    ticker: str
    shares: float
    kind: Literal["open", "close", "stop", "limit"]
    level: float | None = None


class Trade(NamedTuple):
    day: date
    shares: float
    price: float
    fee: float
    position: int
    """The position after this trade: 1 for long, 0 for flat and -1 for short."""
    cause: Cause = "decision"
    decision: Instruction | None = None
    rate: float = 1.0
    """The exchange rate by which `price` was put into the account's currency."""

    @property
    def quoted_price(self) -> float:
        return self.price / self.rate


@dataclass
class Sleeve:
    """One ticker's part of the account: an equal share of the starting cash, and its gains and losses since."""

    cash: float
    """The cash that this ticker started with."""
    equity: dict[date, float] = field(default_factory=dict)
    """The starting cash plus this ticker's gains and losses, at each day's close."""
    positions: dict[date, int] = field(default_factory=dict)
    trades: list[Trade] = field(default_factory=list)
    borrow_paid: float = 0.0
    ruined_on: date | None = None
    values: dict[date, float] = field(default_factory=dict)
    """The market value of this ticker's shares at each day's close. It is negative for a short."""
    borrowing: dict[date, float] = field(default_factory=dict)
    """The borrowing fee charged on each day for a short position held since the previous close."""
    interest: float = 0.0
    currency_gain: float = 0.0
    """What the position gained from changes in the exchange rate alone."""
    rate: float = 1.0
    """The latest exchange rate of the ticker's prices."""
    received: dict[date, float] = field(default_factory=dict)
    """The cash that came from other tickers' sleeves, or went to them if negative, on each day that any did."""

    def curve(self) -> list[float]:
        """Return the sleeve's first money and its value at each close, had no cash come from or gone to others."""
        if not self.received:
            return [self.cash, *self.equity.values()]
        curve, moved, before = [self.cash or max(self.received.values())], 0.0, self.cash
        for day, equity in self.equity.items():
            # Cash that comes is invested at that day's open, and cash that goes was invested until then.
            at_work = before + moved + max(0.0, self.received.get(day, 0.0))
            curve.append(
                curve[-1] * (1 + (equity - before) / at_work) if equity != before and at_work > 0 else curve[-1]
            )
            moved, before = moved + self.received.get(day, 0.0), equity
        return curve


@dataclass(slots=True)
class Holding:
    cash: float
    shares: float = 0.0
    price: float = 0.0
    """The ticker's most recent price."""
    entry: float = 0.0
    """The price at which the position was opened."""
    best: float = 0.0
    """The most favourable of the entry price and the closes since. The trailing stop is measured from it."""
    received: float = 0.0
    """The part of `cash` that came from other tickers' sleeves."""

    @property
    def side(self) -> int:
        return side_of(self.shares)

    @property
    def value(self) -> float:
        return self.shares * self.price

    @property
    def equity(self) -> float:
        return self.cash + self.shares * self.price


class Ledger:
    def __init__(self, tickers: Collection[str], terms: Terms, funded: Collection[str]) -> None:
        """The `funded` tickers share the starting cash."""
        self.terms = terms
        self.holdings = {ticker: Holding(terms.cash / len(funded) if ticker in funded else 0.0) for ticker in tickers}
        self.sleeves = {ticker: Sleeve(holding.cash) for ticker, holding in self.holdings.items()}
        self.orders: dict[date, list[Order]] = defaultdict(list)
        self.financing: dict[date, float] = defaultdict(float)
        """The account's interest on each day, minus that day's borrowing fees for shorts."""

    def equity(self) -> float:
        return sum(holding.cash + holding.shares * holding.price for holding in self.holdings.values())

    def gross(self) -> float:
        return sum(abs(holding.shares) * holding.price for holding in self.holdings.values())

    def accrue(self, tickers: Iterable[str], day: date, nights: int, is_pooled: bool) -> None:
        """Book interest and borrowing fees before these tickers open, for the `nights` since the last trading day."""
        terms, borrow_rate = self.terms, self.terms.borrow_rate * nights / 365
        pooled = 0.0
        if is_pooled:
            cash = sum(holding.cash for holding in self.holdings.values())
            shorted = sum(max(0.0, -holding.value) for holding in self.holdings.values())
            pooled = max(0.0, cash - shorted) * terms.interest + min(0.0, cash) * (terms.interest + borrow_rate)
        for ticker in tickers:
            if (holding := self.holdings[ticker]).shares >= 0 and not (terms.interest or pooled):
                continue
            sleeve = self.sleeves[ticker]
            shorted = -holding.value if holding.shares < 0 else 0.0
            interest = pooled / len(self.holdings) if is_pooled else max(0.0, holding.cash - shorted) * terms.interest
            if borrow := shorted * borrow_rate:
                sleeve.borrowing[day] = borrow
                sleeve.borrow_paid += borrow
            if interest or borrow:
                sleeve.interest += interest
                holding.cash += interest - borrow
                self.financing[day] += interest - borrow

    def revalue(self, ticker: str, rate: float) -> None:
        """Move a holding to a new exchange rate. Its entry and best price move too, so stops follow the stock alone."""
        holding, sleeve = self.holdings[ticker], self.sleeves[ticker]
        change, sleeve.rate = rate / sleeve.rate, rate
        sleeve.currency_gain += holding.value * (change - 1)
        holding.price, holding.entry, holding.best = (p * change for p in (holding.price, holding.entry, holding.best))

    def fill(self, ticker: str, day: date, shares: float, cause: Cause, decision: Instruction | None = None) -> None:
        """Buy `shares` at the ticker's latest price, or sell if they are negative, and pay the fee."""
        holding = self.holdings[ticker]
        fee, side = abs(shares) * holding.price * self.terms.fee, holding.side
        holding.cash -= shares * holding.price + fee
        holding.shares += shares
        if holding.side != side:
            holding.entry = holding.best = holding.price
        sleeve = self.sleeves[ticker]
        sleeve.trades.append(Trade(day, shares, holding.price, fee, holding.side, cause, decision, sleeve.rate))

    def move_cash(self, giver: str, taker: str, day: date, amount: float) -> None:
        for ticker, change in ((giver, -amount), (taker, amount)):
            holding, received = self.holdings[ticker], self.sleeves[ticker].received
            holding.cash, holding.received = holding.cash + change, holding.received + change
            received[day] = received.get(day, 0.0) + change

    def record(self, tickers: Iterable[str], day: date) -> None:
        """Record each ticker's closing equity, position and market value for the day."""
        for ticker in tickers:
            holding, sleeve = self.holdings[ticker], self.sleeves[ticker]
            value = sleeve.values[day] = holding.shares * holding.price
            sleeve.equity[day], sleeve.positions[day] = holding.cash + value - holding.received, side_of(holding.shares)


@dataclass(frozen=True)
class RoundTrip:
    """The trades of one position, from its entry to its exit."""

    ticker: str
    entry: Trade
    exit: Trade | None
    """The trade that closed the position, or None if the position is still open."""
    exit_price: float
    """The quoted price of the closing trade, or the last close if the position is still open."""
    days_held: int
    """The number of trading days from the entry to the exit."""
    invested: float
    """The largest amount of money that was committed to the position at any one time."""
    profit: float
    """The position's gain or loss in money, after costs."""
    costs: float
    """The trading fees for the position, plus the borrowing fees if it was a short."""


def round_trips(ticker: str, sleeve: Sleeve, bars: Sequence[Bar]) -> Iterator[RoundTrip]:
    """Yield a ticker's round trips. A trade that flips the position ends one and begins the next, splitting its fee."""
    days, borrowed = [bar.day for bar in bars], list(sleeve.borrowing.items())

    def trip(parts: Sequence[tuple[Trade, float]], is_closed: bool) -> RoundTrip:
        entry, last = parts[0][0], parts[-1][0]
        end, price = (last.day, last.price) if is_closed else (bars[-1].day, bars[-1].close)
        spent = invested = 0.0
        for trade, shares in parts:
            spent += shares * trade.price
            invested = max(invested, entry.position * spent)
        first, after = (bisect_right(borrowed, day, key=lambda pair: pair[0]) for day in (entry.day, end))
        costs = sum(trade.fee * shares / trade.shares for trade, shares in parts)
        costs += sum(cost for _, cost in borrowed[first : after if is_closed else None])
        profit = (0.0 if is_closed else price * sum(shares for _, shares in parts)) - spent - costs
        days_held = bisect_left(days, end) - bisect_left(days, entry.day)
        quoted = last.quoted_price if is_closed else price / sleeve.rate
        return RoundTrip(ticker, entry, last if is_closed else None, quoted, days_held, invested, profit, costs)

    parts: list[tuple[Trade, float]] = []
    for trade in sleeve.trades:
        shares = trade.shares
        if parts and trade.position != parts[0][0].position:
            held = sum(earlier for _, earlier in parts)
            yield trip([*parts, (trade, -held)], is_closed=True)
            parts, shares = [], shares + held
        if trade.position:
            parts.append((trade, shares))
    if parts:
        yield trip(parts, is_closed=False)
