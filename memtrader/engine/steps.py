"""The order in which a run's decisions are made."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from typing import NamedTuple

from memtrader.market.view import Timeline


class Step(NamedTuple):
    """One market's moment of decision. The strategy is called for those of its tickers that are due."""

    now: datetime
    day: date
    tickers: tuple[str, ...]


def steps_of(days_of: Mapping[str, Sequence[date]], timelines: Mapping[str, Timeline]) -> list[Step]:
    """Those still to come, by instant. By date, New York's morning would reach Tokyo's decision of that date."""
    due = defaultdict(list)
    for ticker, days in days_of.items():
        timeline = timelines[ticker]
        for day in days:
            if day > (timeline.past.last_day or date.min):
                due[timeline.decided_at(day), day].append(ticker)
    return [Step(now, day, tuple(tickers)) for (now, day), tickers in sorted(due.items())]


def whole_days(steps: Sequence[Step]) -> Iterator[list[Step]]:
    """The steps of each date. Where two dates overlap, as an early close in Auckland may, they go together."""
    last_of, start, end = {step.day: n for n, step in enumerate(steps)}, 0, 0
    for n, step in enumerate(steps):
        if n == (end := max(end, last_of[step.day])):
            yield list(steps[start : n + 1])
            start = n + 1
