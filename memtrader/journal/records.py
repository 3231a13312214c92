"""What a day leaves in the journal, and what a resumed run takes from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from memtrader.agent.agent import AgentState, Observation
from memtrader.agent.deciding import DecisionResult
from memtrader.llm.client import Exchange
from memtrader.market.documents import Document
from memtrader.market.view import Past
from memtrader.memory.bank import MemoryEvent
from memtrader.memory.layers import Memory


@dataclass(frozen=True)
class AgentCheckpoint:
    """Where an agent takes up its work."""

    memories: Sequence[Memory] = ()
    """The live ones."""
    next_id: int = 1
    past: Past = field(default_factory=Past)
    state: AgentState = field(default_factory=AgentState)


@dataclass(frozen=True)
class AgentDay:
    number: int
    made_at: datetime
    recorded_at: datetime | None
    """The real time, for a decision that was made before its day had a bar."""
    documents: list[Document]
    """Those that arrived."""
    observation: Observation
    verdict: DecisionResult
    events: list[MemoryEvent]
    state: AgentState

    @property
    def exchanges(self) -> tuple[Exchange, ...]:
        extended, intake = self.observation.extended_reflection, self.observation.intake
        return (*(extended.exchanges if extended else ()), *intake.exchanges, *self.verdict.answer.exchanges)
