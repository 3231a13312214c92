"""What a reader of a run's results must know, worked out from its journal."""

import json
from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from memtrader.journal.database import Journal, Manifest
from memtrader.market.calendar import LEAD

UNFINISHED = "The run is not finished"
PLACEBO = "This is a placebo run: the outcomes in its lessons, feedback and stance belong to other days."
LOSSES = {
    "late": "document(s) reached the dataset late, and went to the next decision",
    "empty": "document(s) held only markup or legal boilerplate and were dropped",
    "over_cap": "news item(s) were over the day's cap (intake.max_news) and were dropped",
    "misquoted": "summary(ies) have a number that their document lacks, and are remembered with it",
    "shortened": "long document(s) have no summary, so only their opening is remembered",
    "unlabelled": "news item(s) got no readable sentiment label from the model",
    "dropped": "day(s) had more recalled memories than fit the prompt (agent.prompt_tokens)",
    "failed_warmup": "warm-up decision(s) failed",
    "failed_extended": "extended reflection(s) came back empty",
}


def caveats(journal: Journal, manifest: Manifest, tickers: list[str]) -> list[str]:
    notes = journal.rows("SELECT DISTINCT value FROM exchanges, json_each(reply, '$.notes') ORDER BY value")
    found = [*manifest.warnings, *(note for (note,) in notes)]
    if manifest.config.agent.placebo:
        found.append(PLACEBO)
    for ticker in tickers:
        if manifest.config.agent.mask and manifest.origin.names[ticker] == ticker:
            found.append(
                f"{ticker}: its name is not in the [names] of dataset.toml, so the mask hides only the ticker."
            )
        found += [*_losses(journal, ticker), *_splices(journal, ticker), *_decided_ahead(journal, ticker)]
    if (last := journal.last_day()) != (end := manifest.config.run.end):
        found.append(f"{UNFINISHED}: it has {f'reached {last}' if last else 'no whole day yet'}, and ends on {end}.")
    return found


def is_routine(warning: str) -> bool:
    """Whether it only counts what the config's own limits left out."""
    return any(LOSSES[key] in warning for key in ("over_cap", "dropped", "empty", "late"))


def _losses(journal: Journal, ticker: str) -> list[str]:
    """What the agent should have had, and did not get."""
    tally: Counter[str] = Counter()
    for row in journal.rows("SELECT intake, dropped, scored, problem FROM days WHERE ticker = ?", ticker):
        tally.update(json.loads(row["intake"]))
        tally.update(dropped=row["dropped"] > 0, failed_warmup=bool(row["problem"]) and not row["scored"])
    (tally["failed_extended"],) = journal.rows(
        """SELECT (SELECT count(*) FROM exchanges WHERE ticker = ?1 AND purpose = 'extended reflection') - (
               SELECT count(*) FROM memories WHERE ticker = ?1 AND kind = 'extended_reflection' AND born > 0
           )""",
        ticker,
    )[0]
    return [f"{ticker}: {tally[key]:d} {what}." for key, what in LOSSES.items() if tally[key]]


def _splices(journal: Journal, ticker: str) -> Iterator[str]:
    before = 1.0
    for day, scale in journal.rows("SELECT date, scale FROM bars WHERE ticker = ? ORDER BY date", ticker):
        if scale != before:
            yield (
                f"{ticker}: the dataset's past prices were rescaled by {before / scale:.5g}, as after a dividend or a "
                f"split. Its bars from {day} on are spliced to the earlier ones by that ratio."
            )
        before = scale


def _decided_ahead(journal: Journal, ticker: str) -> Iterator[str]:
    rows = journal.rows(
        """SELECT date, made_at, recorded_at, (SELECT min(date) FROM bars WHERE ticker = ?1 AND date >= days.date)
           FROM days WHERE ticker = ?1 AND recorded_at NOT NULL ORDER BY date""",
        ticker,
    )
    if late := [d for d, due, real, _ in rows if datetime.fromisoformat(real) > datetime.fromisoformat(due) + LEAD]:
        yield (
            f"{ticker}: {len(late)} decision(s) ahead of a bar were really made after that day's open, first for "
            f"{late[0]}. They saw nothing later than a backtest does, but nobody could have traded on them."
        )
    since = "SELECT date FROM days WHERE ticker = ? AND date > ? AND recorded_at IS NULL ORDER BY date"
    if rows and (missed := journal.rows(since, ticker, rows[0]["date"])):
        yield (
            f"{ticker}: since {rows[0]['date']}, {len(rows)} decision(s) were made ahead of their bar, and "
            f"{len(missed)} only afterwards, first for {missed[0]['date']}. Those are a backtest, not a forward test."
        )
    if moved := [day for day, _, _, filled in rows if filled not in (day, None)]:
        yield f"{ticker}: {len(moved)} decided day(s) got no bar, first {moved[0]}, so their orders fill on the next."
