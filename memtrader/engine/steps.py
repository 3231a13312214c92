"""The order in which a run's decisions are made."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from typing import NamedTuple

from memtrader.market.view import Timeline


class Step(NamedTuple):
    """A moment at which one market's tickers are decided. The strategy is called for those that are due."""

    now: datetime
    day: date
    tickers: tuple[str, ...]


def steps_of(days_of: Mapping[str, Sequence[date]], timelines: Mapping[str, Timeline]) -> list[Step]:
    """Return the steps that remain, ordered by their instant.

    Ordering by date alone could leak New York's morning into Tokyo's earlier decision of the same date.
    """
    due = defaultdict(list)
    for ticker, days in days_of.items():
        timeline = timelines[ticker]
        for day in days:
            if day > (timeline.past.last_day or date.min):
                due[timeline.decided_at(day), day].append(ticker)
    return [Step(now, day, tuple(tickers)) for (now, day), tickers in sorted(due.items())]


def whole_days(steps: Sequence[Step]) -> Iterator[list[Step]]:
    """Group the steps by date. Dates whose steps interleave, as after an early close in Auckland, form one group."""
    last_of, start, end = {step.day: n for n, step in enumerate(steps)}, 0, 0
    for n, step in enumerate(steps):
        if n == (end := max(end, last_of[step.day])):
            yield list(steps[start : n + 1])
            start = n + 1
