"""What a strategy is given. Nothing public here leads to the future."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import TYPE_CHECKING, Any, Protocol

from memtrader.market.documents import Document
from memtrader.market.view import MarketView, Timeline, market_documents
from memtrader.strategy.memory import LayeredMemory
from memtrader.strategy.model import Model
from memtrader.strategy.services import Services
from memtrader.strategy.signal import Signal

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Account:
    """A day's `account`. It starts afresh when the warm-up ends."""

    positions: dict[str, int]
    """By ticker, after the portfolio's rules and stops: 1 is long, 0 flat and -1 short."""
    weights: dict[str, float] = field(default_factory=dict)
    """Each ticker's share of the equity, at the latest prices."""
    gains: dict[str, float] = field(default_factory=dict)
    """For each open position, its return since its entry."""


@dataclass(frozen=True)
class Day:
    """The market at the moment of a decision."""

    date: date
    """The day of the fill."""
    now: datetime
    """The instant of the decision."""
    tickers: tuple[str, ...]
    """Those to decide now. In a run over several markets, each market has a call of its own."""
    benchmark: str | None
    """The dataset's benchmark. The methods take it as they take a ticker."""
    warming_up: bool
    """Whether the day is before the scored window."""
    account: Account
    """Its `positions`, `weights` and `gains`."""
    state: dict[str, Any]
    """The strategy's own. It is saved with each day, and comes back on the next, also in a resumed run."""
    _timelines: Mapping[str, Timeline] = field(repr=False)
    _services: Services = field(repr=False)

    def bars(self, ticker: str) -> "pd.DataFrame":
        """Every complete bar by date, with `open`, `high`, `low`, `close` and `volume`. The frame is a copy.

        A value that the dataset lacks is NaN. A warm-up begins no earlier than a ticker's second bar, so the frame is
        empty only where the scored window includes the ticker's very first day.
        """
        return self.market(ticker).frame()

    def documents(self, ticker: str) -> list[Document]:
        """Those that have appeared since the ticker's last decision, oldest first.

        Each has `published_at`, `kind`, `title`, `text` and `sentiment`. The first day also brings all earlier filings.
        """
        self._services.activity.read.add(ticker)
        return [arrival.document for arrival in self.market(ticker).new_documents()]

    def market_documents(self) -> list[Document]:
        """The news for the whole market of `tickers` since its last decision, oldest first."""
        return market_documents([self.market(ticker) for ticker in self.tickers])

    def features(self, ticker: str) -> "pd.DataFrame":
        """Every row of the ticker's features that is known by now, by `available_at` in UTC. The frame is a copy.

        A date with no time appears as that day's end. The frame is empty if the ticker has no features.
        """
        return self.market(ticker).features_frame()

    def market(self, ticker: str) -> MarketView:
        """A view of any of the run's tickers, or its benchmark, that is quicker than a frame.

        It has the company's `name`, `recent_return(days)`, and `features()`: each column's latest `value` with its
        `age` in trading days. `local(moment)` gives a time in the exchange's zone.
        """
        if ticker not in self._timelines:
            raise ValueError(f"the run has no ticker {ticker!r:.40}, only {', '.join(self._timelines):.200}")
        return MarketView(self._timelines[ticker], self.now)

    def memory(self, ticker: str) -> LayeredMemory:
        """The ticker's layered memory, with the config's `[memory]` settings."""
        if ticker not in self.tickers:
            raise ValueError(f"only the memories of day.tickers can be used, and {ticker!r:.40} is not among them")
        return self._services.memory(ticker, self.market(ticker).day_number)

    @property
    def model(self) -> Model:
        """The run's language model."""
        return self._services.model


class Strategy(Protocol):
    """Any class with this method can take the agent's place."""

    def decide(self, day: Day) -> Mapping[str, str | Signal]:
        """An action or a signal for any of `day.tickers`. One that is left out is held."""


class ReadsAhead(ABC):
    """A built-in strategy that has a server read the next step's documents while it decides this one."""

    @abstractmethod
    def read_ahead(self, markets: Sequence[MarketView]) -> None:
        """Called before each decision, with the tickers of the one after it."""

    @abstractmethod
    def reading(self, markets: Sequence[MarketView]) -> Callable[[], object]:
        """The work on one step's documents, which depends on no decision."""
