"""The hash chain that shows whether decisions made ahead of their price bars, in a forward test, were changed later."""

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
    """The ticker and date of each chained decision, keyed by its hash, oldest first."""
    unchained: int
    """The number of forward-test decisions that precede the chain, because release 0.1 made them without one."""
    broken_at: tuple[str, str] | None

    @property
    def head(self) -> str | None:
        return next(reversed(self.links), None)


def next_link(journal: Journal, row: Mapping[str, Any]) -> str:
    last = journal.rows("SELECT link FROM days WHERE link NOT NULL ORDER BY rowid DESC LIMIT 1")
    return _link(last[0]["link"] if last else _origin(journal), row)


def read_chain(journal: Journal) -> Chain:
    """Recompute every link of the chain, stopping at the first decision whose stored hash does not match."""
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
    """Hash the trading rules, to start the chain. Defaults are left out, so that a new setting breaks no chain."""
    return _digest(journal.manifest().config.model_dump(mode="json", include=RULES, exclude_defaults=True))  # type: ignore[arg-type]


def _link(previous: str, row: Mapping[str, Any]) -> str:
    # SQLite gives -0.0 back as 0.0, and True as 1.
    return _digest([previous, *(row[key] + 0 if isinstance(row[key], float | bool) else row[key] for key in CHAINED)])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
