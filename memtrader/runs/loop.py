"""The loop over a run's days."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from datetime import date

from memtrader.agent.agent import Agent
from memtrader.errors import DataError, RunStoppedError
from memtrader.llm.cache import content_key
from memtrader.market.view import Clock, MarketView
from memtrader.memory.bank import MemoryBank
from memtrader.memory.store import MemoryStore
from memtrader.runs.config import Config
from memtrader.runs.equipment import Equipment
from memtrader.runs.journal import AgentDay, Journal
from memtrader.runs.plan import Plan

FAILURES_TO_STOP = 5


@dataclass(frozen=True)
class Progress:
    done: int
    total: int
    day: date
    """The day just finished or, in the first report, the day about to begin."""
    warming_up: bool
    actions: dict[str, str]
    """By ticker: buy, sell, hold or failed. Empty in the first report."""


class DayLoop:
    def __init__(self, config: Config, plan: Plan, equipment: Equipment, journal: Journal, store: MemoryStore) -> None:
        self._plan = plan
        self._decider = equipment.decider
        self._journal = journal
        self._store = store
        self._clock = Clock(config.run.protocol.moment, today=plan.days[0])
        self._agents = {}
        for ticker, history in plan.histories.items():
            (made,) = journal.rows("SELECT count(*) FROM memories WHERE ticker = ?", ticker)[0]
            memory = MemoryBank(config.memory, store.memories(ticker, only_alive=True), next_id=made + 1)
            market = MarketView(history, self._clock, plan.first_days[ticker])
            self._agents[ticker] = Agent(equipment.faculties, market, memory, journal.state(ticker))

    def check_the_past(self) -> None:
        """A run continues only on the data that it has seen so far."""
        last = self._journal.last_day() or date.min
        days = [day for day in self._plan.days if day <= last]
        rows = self._journal.rows("SELECT date, ticker, inputs FROM days")
        then = {(row["date"], row["ticker"]): row["inputs"] for row in rows}
        now = {(str(day), agent.market.ticker): self._inputs(agent.market) for day in days for agent in self._wake(day)}
        if changed := sorted(key for key, _ in then.items() ^ now.items()):
            day, ticker = changed[0]
            raise DataError(
                f"The dataset has changed since the run read it, first for {ticker} on {day}. "
                "Restore it, or start a new run."
            )

    def run(self, report: Callable[[Progress], None]) -> None:
        days, last = self._plan.days, self._journal.last_day() or date.min
        waiting = [day for day in days if day > last]
        if waiting:
            report(Progress(len(days) - len(waiting), len(days), waiting[0], waiting[0] < self._plan.start, {}))
        for done, day in enumerate(waiting, start=len(days) - len(waiting) + 1):
            records = self._live(day)
            answers = {ticker: record.verdict.answer for ticker, record in records.items()}
            actions = {ticker: a.value.action.value if a.value else "failed" for ticker, a in answers.items()}
            report(Progress(done, len(days), day, day < self._plan.start, actions))
            for ticker, record in records.items():
                # A multiple, so that a resumed run gets five new tries.
                if record.state.failures_in_a_row and record.state.failures_in_a_row % FAILURES_TO_STOP == 0:
                    raise RunStoppedError(
                        f"{ticker} failed {record.state.failures_in_a_row} decisions in a row, last on {day} "
                        f"({answers[ticker].problem})."
                    )

    def _live(self, day: date) -> dict[str, AgentDay]:
        """One day of every agent that has a bar. If anything raises, none of it is kept."""
        agents = self._wake(day)
        if day == self._plan.start:
            for agent in self._agents.values():
                agent.state.position = 0
        observations = [agent.observe() for agent in agents]
        verdicts = self._decider.decide([seen.question for seen in observations], [a.state.prior for a in agents])
        records = {}
        for agent, observation, verdict in zip(agents, observations, verdicts, strict=True):
            agent.act(observation, verdict)
            market, events = agent.market, agent.memory.take_events()
            records[market.ticker] = AgentDay(
                market.day_number, market.now, self._inputs(market), observation, verdict, events, agent.state
            )
        bars = {ticker: by_day[day] for ticker, by_day in self._plan.bars.items() if day in by_day}
        self._journal.commit_day(day, day >= self._plan.start, bars, records)
        for ticker, record in records.items():
            self._store.put(ticker, [event.memory for event in record.events])
        return records

    def _wake(self, day: date) -> list[Agent]:
        self._clock.today = day
        return [a for t, a in self._agents.items() if day >= a.market.first_day and day in self._plan.bars[t]]

    def _inputs(self, market: MarketView) -> str:
        bar = self._plan.bars[market.ticker][market.today]
        documents = [(a.age, str(a.document.published), *astuple(a.document)[1:]) for a in market.new_documents()]
        return content_key(market.name, market.day_number, bar.open, bar.close, documents)
