"""Renders the report as one HTML file, with its styles, scripts and data inside."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from memtrader.backtest.forward import forward_in_words
from memtrader.backtest.frames import equity_frame
from memtrader.backtest.metrics import Metrics
from memtrader.backtest.results import Results
from memtrader.backtest.verdict import Call, verdict
from memtrader.backtest.views import portfolio_in_words, rows_for
from memtrader.config import AGENT, MEMORY
from memtrader.journal.caveats import caveats
from memtrader.journal.editing import edit_memory
from memtrader.journal.listed_changes import listed_changes
from memtrader.journal.patterns import PatternRecord, history_in_words, record_in_words
from memtrader.journal.records import Manifest
from memtrader.journal.run import Run
from memtrader.llm.providers import is_served
from memtrader.report.page import performance_data
from memtrader.report.page.contents import TickerContents, contents
from memtrader.report.page.templates import ASSETS, packed_json, template
from memtrader.report.settings_and_cost import cost_currency, cost_rows, setting_in_words, used_settings
from memtrader.report.views import edits_view
from memtrader.results import group_warnings, routine_in_words
from memtrader.terminal import printable

BY_FINLLM = {
    "cumulative_return": "The sum of the daily log returns, with no costs. So it differs from the account's return.",
    "annual_return": "The sum of the daily log returns, scaled to a year.",
}
UNDEFINED = {
    "win_rate": "No round trip has been closed.",
    "profit_factor": "No closed round trip lost, so there is nothing to divide by.",
}
MOST_PATTERNS = 300


def meanings(metrics: Metrics, cash: float, is_finllm: bool = False) -> dict[str, str]:
    values = {name: value or 0 for name, value in vars(metrics).items()}
    sentences = {
        "cumulative_return": "{cash:,.0f} at the start became {final:,.0f}, after costs and with gains compounded.",
        "annual_return": "At this pace, compounded, a year would return {annual_return:+.1%}.",
        "sharpe_ratio": "A year's return is {sharpe_ratio:.2f} times its volatility. Stock indexes average about 0.4.",
        "sortino_ratio": "This is like the Sharpe ratio, but only the losing days count as risk.",
        "calmar_ratio": "A year's return is {calmar_ratio:.2f} times the account's deepest fall.",
        "daily_volatility": "About two days in three moved the account by less than {daily_volatility:.2%}.",
        "annualized_volatility": "Days like these would swing a year's return by about {annualized_volatility:.0%}.",
        "max_drawdown": "At its worst close, the account was {max_drawdown:.1%} below an earlier peak.",
        "exposure": "On an average day, {exposure:.0%} of the account was in positions, long or short.",
        "turnover": "The value of all purchases and sales is {turnover:.1f} times the account's average size.",
        "trades": "This counts every order that was filled: to open a position, to resize it or to close it.",
        "round_trips": "A round trip is one position from its opening to its closing. Open positions are not counted.",
        "win_rate": "{win_rate:.0%} of the closed round trips made money after costs.",
        "profit_factor": "The winning round trips made {profit_factor:.2f} times as much as the losing ones lost.",
        "costs_paid": "Fees and borrowing for shorts took {costs_paid:,.2f}, or {share:.2%} of the starting cash.",
    } | (BY_FINLLM if is_finllm else {})
    more = {"cash": cash, "final": cash * (1 + metrics.cumulative_return), "share": metrics.costs_paid / cash}
    return {
        name: UNDEFINED.get(name, "The account moved too little, or on too few days, for this figure.")
        if getattr(metrics, name) is None
        else sentence.format(**values, **more)
        for name, sentence in sentences.items()
    }


def render(run: Run, results: Results | None, findings: str) -> str:
    """Return the report's HTML. `findings` is the HTML that analyses of the run, such as an audit, add to it."""
    trips = performance_data.largest_trips(results) if results else []
    ends = performance_data.ends_of_trips(trips)
    limits, calls = defaultdict(list), Counter[Call]()
    for limit in results.limits if results else []:
        limits[limit.ticker].append(limit)
    with run.reading() as journal:
        manifest, spending, cached = journal.manifest(), journal.spending(), journal.cached_calls()
        config = manifest.config
        tickers = {t: contents(journal, manifest, t, results, ends[t], limits[t], calls) for t in config.run.tickers}
        lists_documents = journal.lists_documents()
        notices = results.notices if results else caveats(journal, manifest, list(tickers))
    is_agent, learned = config.run.strategy == AGENT, run.patterns()
    patterns = sorted(learned.patterns, key=lambda p: (not p["alive"], -p["times_shown"]))[:MOST_PATTERNS]
    names = {name: results.name_of(name) for name in results.sleeves} if results else {}
    packs = {f"{name}-{n}": pack for n, each in enumerate(tickers.values()) for name, pack in each.parts.items()}
    packs["trips"] = packed_json(list(map(performance_data.trip_row, trips)))
    packs["limits"] = packed_json(performance_data.limit_rows(results, manifest) if results else [])
    packs["patterns"] = packed_json(list(map(_pattern_card, patterns)))
    packs["edited"] = packed_json(edited := [memory for part in tickers.values() for memory in part.edited])
    is_priced = bool(config.prices) or any(entry.cost is not None for entry in spending)
    data = _run_facts(run, manifest, results) | (performance_data.charts_and_tables(results) if results else {})
    return template(ASSETS / "page.html.j2").render(
        name=run.path.resolve().name,
        manifest=manifest,
        config=config,
        unfinished=next((notice.message for notice in notices if notice.code == "unfinished"), None),
        results=results,
        verdict=verdict(results, calls) if results else [],
        forward=list(forward_in_words(results.forward)) if results and results.forward else [],
        changes=listed_changes(manifest.changes),
        rows=rows_for(results) if results else {},
        meanings=meanings,
        warnings=[group for group in group_warnings(notices) if group[0].code != "unfinished"],
        routine=routine_in_words(notices),
        strategy=None if is_agent else run.strategy,
        has_memories=is_agent or any(ticker.all_memories for ticker in tickers.values()),
        learned=learned,
        record=list(record_in_words(learned.record)),
        findings=Markup(findings),
        names=names,
        portfolio_notes=list(portfolio_in_words(results)) if results else [],
        months=_monthly_returns(equity_frame(results), names) if results else {},
        has_edits=bool(edited),
        waiting_edits=list(edits_view(edit_memory(run.path))) if manifest.edits else [],
        costs=cost_rows(spending, cached, is_priced),
        cost_currency=cost_currency(config),
        settings={key: setting_in_words(value) for key, value in used_settings(manifest).items() if value is not None},
        is_local=not any(is_served(job.model) for job in (config.llm, config.intake_llm, config.embeddings)),
        capped=_what_is_capped(tickers.values(), results, len(learned.patterns)),
        data=data | {"lists_documents": lists_documents},
        packs=packs,
    )


