"""The hash chain of the decisions that were made ahead of their bars."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from memtrader.journal.database import Journal

CHAINED = (
    *("date", "ticker", "scored", "made_at", "recorded_at"),
    *("decision", "problem", "conviction", "weight", "volatility"),
)
RULES = {"run": {"tickers", "start", "protocol", "schedule"}, "backtest": True, "portfolio": True}


@dataclass(frozen=True)
class Chain:
    links: dict[str, tuple[str, str]]
    """By hash, the ticker and date of each decision, oldest first."""
    unchained: int
    """Decisions made ahead of their bars before the chain began, as release 0.1 made them."""
    broken_at: tuple[str, str] | None

    @property
    def head(self) -> str | None:
        return next(reversed(self.links), None)


def next_link(journal: Journal, row: Mapping[str, Any]) -> str:
    last = journal.rows("SELECT link FROM days WHERE link NOT NULL ORDER BY rowid DESC LIMIT 1")
    return _link(last[0]["link"] if last else _origin(journal), row)


def read_chain(journal: Journal) -> Chain:
    """Each link is worked out again."""
    links: dict[str, tuple[str, str]] = {}
    previous, unchained = _origin(journal), 0
    query = f"SELECT link, {', '.join(CHAINED)} FROM days WHERE coalesce(recorded_at, link) NOT NULL ORDER BY rowid"
    for row in journal.rows(query):
        if row["link"] is None and not links:
            unchained += 1
        elif row["link"] == (previous := _link(previous, dict(row))):
            links[previous] = (row["ticker"], row["date"])
        else:
            return Chain(links, unchained, (row["ticker"], row["date"]))
    return Chain(links, unchained, None)


def _origin(journal: Journal) -> str:
    """The rules that turn decisions into results. Defaults are left out, so that a new setting breaks no chain."""
    return _digest(journal.manifest().config.model_dump(mode="json", include=RULES, exclude_defaults=True))  # type: ignore[arg-type]


def _link(previous: str, row: Mapping[str, Any]) -> str:
    # SQLite gives -0.0 back as 0.0, and True as 1.
    return _digest([previous, *(row[key] + 0 if isinstance(row[key], float | bool) else row[key] for key in CHAINED)])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
