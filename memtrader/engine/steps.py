"""The run's agents, which live each day together so that the day's requests go out as batches."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import partial
from itertools import zip_longest

from memtrader.agent.agent import Agent
from memtrader.agent.intake import DocumentBatch, IntakeResult
from memtrader.agent.services import AgentServices
from memtrader.config import Config
from memtrader.engine.plan import Plan
from memtrader.journal.records import AgentCheckpoint, AgentDay
from memtrader.llm.dispatch import in_background
from memtrader.market.view import Clock, MarketView
from memtrader.memory.bank import MemoryBank


class Engine:
    def __init__(
        self, config: Config, plan: Plan, services: AgentServices, standings: Mapping[str, AgentCheckpoint]
    ) -> None:
        self._plan = plan
        self._services = services
        self._clock = Clock(config.run.protocol.moment, today=plan.days[0])
        self._due: dict[date, list[Agent]] = {}
        for ticker, history in plan.histories.items():
            standing = standings.get(ticker, AgentCheckpoint())
            market = MarketView(history, self._clock, plan.first_days[ticker], standing.past)
            memory = MemoryBank(config.memory, standing.memories, standing.next_id)
            agent = Agent(services, market, memory, standing.state)
            for day in plan.days_of[ticker]:
                if day > (standing.past.last_day or date.min):
                    self._due.setdefault(day, []).append(agent)
        self.waiting = sorted(self._due)
        """The days on which some agent has yet to decide."""

    def live(self) -> Iterator[tuple[date, dict[str, AgentDay]]]:
        """Each waiting day. If one raises, the agents are left halfway through it, and must be made anew."""
        if not self.waiting:
            return
        intake = self._start_intake(self.waiting[0])
        for day, following in zip_longest(self.waiting, self.waiting[1:]):
            deliveries = intake()
            if following:
                intake = self._start_intake(following)
            yield day, self._decide(day, deliveries)

    def _start_intake(self, day: date) -> Callable[[], list[IntakeResult]]:
        """Intake depends on no decision, so a server works on the next day's while it decides this one."""
        self._clock.today = day
        work = partial(self._take_in, [agent.documents() for agent in self._due[day]])
        return in_background(work).result if self._services.intake.client.is_concurrent else work

    def _take_in(self, posts: Sequence[DocumentBatch]) -> list[IntakeResult]:
        deliveries = self._services.intake.take(posts)
        self._embed_together([item.text for intake in deliveries for item in intake.items])
        return deliveries

    def _decide(self, day: date, deliveries: Sequence[IntakeResult]) -> dict[str, AgentDay]:
        self._clock.today, agents = day, self._due[day]
        for state in (agent.state for agent in agents):
            if state.holdings and state.holdings[-1].day < self._plan.start <= day:
                state.position = 0
        self._embed_together([text for agent in agents for pending in agent.state.pending for text in pending.leading])
        reviews = [agent.review() for agent in agents]
        written = iter(self._services.client.write("extended reflection", [r.request for r in reviews if r.request]))
        observations = [
            agent.observe(review, next(written) if review.request else None, intake)
            for agent, review, intake in zip(agents, reviews, deliveries, strict=True)
        ]
        verdicts = self._services.decider.decide(
            [seen.briefing for seen in observations], [a.state.prior for a in agents]
        )
        records = {}
        for agent, seen, verdict in zip(agents, observations, verdicts, strict=True):
            agent.act(seen, verdict)
            market, events = agent.market, agent.memory.take_events()
            recorded_at = None if day in self._plan.bars[market.ticker] else datetime.now(UTC).replace(microsecond=0)
            documents = [arrival.document for arrival in market.new_documents()]
            records[market.ticker] = AgentDay(
                market.day_number, market.now, recorded_at, documents, seen, verdict, events, agent.state
            )
        return records

    def _embed_together(self, texts: Sequence[str]) -> None:
        """The agents then find their vectors in the cache, and a server gets one request and not one a ticker."""
        if self._services.embedder.is_hosted:
            self._services.embedder.embed(texts)
