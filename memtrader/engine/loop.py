"""Writes a run's days as the agents live them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date

from memtrader.engine.plan import Plan
from memtrader.engine.steps import Engine
from memtrader.errors import RunStoppedError
from memtrader.journal.database import Journal
from memtrader.llm.meter import Meter
from memtrader.memory.store import MemoryStore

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


@dataclass(frozen=True)
class DayLoop:
    plan: Plan
    scales: Mapping[str, float]
    """By ticker, what brings the dataset's prices onto the journal's scale."""
    meter: Meter
    journal: Journal
    store: MemoryStore

    def run(self, desk: Engine, report: Callable[[Progress], None]) -> None:
        plan, total = self.plan, len(self.plan.days)
        if desk.waiting:
            report(Progress(total - len(desk.waiting), total, desk.waiting[0], desk.waiting[0] < plan.start, {}))
        for done, (day, records) in enumerate(desk.live(), start=total - len(desk.waiting) + 1):
            priced = [t for t in plan.bars if day in plan.bars[t] and (t in records or t not in plan.histories)]
            with self.journal.transaction():
                self.journal.add_bars([(ticker, plan.bars[ticker][day]) for ticker in priced], self.scales)
                self.journal.add_day(day, day >= plan.start, records)
                self.journal.set_spending(self.meter.spending())
            for ticker, record in records.items():
                self.store.put(ticker, [event.memory for event in record.events])
            answers = {ticker: record.verdict.answer for ticker, record in records.items()}
            actions = {ticker: a.value.action.value if a.value else "failed" for ticker, a in answers.items()}
            report(Progress(done, total, day, day < plan.start, actions))
            for ticker, record in records.items():
                # A multiple, so that a resumed run gets five new tries.
                if record.state.failures_in_a_row and record.state.failures_in_a_row % FAILURES_TO_STOP == 0:
                    raise RunStoppedError(
                        f"{ticker} failed {record.state.failures_in_a_row} decisions in a row, last on {day} "
                        f"({answers[ticker].problem})."
                    )
