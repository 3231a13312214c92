"""The records that a run writes to its journal, and reads back in order to resume."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from pydantic import BaseModel, JsonValue

from memtrader.backtest.config import PortfolioConfig
from memtrader.config import AGENT, MEMORY, Config, RunConfig
from memtrader.llm.knowledge import Knowledge
from memtrader.market.prices import Bar
from memtrader.market.universe import Universe
from memtrader.memory.edits import Edit
from memtrader.results import Notice
from memtrader.rules import Schedule

if TYPE_CHECKING:  # Reading a run loads neither the agent nor NumPy.
    from memtrader.backtest.sessions import Instruction, Turn
    from memtrader.llm.embeddings import Vector
    from memtrader.market.view import Arrival, MarketView, Past, Timeline
    from memtrader.memory.bank import MemoryBank
    from memtrader.strategy.services import Activity
    from memtrader.strategy.signal import Signal

PORTFOLIO = "portfolio."
PRICES = (
    *(f"{section}.{key}_price" for section in ("llm", "intake") for key in ("prompt", "output")),
    *("llm.cached_price", "llm.cache_write_price", "embeddings.prompt_price", "llm.max_cost"),
)


class Origin(BaseModel):
    """The facts that a run took from its dataset when it began, and keeps however the dataset grows."""

    first_days: dict[str, date]
    """Each ticker's first day. Each warms up on its own bars, so one ticker's gaps never change another's prompts."""
    names: dict[str, str]
    aliases: dict[str, tuple[str, ...]] = {}
    calendars: dict[str, str] = {}
    """The name of each ticker's exchange calendar. It is empty in a run that release 0.1 began."""
    benchmark: str | None
    left_out: list[str] = []
    """The tickers that were asked for, and had no bar in the window."""
    currency: str | None = None
    """The account's currency. It is None in a run of an earlier release, which converts no prices."""
    assumed_markets: list[str] = []
    """The tickers that got New York's hours only because nothing said where they trade."""
    starts: dict[str, date] = {}
    """The first scored day of each ticker that began at its own next open, in a live run."""
    kept_until: date = date.min
    """The last day that an earlier release went through. Up to it, the run keeps bars that are now left out."""


class ComingSession(BaseModel):
    """The trading day after a ticker's last bar."""

    day: date
    opens_at: datetime
    closes_at: datetime
    last_close: float
    """The last close as the dataset has it now, which differs from the journal's after a split or a dividend."""
    currency: str
    is_currency_assumed: bool = False
    rate: float | None = None
    """The latest known worth of one unit of the price in the account's currency, if the dataset tells it."""
    is_reached: bool = False
    """Whether the run has gone through this day, with or without a decision, so that its orders are known."""


class Change(BaseModel):
    """A change to a live run's tickers or settings. It applies to the opens after `since`, and is in the hash chain."""

    made_at: datetime
    """The real time at which the user made the change."""
    since: datetime
    """The latest open that was decided or had a bar by then."""
    day: date
    """The first trading day to which the change applies, in any market."""
    added: dict[str, date] = {}
    """The tickers that were added, each with its first scored day."""
    dropped: dict[str, date] = {}
    """The tickers that were dropped, each with the day at whose open it is sold."""
    settings: dict[str, tuple[JsonValue, JsonValue]] = {}
    """The old and the new value of each changed setting, by its dotted key."""
    models: dict[str, dict[str, str]] = {}
    """The identities that the run's models had before the change."""
    follows: str = ""
    """The hash that was the chain's head before the change."""
    link: str = ""

    @property
    def earlier_rules(self) -> dict[str, JsonValue]:
        """The old value of each portfolio setting that changed, by its name."""
        return {k.removeprefix(PORTFOLIO): old for k, (old, _) in self.settings.items() if k.startswith(PORTFOLIO)}


class Sitting(BaseModel):
    """What a run knew while it went through some days without a break, which a replay must know and no more.

    A backtest is one sitting. A live run has one each morning, in which one market may be a day ahead of another.
    """

    last_bars: dict[str, date]
    """The day of the latest bar that each ticker and the benchmark had."""
    delisted: list[str] | None
    """The tickers whose prices had ended for good, or None if that was not recorded."""
    changes: int
    """The number of the run's changes that had been made."""
    reached: dict[str, date] = {}
    """The last day that each ticker decided, or passed with a bar, in this sitting."""


class Checkpoint(BaseModel):
    """The state that one day hands on to the next, apart from memories."""

    reached: date | None = None
    """The last day that the run went through, with or without a decision."""
    failures: dict[str, int] = {}
    """The number of decisions in a row that have failed, for each ticker."""
    state: str = "{}"
    """The strategy's own state (`day.state`), as JSON."""
    source: str | None = None
    """A hash of the source code of the strategy's class, which shows whether it was edited during the run."""
    was_edited: bool = False
    changes_attributes: bool = False
    """Whether the strategy has been seen to keep state in its own attributes."""
    reads_documents: bool = False
    edits_applied: list[int] = []
    """The numbers of the user's edits of memory that a decision has had."""
    notices: list[Notice] = []
    """The warnings about the strategy's behaviour so far."""

    def warn(self, notice: Notice) -> None:
        self.notices = list(dict.fromkeys([*self.notices, notice]))

    def lists_documents(self, run: RunConfig) -> bool:
        """Tell whether the journal lists the run's documents. It does so once anything depends on them."""
        return self.reads_documents or run.strategy in (AGENT, MEMORY) or run.schedule is Schedule.NEWS


