"""Orders a plan's decisions by the moment at which each is made."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from typing import NamedTuple

from memtrader.config import RunConfig
from memtrader.engine.plan import Plan
from memtrader.market.view import Past, Timeline
from memtrader.rules import Schedule


class Step(NamedTuple):
    """A moment at which one market's tickers are decided. The strategy is called for those that are due."""

    now: datetime
    day: date
    tickers: tuple[str, ...]
    is_scored: bool = True
    """Whether these tickers are past their warm-up. One that was added to a live run warms up in steps of its own."""


def timelines_of(plan: Plan, run: RunConfig, pasts: Mapping[str, Past]) -> dict[str, Timeline]:
    timelines = {}
    for history in plan.readable:
        ticker, schedule = history.ticker, run.schedule
        if schedule is Schedule.NEWS and ticker not in plan.histories:  # The benchmark has no news of its own.
            schedule = Schedule.DAILY
        first, start = plan.first_days.get(ticker, plan.days[0]), plan.start_of(ticker)
        timelines[ticker] = Timeline(history, run.protocol.moment, first, pasts.get(ticker), schedule, start)
    return timelines


def steps_of(plan: Plan, timelines: Mapping[str, Timeline]) -> list[Step]:
    """Return the steps that remain, ordered by their instant.

    Ordering by date alone could leak New York's morning into Tokyo's earlier decision of the same date.
    """
    due = defaultdict(list)
    for ticker, days in plan.days_of.items():
        timeline, start = timelines[ticker], plan.start_of(ticker)
        for day in days:
            if day > (timeline.past.last_day or date.min):
                due[timeline.decided_at(day), day, day >= start].append(ticker)
    return [Step(now, day, tuple(tickers), is_scored) for (now, day, is_scored), tickers in sorted(due.items())]


def whole_days(steps: Sequence[Step]) -> Iterator[list[Step]]:
    """Group the steps by date. Dates whose steps interleave, as after an early close in Auckland, form one group."""
    last_of, start, end = {step.day: n for n, step in enumerate(steps)}, 0, 0
    for n, step in enumerate(steps):
        if n == (end := max(end, last_of[step.day])):
            yield list(steps[start : n + 1])
            start = n + 1
