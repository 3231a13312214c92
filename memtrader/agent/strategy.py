"""The memory agent. Its tickers go through each stage together, so that a day's requests go out as batches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from memtrader.agent.deciding import DecisionResult
from memtrader.agent.intake_records import DocumentBatch, IntakeResult
from memtrader.agent.services import MemoryServices
from memtrader.agent.trader import Observation, Trader, documents_of
from memtrader.llm.client import Exchange
from memtrader.llm.dispatch import in_background
from memtrader.market.view import MarketView
from memtrader.rules import FAILED, Action
from memtrader.strategy.day import Day, ReadsAhead
from memtrader.strategy.signal import Signal


@dataclass(frozen=True)
class AgentSignal(Signal):
    """With all that led to it."""

    observation: Observation = field(kw_only=True)
    result: DecisionResult = field(kw_only=True)

    @property
    def exchanges(self) -> tuple[Exchange, ...]:
        extended, intake = self.observation.extended_reflection, self.observation.intake
        return (*(extended.exchanges if extended else ()), *intake.exchanges, *self.result.answer.exchanges)


class MemoryAgent(ReadsAhead):
    def __init__(self, services: MemoryServices) -> None:
        self.services = services
        self._next_documents: list[DocumentBatch] = []
        self._intake_under_way: Callable[[], list[IntakeResult]] | None = None

    def decide(self, day: Day) -> dict[str, Signal]:
        services, traders = self.services, [Trader(self.services, day, ticker) for ticker in day.tickers]
        intakes = self._take_in([trader.market for trader in traders])
        self._embed_together([text for t in traders for pending in t.state.pending for text in pending.leading])
        reviews = [trader.review() for trader in traders]
        extended = iter(services.review([review.request for review in reviews if review.request]))
        is_pooled = services.memory.patterns and services.memory.shared
        days_apart = traders[0].market.schedule.days
        pooled = services.experiences.of(day.memory(day.tickers[0]).pool, days_apart) if is_pooled else None
        observations = [
            trader.observe(review, next(extended) if review.request else None, intake, pooled)
            for trader, review, intake in zip(traders, reviews, intakes, strict=True)
        ]
        results = services.decider.decide([seen.briefing for seen in observations], [t.state.prior for t in traders])
        signals: dict[str, Signal] = {}
        for ticker, trader, observation, result in zip(day.tickers, traders, observations, results, strict=True):
            if result.answer.was_refused:
                observation, result = trader.get_around_refusal(observation, result)
            trader.act(observation, result)
            day.state[ticker] = trader.state.model_dump(mode="json")
            signals[ticker] = _signal(observation, result)
        return signals

    def read_ahead(self, markets: Sequence[MarketView]) -> None:
        self._next_documents = [documents_of(market, self.services) for market in markets]

    def reading(self, markets: Sequence[MarketView]) -> Callable[[], object]:
        return lambda: self.services.intake.take([documents_of(market, self.services) for market in markets])

    def _take_in(self, markets: Sequence[MarketView]) -> list[IntakeResult]:
        """Intake depends on no decision, so a server works on the next day's while it decides this one."""
        under_way, self._intake_under_way = self._intake_under_way, None
        intakes = under_way() if under_way else self._intake([documents_of(m, self.services) for m in markets])
        if self._next_documents:
            work, self._next_documents = partial(self._intake, self._next_documents), []
            client = self.services.intake.client
            self._intake_under_way = in_background(work).result if client and client.is_concurrent else work
        return intakes

    def _intake(self, batches: Sequence[DocumentBatch]) -> list[IntakeResult]:
        intakes = self.services.intake.take(batches)
        self._embed_together([item.text for intake in intakes for item in intake.items])
        if refused := self.services.embedder.refused:
            for intake in intakes:
                intake.fates |= {i.fingerprint: "refused" for i in intake.items if refused & {i.text, i.topic}}
        return intakes

    def _embed_together(self, texts: Sequence[str]) -> None:
        """Each ticker then finds its vectors at hand, and a server gets one request and not one a ticker."""
        self.services.embedder.embed(texts)


def _signal(observation: Observation, result: DecisionResult) -> AgentSignal:
    decision, problem = result.answer.value, result.answer.problem
    action, reason = (decision.action, decision.reason) if decision else (FAILED, problem or "")
    is_call = decision and decision.action is not Action.HOLD
    conviction = result.probabilities[Action(action)] if is_call and result.probabilities else None
    volatility = context.expected_volatility if (context := observation.briefing.context) else None
    return AgentSignal(action, conviction, result.weight, reason, volatility, observation=observation, result=result)