class EarlierRelease(BaseModel):
    """The part of a run that an earlier release of memtrader made."""

    name: str
    write_reason: bool
    """The value that `agent.write_reason` had under that release."""
    last_day: date
    last_days: dict[str, date]
    """Each ticker's own last day under that release. It is before `last_day` if the ticker's bars lagged."""
    checkpoint: Checkpoint
    """The state in which that release left the run, from which the later days can be replayed."""

    def decided(self, ticker: str, day: date | str) -> bool:
        """Tell whether that release went through this day of this ticker."""
        return str(day) <= str(self.last_days.get(ticker, date.min))


class Manifest(BaseModel):
    """The settings and facts that hold for a whole run."""

    version: str
    config: Config
    """The run's config, with the start, the end and the mode written out as the run really has them."""
    templates: dict[str, str]
    models: dict[str, dict[str, str]]
    """The identity of each model that the run has used, by its job, such as `decisions` or `embeddings`."""
    origin: Origin
    periods_per_year: int
    fictional: bool
    notices: list[Notice]
    """The warnings about the dataset, as it was last read."""
    config_notices: list[Notice] = []
    has_failed_template: bool = False
    """Whether a template's error stopped the run, in which case resuming accepts changed templates."""
    is_forward: bool = False
    """Whether the run is a forward test: its end has been moved, so it may decide a day that has no bar yet."""
    coming: dict[str, ComingSession] = {}
    """Each ticker's next trading session, in a forward test."""
    universe: Universe = Universe()
    """The periods in which each ticker may be traded, as the dataset had them when it was last read."""
    knowledge: Knowledge | None = None
    """The result of a memorisation test of the run's model, if one was made before the run."""
    earlier_release: EarlierRelease | None = None
    edits: list[Edit] = []
    """The user's edits of memory, including those that still wait for a decision."""
    changes: list[Change] = []
    """The changes to the run's tickers and settings, oldest first. `config` is as the last of them left it."""

    def after_changes(self, count: int) -> "Manifest":
        """Return the manifest with the tickers, settings and models that the run had after its first changes."""
        if not (later := self.changes[count:]):
            return self
        settings = {key: old for change in reversed(later) for key, (old, _) in change.settings.items()}
        # A ticker that is first dropped was there before.
        joins = {t: t in change.added for change in reversed(self.changes) for t in (*change.added, *change.dropped)}
        joined = {ticker for change in self.changes[:count] for ticker in change.added}
        tickers = [ticker for ticker in self.config.run.tickers if ticker in joined or not joins.get(ticker)]
        # Prices may have been set since, and may not suit the earlier model.
        config = self.config.with_settings({**dict.fromkeys(PRICES), **settings, "run.tickers": tickers})
        return self.model_copy(update={"config": config, "models": later[0].models, "changes": self.changes[:count]})

    @property
    def members(self) -> frozenset[str]:
        """The run's tickers, without those that have been dropped."""
        is_in = {t: t in change.added for change in self.changes for t in (*change.added, *change.dropped)}
        return frozenset(ticker for ticker in self.config.run.tickers if is_in.get(ticker, True))

    @property
    def turns(self) -> list["Turn"]:
        """The run's changes as its account meets them."""
        from memtrader.backtest.sessions import Turn

        turns, after = [], self.members
        for change in reversed(self.changes):
            before = after.difference(change.added).union(change.dropped)
            turns.append(Turn(change.since, before, after, change.earlier_rules))
            after = before
        return turns[::-1]

    def rules_on(self, day: date) -> PortfolioConfig:
        earlier = {k: v for c in reversed(self.changes) if c.day > day for k, v in c.earlier_rules.items()}
        return self.config.portfolio.model_copy(update=earlier)

    @property
    def earlier_agent(self) -> EarlierRelease | None:
        """The part of the run that an earlier release's agent decided, and that today's cannot decide again."""
        return self.earlier_release if self.config.run.strategy in (AGENT, MEMORY) else None

    @property
    def has_model(self) -> bool:
        """Whether the run's strategy has used a language model."""
        return bool(self.models.keys() - {"embeddings"})


@dataclass(frozen=True)
class Start:
    """The state from which the engine starts: an empty one, another run's memory, or the run's own last day."""

    banks: dict[str, "MemoryBank"]
    pasts: dict[str, "Past"] = field(default_factory=dict)
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    instructions: dict[str, list["Instruction"]] = field(default_factory=dict)
    """Each ticker's decisions so far, from which the account is rebuilt."""
    vectors: dict[str, dict[str, "Vector"]] = field(default_factory=dict)
    """The vectors of the headlines in each ticker's inherited lessons, by their texts."""
    edits: list[Edit] = field(default_factory=list)


class SessionBar(NamedTuple):
    ticker: str
    bar: Bar
    hours: tuple[datetime, datetime] | None
    """The session's opening and closing times, or None for a benchmark that is not traded."""
    rate: float | None


class DecidedDay(NamedTuple):
    day: date
    number: int
    made_at: datetime


@dataclass(frozen=True)
class TickerRecord:
    market: "MarketView"
    position: int
    """The position before the decision: 1 for long, 0 for flat and -1 for short."""
    signal: "Signal"
    recorded_at: datetime | None
    """The real time at which the decision was made, if its day had no bar yet."""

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
    """The tickers that trade on this day, whether or not they were due to decide."""
    lists_documents: bool = True
    unlisted: Mapping[str, "Timeline"] = field(default_factory=dict)
    """Each ticker's timeline, if the strategy asks for its first document here. Earlier ones are then listed too."""
