"""Features are a user's own numbers and texts about a ticker, each with the time at which it became known."""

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
    """The number of trading days since the first decision that could see this value."""


@dataclass(frozen=True)
class FeatureTable:
    """All the rows of a ticker's features, including those from the future."""

    columns: tuple[str, ...] = ()
    rows: Mapping[date | datetime, Mapping[str, float | str]] = field(default_factory=dict)
    """The rows, keyed by the UTC time or the date on which each became known. Missing values are left out."""

    def beside(self, other: "FeatureTable") -> "FeatureTable":
        """Return this table joined with the columns of `other` that this table lacks."""
        added = tuple(name for name in other.columns if name not in self.columns)
        rows = {at: {name: row[name] for name in added if name in row} for at, row in other.rows.items()}
        return FeatureTable(
            self.columns + added, rows | {at: {**rows.get(at, {}), **row} for at, row in self.rows.items()}
        )

    @property
    def first_day(self) -> date:
        return min((at.date() if isinstance(at, datetime) else at for at in self.rows), default=date.max)


class FeatureTimeline:
    """A ticker's features in the order in which they become known. A plain date always counts from the day's end."""

    def __init__(self, table: FeatureTable, calendar: Calendar) -> None:
        known = {at: at if isinstance(at, datetime) else calendar.end_of(at) for at in table.rows}
        order = sorted(known, key=lambda at: (known[at], isinstance(at, datetime)))
        self._times, self._rows = [known[at] for at in order], [table.rows[at] for at in order]
        self._filled = {name: [n for n, row in enumerate(self._rows) if name in row] for name in table.columns}

    def latest(self, now: datetime) -> Iterator[tuple[str, float | str, datetime]]:
        """Yield the name, latest value and time of each feature that has a value by `now`."""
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
        """Each column as two arrays: its numbers up to the first text value, and all of its values."""
        import numpy as np

        arrays = {}
        for name in self._filled:
            values = [row.get(name, np.nan) for row in self._rows]
            first_text = next((n for n, value in enumerate(values) if isinstance(value, str)), len(values))
            arrays[name] = np.array(values[:first_text], dtype=float), np.array(values, dtype=object)
        return arrays
