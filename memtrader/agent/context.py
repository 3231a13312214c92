"""What a briefing holds beside its memories. The journal keeps it, so that any day can be asked again."""

from dataclasses import dataclass

from pydantic import BaseModel

LEAST_SIZE = 0.5
"""A forecast of next to no move would give one ticker the whole account."""


@dataclass(frozen=True)
class Published:
    hour: str
    """On the exchange's clock, as 16:05."""
    hours_ago: float


@dataclass(frozen=True)
class LikeDay:
    ticker: str
    date: str
    excess: float
    """The stock's return from that day's fill to the next, less the market's."""


class Pattern(BaseModel):
    """As one day's evidence has it."""

    id: int
    text: str
    news: str
    """The day's headline that it speaks of."""
    source: int
    """That headline's memory."""
    days: int
    expected_return: float
    """Over the market's, from the fill to the next."""
    expected_size: float
    evidence: list[LikeDay]


class Forecast(BaseModel):
    """Memory's best guess, however weak its evidence. It is kept to be scored, and only a pattern is acted on."""

    direction: float
    size: float
    """Both in units of the volatility."""
    volatility: float
    usual_size: float | None = None
    """That of a day with ordinary news."""

    @property
    def relative_size(self) -> float:
        return self.size / self.usual_size if self.usual_size else 1.0


class FeatureValue(BaseModel):
    name: str
    value: float | str
    age: int


class Context(BaseModel):
    today: dict[int, Published | None] = {}
    """The memories of today's documents, the most telling first."""
    weights: dict[int, float] = {}
    """What the label of each counts for."""
    about_others: list[int] = []
    """Those of them that name others, and not the company."""
    filing: int | None = None
    """The memory of the latest quarterly or annual report."""
    patterns: list[Pattern] = []
    forecast: Forecast | None = None
    volatility: float | None = None
    market_returns: dict[int, float] = {}
    market_news: list[str] = []
    features: list[FeatureValue] = []
    gain: float | None = None
    """Of the open position, since its fill."""
    schedule: str = "daily"

    @property
    def expected_volatility(self) -> float | None:
        """The stock's own, times how much larger than usual memory expects the move to be."""
        if not (self.volatility and self.forecast and self.forecast.usual_size):
            return None
        return round(self.volatility * max(LEAST_SIZE, self.forecast.relative_size), 6)
