"""Reads a run from its journal alone, finished or not, with or without its dataset."""

import json
import sqlite3
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memtrader.agent.decision import ACTION_KEY, INDEX_KEYS
from memtrader.errors import ConfigError, RunFolderError
from memtrader.llm.meter import Usage
from memtrader.market.prices import Bar
from memtrader.prompts import Message, as_text
from memtrader.rules import Action
from memtrader.runs.caveats import caveats
from memtrader.runs.config import Config, Settings
from memtrader.runs.folder import RunFolder

if TYPE_CHECKING:
    from memtrader.backtest.results import Results

LINES = """SELECT date, ticker, made_at, recorded_at, decision, problem, probabilities, change, was_right
           FROM days LEFT JOIN outcomes USING (date, ticker) WHERE scored"""


class Run:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self._folder = RunFolder(self.path)
        with self._folder.journal() as journal:
            self.config: Config = journal.manifest().config

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def decisions(self) -> list[dict[str, Any]]:
        """The scored decisions, by date and then ticker, as `log --json` prints them."""
        with self._folder.journal() as journal:
            rows = journal.rows(f"{LINES} ORDER BY date, ticker")
        return [_line(row) for row in rows]

    def decision(self, ticker: str, day: str | date) -> dict[str, Any]:
        """All about one decision, warm-up or scored, as `show --json` prints it."""
        key = (self._date(day), self._ticker(ticker))
        with self._folder.journal() as journal, journal.transaction():
            rows = journal.rows(
                """SELECT days.*, change, was_right, memories.text AS reflection FROM days
                   LEFT JOIN outcomes USING (date, ticker)
                   LEFT JOIN memories ON memories.ticker = days.ticker AND memories.id = outcomes.reflection
                   WHERE date = ? AND days.ticker = ?""",
                *key,
            )
            if not rows:
                near = journal.rows(
                    "SELECT date FROM days WHERE ticker = ?2 ORDER BY abs(julianday(date) - julianday(?1)) LIMIT 1",
                    *key,
                )
                hint = f"The nearest is on {near[0]['date']}." if near else "It has none yet."
                raise RunFolderError(f"{self.path} has no decision for {key[1]} on {key[0]}. {hint}")
            recalled = journal.rows(
                """SELECT id, layer, kind, text, sentiment, age, relevance, recency, importance, score, reserved
                   FROM recalled JOIN memories ON memories.ticker = recalled.ticker AND id = memory
                   WHERE date = ? AND recalled.ticker = ? ORDER BY score DESC, id""",
                *key,
            )
            exchanges = journal.rows("SELECT * FROM exchanges WHERE date = ? AND ticker = ? ORDER BY id", *key)
        (row,) = rows
        line = _line(row)
        cited = [line["decision"][key] for key in INDEX_KEYS.values()] if line["decision"] else []
        return line | {
            "warmup": not row["scored"],
            "stance": row["stance"],
            "position": row["position"],
            "reflection": row["reflection"],
            "prompt": as_text(tuple(Message(**message) for message in json.loads(row["prompt"]))),
            "reply": row["reply"],
            "recalled": [dict(r) | {"reserved": bool(r["reserved"]), "cited": r["id"] in cited} for r in recalled],
            "intake": json.loads(row["intake"]),
            "exchanges": [
                {"purpose": e["purpose"], "request": json.loads(e["request"]), "reply": json.loads(e["reply"])}
                for e in exchanges
            ],
        }

    def results(self, settings: Settings | None = None) -> "Results":
        """Score the days so far, with no model call. `settings` may change the window, protocol or account."""
        from memtrader.backtest.scoring import Evidence, score

        config = self.config.for_scoring(settings or {})
        tickers = [self._ticker(ticker) for ticker in config.run.tickers]
        window = (str(max(d for d in (config.run.start, self.config.run.start) if d)), str(config.run.end or date.max))
        actions: dict[str, dict[date, Action | None]] = {ticker: {} for ticker in tickers}
        bars: dict[str, list[Bar]] = {ticker: [] for ticker in tickers}
        with self._folder.journal() as journal, journal.transaction():
            manifest = journal.manifest()
            for row in journal.rows("SELECT date, ticker, decision FROM days WHERE date BETWEEN ? AND ?", *window):
                action = Action(json.loads(row["decision"])[ACTION_KEY]) if row["decision"] else None
                actions.get(row["ticker"], {})[date.fromisoformat(row["date"])] = action
            spliced = "SELECT ticker, date, open * scale, close * scale FROM bars WHERE date BETWEEN ? AND ?"
            for ticker, day, opening, close in journal.rows(f"{spliced} ORDER BY date", *window):
                bars.setdefault(ticker, []).append(Bar(date.fromisoformat(day), opening, close))
            (cached,) = journal.rows("SELECT count(*) FROM exchanges WHERE cached")[0]
            usage = Usage.of(journal.spending(), cached, is_priced=bool(manifest.config.prices))
            warnings = caveats(journal, manifest, tickers)
            unfilled = journal.rows(
                f"""{LINES} AND date BETWEEN ? AND ? AND date > (
                        SELECT coalesce(max(date), '') FROM bars WHERE bars.ticker = days.ticker
                    ) ORDER BY date, ticker""",
                *window,
            )
        if not any(actions[ticker] and bars[ticker] for ticker in tickers):
            raise RunFolderError(
                f"{self.path} has no scored decision{' in that window' if settings else ' yet'}. "
                f"It is to score {self.config.run.start} to {self.config.run.end}."
            )
        if config.rules != self.config.rules:
            warnings.append("The agent decided under other rules than those scored here.")
        made_at = self.config.run.protocol.moment
        evidence = Evidence(
            actions, made_at, bars, manifest.origin.benchmark, manifest.periods_per_year, manifest.fictional, warnings
        )
        results = score(evidence, config.run.protocol, config.backtest)
        return replace(results, usage=usage, unfilled=[_line(row) for row in unfilled if row["ticker"] in tickers])

    def _ticker(self, ticker: str) -> str:
        if ticker.upper() not in self.config.run.tickers:
            raise RunFolderError(f"{self.path} has no ticker {ticker}, only {', '.join(self.config.run.tickers)}.")
        return ticker.upper()

    def _date(self, day: str | date) -> str:
        try:
            return str(date.fromisoformat(day if isinstance(day, str) else f"{day:%Y-%m-%d}"))
        except ValueError:
            raise ConfigError(f"{day!r} is not a date. Write it like 2025-03-04.") from None


def _line(row: sqlite3.Row) -> dict[str, Any]:
    right = None if row["was_right"] is None else bool(row["was_right"])
    return {
        "date": row["date"],
        "ticker": row["ticker"],
        "status": "ok" if row["decision"] else "failed",
        "decision": json.loads(row["decision"] or "null"),
        "problem": row["problem"],
        "made_at": row["made_at"],
        "recorded_at": row["recorded_at"],
        "probabilities": json.loads(row["probabilities"] or "null"),
        "outcome": None if row["change"] is None else {"return": row["change"], "right": right},
    }
