"""Groups trades into round trips, each of which follows one position from its entry to its exit."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memtrader.backtest.ledger import Sleeve, Trade
from memtrader.market.prices import Bar


@dataclass(frozen=True)
class RoundTrip:
    ticker: str
    entry: Trade
    exit: Trade | None
    """The trade that closed the position, or None if the position is still open."""
    exit_price: float
    """The price of the closing trade, or the last close if the position is still open."""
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
        return RoundTrip(ticker, entry, last if is_closed else None, price, days_held, invested, profit, costs)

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
