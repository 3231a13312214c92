"""What intake takes and gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from memtrader.agent.context import Published
from memtrader.agent.masking import anonymous
from memtrader.llm.client import Exchange
from memtrader.market.documents import Kind
from memtrader.market.view import Arrival
from memtrader.text.sentences import excerpt

REPORT_WORTH = 2.0
"""Below that of results in the news, which a filing mostly repeats."""


@dataclass(frozen=True)
class DocumentBatch:
    """One ticker's documents since its last decision."""

    ticker: str
    name: str
    arrivals: Sequence[Arrival]
    now: datetime
    """In the exchange's time zone."""
    hide: Callable[[str], str] = str
    """What is done to each text before a model reads it."""
    aliases: tuple[str, ...] = ()
    days: int = 1
    """Of news that it holds. The cap on news is for each."""

    def anonymous(self, text: str, characters: int) -> str:
        """The text's start, without the company's name."""
        return anonymous(excerpt(text, characters), self.ticker, self.name, self.aliases)


@dataclass(frozen=True)
class IntakeItem:
    """A document as it is remembered."""

    kind: Kind
    headline: str
    text: str
    sentiment: str | None
    age: int
    is_new: bool
    fingerprint: str
    published: Published | None = None
    topic: str = ""
    """The headline without the company's name."""
    worth: float = REPORT_WORTH
    sureness: float = 1.0
    """Of its label, from 0 to 1."""
    is_about_others: bool = False
    is_fleeting: bool = False
    """Of no use after its day."""
    retells: str | None = None
    """The fingerprint of a better item that seems to tell the same story."""
    rank: int = 0
    """Its place among the day's documents: reports first, then the news by worth."""

    @property
    def weight(self) -> float:
        """What its label counts for. The cube lets one result outweigh a few kind words about nothing much."""
        return round(self.worth**3 * self.sureness, 4)


@dataclass
class IntakeCounts:
    """What became of a day's documents."""

    arrived: int = 0
    late: int = 0
    empty: int = 0
    duplicates: int = 0
    over_cap: int = 0
    summarized: int = 0
    misquoted: int = 0
    """Of those summarized: the summary has a number that the document lacks."""
    shortened: int = 0
    unlabelled: int = 0


@dataclass
class IntakeResult:
    items: list[IntakeItem] = field(default_factory=list)
    """In order of time."""
    counts: IntakeCounts = field(default_factory=IntakeCounts)
    exchanges: list[Exchange] = field(default_factory=list)
    fates: dict[str, str] = field(default_factory=dict)
    """By fingerprint: kept, summarized, excerpted, shortened, empty, duplicate, over_cap or refused."""