def _pattern_card(pattern: PatternRecord) -> PatternRecord:
    shown = {key: value for key, value in pattern.items() if key not in ("text", "evidence")}
    return shown | {"first_text": printable(pattern["first_text"]), "history": " ".join(history_in_words(pattern))}


def _run_facts(run: Run, manifest: Manifest, results: Results | None) -> dict[str, Any]:
    config, memory = manifest.config, manifest.config.memory
    return {
        "run": printable(str(run.path)),
        "is_agent": config.run.strategy == AGENT,
        "draws_lessons": config.run.strategy in (AGENT, MEMORY),
        "currency": printable(manifest.origin.currency or ""),
        "is_pooled": bool(results and results.is_pooled),
        "protocol": config.run.protocol.value,
        "calibrated": config.agent.mode == "calibrated",
        "names": [(ticker, printable(manifest.origin.names[ticker])) for ticker in config.run.tickers],
        "score_weights": {
            "relevance": memory.relevance_weight,
            "reflection": memory.reflection.relevance_weight,
            "recency": memory.recency_weight,
            "importance": memory.importance_weight,
        },
    }


def _monthly_returns(equity: pd.DataFrame, names: Iterable[str]) -> dict[str, dict[str, float]]:
    months = (1 + equity[[f"{name}_return" for name in names]]).groupby(pd.DatetimeIndex(equity.index).to_period("M"))
    return {str(month): dict(zip(names, row - 1, strict=True)) for month, row in months.prod().iterrows()}


def _what_is_capped(tickers: Iterable[TickerContents], results: Results | None, patterns: int) -> str | None:
    counts = np.sum(
        [(t.detailed_days, t.listed_days, t.days, t.kept_memories, t.all_memories) for t in tickers], axis=0
    )
    detailed, listed, decided, kept, memories = map(int, counts)
    parts = []
    if listed < decided:
        parts.append(f"the latest {listed:,} of its {decided:,} decisions with their prices")
    if detailed < decided:
        parts.append(f"the prompts, documents and recalled memories of {detailed:,} of its {decided:,} days")
    if kept < memories:
        parts.append(f"{kept:,} of its {memories:,} memories (the recalled, the cited and the latest)")
    counted = {
        "round trips (the largest)": (performance_data.MOST_TRIPS, len(results.round_trips) if results else 0),
        "limits that were hit": (performance_data.MOST_LIMITS, len(results.limits) if results else 0),
        "patterns": (MOST_PATTERNS, patterns),
    }
    parts += [f"{most:,} of its {count:,} {what}" for what, (most, count) in counted.items() if count > most]
    return "; ".join(parts) or None
