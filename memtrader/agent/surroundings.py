"""The facts of a briefing that are not memories: prices, the market, the user's features and the position."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from memtrader.agent.context import FeatureValue
from memtrader.agent.selection import essence
from memtrader.market.view import MarketView
from memtrader.market.volatility import VOLATILITY_DAYS, volatility_of
from memtrader.text.cleaning import clean, plain
from memtrader.text.sentences import excerpt

MARKET_HEADLINES = 8
HEADLINE_CHARACTERS = 240


class Surroundings(NamedTuple):
    market_returns: dict[int, float]
    market_news: list[str]
    features: list[FeatureValue]


def surroundings(market: MarketView, index: MarketView | None, hide: Callable[[str], str]) -> Surroundings:
    return Surroundings(_market_returns(market, index), _market_news(market, hide), _features(market, hide))


def volatility(market: MarketView) -> float | None:
    returns = [bar.close / before.close - 1 for before, bar in pairwise(market.recent_bars(VOLATILITY_DAYS + 1))]
    return volatility_of(returns)


def _market_returns(market: MarketView, index: MarketView | None) -> dict[int, float]:
    """None where the benchmark's bars lag the stock's, since its last day would be another."""
    own, its = ([bar.day for bar in view.recent_bars(1)] if view else [] for view in (market, index))
    return {days: round(change, 6) for days, change in index.recent_returns().items()} if index and its >= own else {}


def _market_news(market: MarketView, hide: Callable[[str], str]) -> list[str]:
    """The newest distinct headlines, newest first."""
    texts: dict[tuple[str, ...], str] = {}
    for document in reversed(market.market_documents()):
        if len(texts) < MARKET_HEADLINES and (text := clean(document.title, document.text)[1]):
            texts.setdefault(essence(text), hide(excerpt(text, HEADLINE_CHARACTERS)))
    return list(texts.values())


def _features(market: MarketView, hide: Callable[[str], str]) -> list[FeatureValue]:
    def heading(name: str) -> str:
        """An underscore would keep a name from the mask."""
        spaced = name.replace("_", " ")
        return name if hide(spaced) == spaced else hide(spaced)

    return [
        FeatureValue(name=heading(name), value=hide(plain(f.value)) if isinstance(f.value, str) else f.value, age=f.age)
        for name, f in market.features().items()
    ]
