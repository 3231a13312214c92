"""What a run hands to its journal, and what it takes from it to go on."""

from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from pydantic import BaseModel

from memtrader.config import AGENT, MEMORY, Config
from memtrader.llm.knowledge import Knowledge
from memtrader.market.prices import Bar
from memtrader.market.universe import Universe
from memtrader.results import Notice

if TYPE_CHECKING:  # Reading a run loads neither the agent nor NumPy.
    from memtrader.backtest.instructions import Instruction
    from memtrader.llm.embeddings import Vector
    from memtrader.market.view import Arrival, MarketView, Past
    from memtrader.memory.bank import MemoryBank
    from memtrader.strategy.activity import Activity
    from memtrader.strategy.signal import Signal


class Origin(BaseModel):
    """What a run took from its dataset when it began, and keeps however the dataset grows."""

    first_days: dict[str, date]
    """Each ticker warms up on its own bars, so that no ticker's gaps change another's prompts."""
    names: dict[str, str]
    aliases: dict[str, tuple[str, ...]] = {}
    calendars: dict[str, str] = {}
    """Their names. Release 0.1 did not keep them."""
    benchmark: str | None
    left_out: list[str] = []
    """The tickers that were asked for, and had no bar in the window."""


class ComingSession(BaseModel):
    """The trading day after a ticker's last bar."""

    day: date
    opens_at: datetime
    closes_at: datetime
    last_close: float
    """As the dataset has it now, whatever the journal's scale."""
    currency: str


class Checkpoint(BaseModel):
    """All that one day hands on to the next, apart from memories."""

    reached: date | None = None
    """The last day that it went through, with or without a decision."""
    failures: dict[str, int] = {}
    """By ticker, the failed decisions in a row."""
    state: str = "{}"
    """The strategy's own, as JSON."""
    source: str | None = None
    """A digest of the strategy's class."""
    was_edited: bool = False
    reads_documents: bool = False
    notices: list[Notice] = []
    """About the strategy."""

    def warn(self, message: str) -> None:
        self.notices = list(dict.fromkeys([*self.notices, Notice("strategy", message)]))


class EarlierRelease(BaseModel):
    """The part of a run that an earlier release of memtrader made."""

    name: str
    last_day: date
    checkpoint: Checkpoint
    """The state in which that release left the run, from which the later days can be replayed."""


class Manifest(BaseModel):
    """What holds for the whole run."""

    version: str
    config: Config
    """Resolved: the start, the end and the mode are those that the run really has."""
    templates: dict[str, str]
    models: dict[str, dict[str, str]]
    """By job, the identities of those that the run has used."""
    origin: Origin
    periods_per_year: int
    fictional: bool
    notices: list[Notice]
    """About the dataset, as it was last read."""
    config_notices: list[Notice] = []
    has_failed_template: bool = False
    """A template stopped the run, so resuming accepts mended ones."""
    is_forward: bool = False
    """Its end has been moved, so it may decide ahead of the last bar."""
    coming: dict[str, ComingSession] = {}
    """By ticker, in a forward test."""
    universe: Universe = Universe()
    """As the dataset had it when it was last read."""
    knowledge: Knowledge | None = None
    """What a memorisation test found of the model."""
    earlier_release: EarlierRelease | None = None

    @property
    def earlier_agent(self) -> EarlierRelease | None:
        """The part of the run that an earlier release's agent decided, and that today's cannot decide again."""
        return self.earlier_release if self.config.run.strategy in (AGENT, MEMORY) else None

    @property
    def has_model(self) -> bool:
        """Whether its strategy has used a language model."""
        return bool(self.models.keys() - {"embeddings"})


@dataclass(frozen=True)
class Start:
    """Where a run takes up its work: at nothing, at another run's memory, or at its own last day."""

    banks: dict[str, "MemoryBank"]
    pasts: dict[str, "Past"] = field(default_factory=dict)
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    instructions: dict[str, list["Instruction"]] = field(default_factory=dict)
    """By ticker, the decisions so far, from which the account is rebuilt."""
    vectors: dict[str, dict[str, "Vector"]] = field(default_factory=dict)
    """By ticker, those of the headlines in inherited lessons."""


class SessionBar(NamedTuple):
    ticker: str
    bar: Bar
    hours: tuple[datetime, datetime] | None
    """None for a benchmark that is not traded."""


class DecidedDay(NamedTuple):
    day: date
    number: int
    made_at: datetime


@dataclass(frozen=True)
class TickerRecord:
    market: "MarketView"
    position: int
    """Before it."""
    signal: "Signal"
    recorded_at: datetime | None
    """The real time, if its day had no bar yet."""

    @cached_property
    def arrivals(self) -> list["Arrival"]:
        return self.market.new_documents()


@dataclass(frozen=True)
class StepRecord:
    day: date
    is_scored: bool
    decisions: dict[str, TickerRecord]
    activity: "Activity"
    tickers: tuple[str, ...]
    """Those whose day it is, whether or not they were due to decide."""
