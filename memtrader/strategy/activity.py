"""What a strategy did with the run's services in one step, for the journal."""

from collections import defaultdict
from dataclasses import dataclass, field

from memtrader.errors import MemtraderError
from memtrader.llm.client import Exchange
from memtrader.memory.bank import MemoryEvent, Recalled

ANY_TICKER = ""


@dataclass
class Activity:
    """All by ticker."""

    exchanges: dict[str, list[Exchange]] = field(default_factory=lambda: defaultdict(list))
    problems: dict[str, str] = field(default_factory=dict)
    """Why a request got no valid reply."""
    recalled: dict[str, dict[int, Recalled]] = field(default_factory=lambda: defaultdict(dict))
    events: dict[str, list[MemoryEvent]] = field(default_factory=dict)
    read: set[str] = field(default_factory=set)
    """Those whose documents it asked for."""
    fault: MemtraderError | None = None
    """A cap, or a model that cannot be reached. It stops the run even if the strategy catches it."""
