"""A user's own numbers and texts about a ticker, each with the time from which it was known."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from memtrader.market.calendar import Calendar

if TYPE_CHECKING:
    import pandas as pd

AVAILABLE_AT = "available_at"


@dataclass(frozen=True)
class Feature:
    value: float | str
    age: int
    """Trading days since the first decision that could see it."""


@dataclass(frozen=True)
class FeatureTable:
    """One file's rows, future included."""

    columns: tuple[str, ...] = ()
    rows: Mapping[date | datetime, Mapping[str, float | str]] = field(default_factory=dict)
    """By a moment in UTC, or a date where the time is unknown. A row leaves out its missing values."""

    def beside(self, other: "FeatureTable") -> "FeatureTable":
        """With those of the other's columns that it lacks."""
        added = tuple(name for name in other.columns if name not in self.columns)
        rows = {at: {name: row[name] for name in added if name in row} for at, row in other.rows.items()}
        return FeatureTable(
            self.columns + added, rows | {at: {**rows.get(at, {}), **row} for at, row in self.rows.items()}
        )

    @property
    def first_day(self) -> date:
        return min((at.date() if isinstance(at, datetime) else at for at in self.rows), default=date.max)


class FeatureTimeline:
    """The rows in the order in which they become known. A date alone counts from its end, under every protocol."""

    def __init__(self, table: FeatureTable, calendar: Calendar) -> None:
        known = {at: at if isinstance(at, datetime) else calendar.end_of(at) for at in table.rows}
        order = sorted(known, key=lambda at: (known[at], isinstance(at, datetime)))
        self._times, self._rows = [known[at] for at in order], [table.rows[at] for at in order]
        self._filled = {name: [n for n, row in enumerate(self._rows) if name in row] for name in table.columns}

    def latest(self, now: datetime) -> Iterator[tuple[str, float | str, datetime]]:
        """Each column that has a value by now, with the last one and its time."""
        visible = bisect_right(self._times, now)
        for name, filled in self._filled.items():
            if count := bisect_left(filled, visible):
                yield name, self._rows[filled[count - 1]][name], self._times[filled[count - 1]]

    def frame(self, now: datetime) -> "pd.DataFrame":
        import pandas as pd

        visible = bisect_right(self._times, now)
        # Copies, whose types depend on the visible rows alone: a column holds numbers until its first text.
        columns = {
            name: (numbers if visible <= len(numbers) else values)[:visible].copy()
            for name, (numbers, values) in self._arrays.items()
        }
        return pd.DataFrame(columns, self._index[:visible].copy(deep=True))

    @cached_property
    def _index(self) -> "pd.DatetimeIndex":
        import pandas as pd

        return pd.DatetimeIndex(self._times, dtype="datetime64[us, UTC]", name=AVAILABLE_AT)

    @cached_property
    def _arrays(self) -> dict[str, tuple[Any, Any]]:
        """For each column, its numbers up to its first text, and all its values."""
        import numpy as np

        arrays = {}
        for name in self._filled:
            values = [row.get(name, np.nan) for row in self._rows]
            first_text = next((n for n, value in enumerate(values) if isinstance(value, str)), len(values))
            arrays[name] = np.array(values[:first_text], dtype=float), np.array(values, dtype=object)
        return arrays
