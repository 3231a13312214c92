"""The facts of a briefing that are not memories: prices, the market, the user's features and the position."""

import math
from collections.abc import Callable
from datetime import date
from itertools import pairwise
from statistics import fmean

from memtrader.agent.context import FeatureValue
from memtrader.agent.selection import essence
from memtrader.market.view import MarketView
from memtrader.rules import Rules
from memtrader.text.cleaning import clean, plain
from memtrader.text.sentences import excerpt

VOLATILITY_DAYS = 60
FEWEST_RETURNS = 5
LEAST_VOLATILITY = 0.001
MARKET_HEADLINES = 8
HEADLINE_CHARACTERS = 240


def volatility(market: MarketView) -> float | None:
    """The root mean square of the latest daily returns."""
    returns = [bar.close / before.close - 1 for before, bar in pairwise(market.recent_bars(VOLATILITY_DAYS + 1))]
    if len(returns) < FEWEST_RETURNS:
        return None
    return round(max(LEAST_VOLATILITY, math.sqrt(fmean(change**2 for change in returns))), 6)


def gain(market: MarketView, rules: Rules, position: int, entered: tuple[date, int] | None) -> float | None:
    """From the position's fill to the last close. `entered` is that fill's date and day number."""
    if not position or not entered:
        return None
    bars = [bar for bar in market.recent_bars(market.day_number - entered[1] + 1) if bar.day >= entered[0]]
    return round(position * (bars[-1].close / rules.fill_price(bars[0].open, bars[0].close) - 1), 6) if bars else None


def market_returns(market: MarketView, index: MarketView | None) -> dict[int, float]:
    """None where the benchmark's bars lag the stock's, since its last day would be another."""
    own, its = ([bar.day for bar in view.recent_bars(1)] if view else [] for view in (market, index))
    return {days: round(change, 6) for days, change in index.recent_returns().items()} if index and its >= own else {}


def market_news(market: MarketView, hide: Callable[[str], str]) -> list[str]:
    """The newest distinct headlines, newest first."""
    texts: dict[tuple[str, ...], str] = {}
    for document in reversed(market.market_documents()):
        if len(texts) < MARKET_HEADLINES and (text := clean(document.title, document.text)[1]):
            texts.setdefault(essence(text), hide(excerpt(text, HEADLINE_CHARACTERS)))
    return list(texts.values())


def features(market: MarketView, hide: Callable[[str], str]) -> list[FeatureValue]:
    def heading(name: str) -> str:
        """An underscore would keep a name from the mask."""
        spaced = name.replace("_", " ")
        return name if hide(spaced) == spaced else hide(spaced)

    return [
        FeatureValue(name=heading(name), value=hide(plain(f.value)) if isinstance(f.value, str) else f.value, age=f.age)
        for name, f in market.features().items()
    ]
