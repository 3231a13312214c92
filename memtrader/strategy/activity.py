"""Records a strategy's model calls and use of memory during one step, so that they can be journalled."""

from collections import defaultdict
from dataclasses import dataclass, field

from memtrader.errors import MemtraderError
from memtrader.llm.client import Exchange
from memtrader.memory.bank import MemoryEvent, Recalled

ANY_TICKER = ""


@dataclass
class Activity:
    """One step's model requests, recalled memories and changes to memory. Each dictionary is keyed by ticker."""

    exchanges: dict[str, list[Exchange]] = field(default_factory=lambda: defaultdict(list))
    problems: dict[str, str] = field(default_factory=dict)
    """The reason why a ticker's model request got no valid reply."""
    recalled: dict[str, dict[int, Recalled]] = field(default_factory=lambda: defaultdict(dict))
    events: dict[str, list[MemoryEvent]] = field(default_factory=dict)
    read: set[str] = field(default_factory=set)
    """The tickers whose documents the strategy asked for."""
    fault: MemtraderError | None = None
    """An error such as a reached cap or an unreachable model. It stops the run even if the strategy catches it."""
