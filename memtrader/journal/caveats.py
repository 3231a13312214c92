"""Works out from a run's journal the warnings that go with its results."""

import json
from collections import Counter
from collections.abc import Iterator

from memtrader.config import AGENT, MEMORY
from memtrader.journal.database import Journal
from memtrader.journal.recent import Bookmark
from memtrader.journal.records import Manifest
from memtrader.journal.timing import Timings
from memtrader.market.currencies import currency_of, usual_unit
from memtrader.market.exchanges import NEW_YORK, exchange_of
from memtrader.results import Code, Notice, notices
from memtrader.text.sentences import excerpt

PLACEBO = "This is a placebo run: the outcomes in its lessons, feedback and stance belong to other days."
LOSSES: dict[Code, str] = {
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


def caveats(
    journal: Journal,
    manifest: Manifest,
    tickers: list[str],
    since: Bookmark | None = None,
    timings: Timings | None = None,
) -> list[Notice]:
    """Return the run's warnings. With `since`, those about single days cover only what was recorded after it."""
    config, checkpoint = manifest.config, journal.checkpoint()
    since, timings = since or Bookmark(), timings or Timings(journal)
    noted = "SELECT DISTINCT value FROM short_exchanges AS e, json_each(reply, '$.notes') WHERE e.id > ? ORDER BY value"
    notes = journal.rows(noted, since.short_exchanges)
    warnings = bearing_on(manifest.notices, config.run.strategy in (AGENT, MEMORY) or checkpoint.reads_documents)
    warnings += [*notices("model", (note for (note,) in notes)), *checkpoint.notices, *manifest.config_notices]
    if (earlier := manifest.earlier_agent) and earlier.last_day != journal.last_day():
        agents = (
            f"The agent of memtrader {earlier.name} decided up to {earlier.last_day}, and that of {manifest.version}"
        )
        warnings.append(Notice("strategy", f"{agents} afterwards. Their prompts and their lessons differ."))
    if not manifest.origin.currency and len(currencies := _currencies(manifest, tickers)) > 1:
        local = (
            f"This run mixes {', '.join(currencies)}, and the release that began it converted no prices. Its figures "
            "are in local terms, and leave out the exchange rates. A new run converts them."
        )
        warnings.append(Notice("other_rules", local, "local_terms"))
    if edits := [edit for edit in manifest.edits if edit.number in checkpoint.edits_applied and edit.ticker in tickers]:
        edited = (
            f"The run's memory was edited {len(edits)} time(s), first on {edits[0].made_at:%Y-%m-%d} for the days "
            f"after {edits[0].after}. If those days had already happened, the edit may have used hindsight."
        )
        warnings.append(Notice("strategy", edited, "edited_memory"))
    if config.agent.placebo:
        warnings.append(Notice("placebo", PLACEBO))
    extended = "SELECT ticker FROM short_exchanges WHERE id > ? AND purpose = 'extended reflection'"
    asked = Counter(ticker for (ticker,) in journal.rows(extended, since.short_exchanges))
    for ticker in tickers:
        if config.agent.mask and manifest.origin.names[ticker] == ticker and ticker not in manifest.origin.aliases:
            unnamed = "its name is not in the [names] of dataset.toml, so the mask hides only the ticker."
            warnings.append(Notice("mask", unnamed, "unnamed").with_subject(ticker))
        warnings += _losses(journal, ticker, asked[ticker], since)
        warnings += notices("rescaled", _splices(journal, ticker, since), "spliced", ticker)
        warnings += _refusals(journal, ticker, since)
        warnings += _decided_ahead(journal, ticker, since, bool(timings.first)) if manifest.is_forward else ()
    if (last := journal.last_day()) != config.run.end:
        reached = f"reached {last}" if last else "no whole day yet"
        unfinished = f"The run is not finished: it has {reached}, and ends on {config.run.end}."
        warnings.append(Notice("unfinished", unfinished, "begun" if last else "not_begun"))
    return warnings


def bearing_on(about_data: list[Notice], reads_documents: bool) -> list[Notice]:
    """Filter the warnings about the dataset, dropping those about news if the strategy reads only prices."""
    return [notice for notice in about_data if reads_documents or notice.code not in ("no_news", "untimed", "aliases")]


def _currencies(manifest: Manifest, tickers: list[str]) -> list[str]:
    def unit(ticker: str) -> str:
        if session := manifest.coming.get(ticker):
            return session.currency
        return usual_unit(ticker, manifest.origin.calendars.get(ticker) or (exchange_of(ticker) or NEW_YORK).calendar)

    return sorted({currency_of(unit(ticker)) for ticker in tickers})


def _losses(journal: Journal, ticker: str, extended_asked: int, since: Bookmark) -> list[Notice]:
    """Return a notice for each kind of loss in `LOSSES` that the ticker had, such as dropped or late documents."""
    counts: Counter[str] = Counter()
    alike = """SELECT intake, count(*), sum(dropped > 0), sum(problem NOT NULL AND NOT scored) FROM days
               WHERE ticker = ? AND rowid > ? GROUP BY intake"""
    for intake, days, dropped, failed in journal.rows(alike, ticker, since.days):
        counts.update({code: days * count for code, count in json.loads(intake).items()})
        counts.update(dropped=dropped, failed_warmup=failed)
    if extended_asked:
        written = """SELECT count(*) FROM memory_events AS e
                     CROSS JOIN memories AS m ON m.ticker = e.ticker AND m.id = memory
                     WHERE e.ticker = ? AND e.id > ? AND change = 'born' AND kind = 'extended_reflection'"""
        counts["failed_extended"] = extended_asked - journal.rows(written, ticker, since.memory_events)[0][0]
    lost = {code: counts[code] for code in LOSSES if counts[code]}
    return [Notice(code, f"{ticker}: {n:d} {LOSSES[code]}.", code, ticker, n) for code, n in lost.items()]


def _refusals(journal: Journal, ticker: str, since: Bookmark) -> Iterator[Notice]:
    # After a bookmark, going by rowid is quicker than going through the index of all the ticker's documents.
    documents = f"""SELECT date, kind, title FROM documents {"NOT INDEXED" if since.documents else ""}
                    WHERE ticker = ? AND rowid > {since.documents:d} AND fate = 'refused' ORDER BY date"""
    memories = f"""SELECT date, kind, text FROM memory_events AS e
                  JOIN memories AS m ON m.ticker = e.ticker AND m.id = memory
                  WHERE e.ticker = ? AND e.id > {since.memory_events:d} AND change = 'set_aside' ORDER BY e.id"""
    found: dict[Code, tuple[str, str]] = {
        "refused": (documents, "document(s) were refused by the provider, and lack a summary, label or vector"),
        "set_aside": (memories, "memory(ies) were set aside, because the provider refuses any prompt that holds them"),
    }
    for code, (query, what) in found.items():
        if rows := journal.rows(query, ticker):
            named = (
                f'the {kind.replace("_", " ")} "{excerpt(" ".join(text.split()), 80)}" on {day}'
                for day, kind, text in rows[:3]
            )
            yield Notice(code, f"{ticker}: {len(rows)} {what}: {'; '.join(named)}{' and more' * (len(rows) > 3)}.")


def _splices(journal: Journal, ticker: str, since: Bookmark) -> Iterator[str]:
    last, before = _last_bar_read(journal, ticker, since)
    query = "SELECT date, scale FROM bars WHERE ticker = ? AND date > ? ORDER BY date"
    for day, scale in journal.each(query, ticker, last):
        if scale != before:
            yield (
                f"{ticker}: the dataset's past prices were rescaled by {before / scale:.5g}, as after a dividend or a "
                f"split. Its bars from {day} on are spliced to the earlier ones by that ratio."
            )
        before = scale


def _last_bar_read(journal: Journal, ticker: str, since: Bookmark) -> tuple[str, float]:
    """Return the day and the scale of the ticker's last bar before the bookmark."""
    query = "SELECT date, scale FROM bars WHERE ticker = ? AND +rowid <= ? ORDER BY date DESC LIMIT 1"
    rows = journal.rows(query, ticker, since.bars)
    return (rows[0]["date"], rows[0]["scale"]) if rows else ("", 1.0)


def _decided_ahead(journal: Journal, ticker: str, since: Bookmark, has_record: bool) -> Iterator[Notice]:
    query = """SELECT date, (SELECT min(date) FROM bars WHERE ticker = ?1 AND date >= days.date)
               FROM days WHERE ticker = ?1 AND date > ?2 AND recorded_at NOT NULL ORDER BY date"""
    rows, by_kind = journal.rows(query, ticker, _last_bar_read(journal, ticker, since)[0]), {}
    if rows and not has_record:  # Once the forward record has begun, it counts such decisions as missed.
        by_kind["after_the_open"] = (
            f"{len(rows)} decision(s) ahead of a bar were really made after that day's open, first for {rows[0][0]}. "
            "They saw nothing later than a backtest does, but nobody could have traded on them."
        )
    if moved := [day for day, filled in rows if filled not in (day, None)]:
        by_kind["no_bar"] = (
            f"{len(moved)} decided day(s) got no bar, first {moved[0]}, so their orders fill on the next."
        )
    return (Notice("forward", message, kind).with_subject(ticker) for kind, message in by_kind.items())
