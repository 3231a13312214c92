"""What a briefing holds beside its memories: times, patterns, the market, the user's features and the position."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from pydantic import BaseModel

from memtrader.agent.duplicates import essence
from memtrader.market.prices import VOLATILITY_DAYS, volatility_of
from memtrader.market.view import MarketView
from memtrader.text.cleaning import clean, plain
from memtrader.text.sentences import excerpt

Judgement = Literal["good", "bad", "unrelated"]
MARKET_HEADLINES = 8
HEADLINE_CHARACTERS = 240
LEAST_SIZE = 0.5
"""The floor on a forecast move, relative to the usual one. Near zero, one ticker would be given the whole account."""


@dataclass(frozen=True)
class Published:
    hour: str
    """The time of publication on the exchange's clock, such as 16:05."""
    hours_ago: float


@dataclass(frozen=True)
class SimilarDay:
    """An earlier day with news like today's, which is evidence for a pattern."""

    ticker: str
    date: str
    excess: float
    """The stock's return from that day's fill to the next decision's, less the market's."""


class Pattern(BaseModel):
    """A pattern that matches today's news, with its evidence as of today."""

    id: int
    text: str
    news: str
    """The headline of today that the pattern matches."""
    source: int
    """The id of the matching headline's memory."""
    days: int
    expected_return: float
    """The return over the market's that the pattern expects, from the fill to the next decision's."""
    expected_size: float
    evidence: list[SimilarDay]


class LinkReading(BaseModel):
    """The model's judgement of a document in the light of its earlier memories, and the thought that led to it."""

    judgement: Judgement
    thought: str


class Link(BaseModel):
    """One of today's documents, with the earlier memories that bear on it."""

    source: int
    """The id of the memory of today's document."""
    earlier: list[int]
    """The ids of the earlier memories, newest first."""
    strength: float
    need: float
    """How much the document depends on those memories."""
    reading: LinkReading | None = None

    @property
    def takes_a_side(self) -> bool:
        return bool(self.reading and self.reading.judgement != "unrelated")


class Forecast(BaseModel):
    """Memory's best guess at the day's move, however weak its evidence. It is scored, but not shown to the model."""

    direction: float
    """The expected return over the market's, in units of the volatility."""
    size: float
    """The expected size of the move in either direction, in units of the volatility."""
    volatility: float
    usual_size: float | None = None
    """The size of the move on a day with ordinary news, in units of the volatility."""

    @property
    def relative_size(self) -> float:
        return self.size / self.usual_size if self.usual_size else 1.0


class FeatureValue(BaseModel):
    name: str
    value: float | str
    age: int


class Context(BaseModel):
    today: dict[int, Published | None] = {}
    """When each of today's documents was published, by its memory's id, the most newsworthy first."""
    weights: dict[int, float] = {}
    """How much the sentiment label of each of today's documents counts, by its memory's id."""
    about_others: list[int] = []
    """The ids of today's documents that name other companies, and not this one."""
    filing: int | None = None
    """The id of the memory of the latest quarterly or annual report."""
    links: list[Link] = []
    """The links from today's documents, the most needed first."""
    first_told: dict[int, int] = {}
    """Maps each of today's documents that is old news to the trading days since its story was first told."""
    patterns: list[Pattern] = []
    forecast: Forecast | None = None
    volatility: float | None = None
    market_returns: dict[int, float] = {}
    market_news: list[str] = []
    features: list[FeatureValue] = []
    gain: float | None = None
    """The open position's return since its entry."""
    schedule: str = "daily"

    @property
    def expected_volatility(self) -> float | None:
        """The stock's volatility, scaled by how much larger than usual memory expects today's move to be."""
        if not (self.volatility and self.forecast and self.forecast.usual_size):
            return None
        return round(self.volatility * max(LEAST_SIZE, self.forecast.relative_size), 6)


class Surroundings(NamedTuple):
    """The parts of a context that come from the dataset, and not from the ticker's own prices or memory."""

    market_returns: dict[int, float]
    market_news: list[str]
    features: list[FeatureValue]


def surroundings(market: MarketView, benchmark: MarketView | None, hide: Callable[[str], str]) -> Surroundings:
    return Surroundings(_market_returns(market, benchmark), _market_news(market, hide), _features(market, hide))


def daily_volatility(market: MarketView) -> float | None:
    returns = [bar.close / before.close - 1 for before, bar in pairwise(market.recent_bars(VOLATILITY_DAYS + 1))]
    return volatility_of(returns)


def _market_returns(market: MarketView, benchmark: MarketView | None) -> dict[int, float]:
    """Return the benchmark's recent returns, or nothing if its bars lag the stock's and so end on another day."""
    if not benchmark or [b.day for b in benchmark.recent_bars(1)] < [b.day for b in market.recent_bars(1)]:
        return {}
    return {days: round(change, 6) for days, change in benchmark.recent_returns().items()}


def _market_news(market: MarketView, hide: Callable[[str], str]) -> list[str]:
    """Return the newest distinct headlines about the whole market, newest first."""
    texts: dict[tuple[str, ...], str] = {}
    for document in reversed(market.market_documents()):
        if len(texts) < MARKET_HEADLINES and (text := clean(document.title, document.text)[1]):
            texts.setdefault(essence(text), hide(excerpt(text, HEADLINE_CHARACTERS)))
    return list(texts.values())


def _features(market: MarketView, hide: Callable[[str], str]) -> list[FeatureValue]:
    def heading(name: str) -> str:
        # The mask would miss a company's name that is joined to other words by underscores.
        spaced = name.replace("_", " ")
        return name if hide(spaced) == spaced else hide(spaced)

    return [
        FeatureValue(name=heading(name), value=hide(plain(f.value)) if isinstance(f.value, str) else f.value, age=f.age)
        for name, f in market.features().items()
    ]
