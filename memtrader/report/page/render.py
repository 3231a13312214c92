"""Puts the page together: one file, with its styles, scripts and data inside."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup

from memtrader.backtest.frames import equity_frame
from memtrader.backtest.results import Results
from memtrader.backtest.views import portfolio_in_words
from memtrader.config import AGENT
from memtrader.journal.caveats import ROUTINE, caveats
from memtrader.journal.folder import RunFolder
from memtrader.journal.run import Run
from memtrader.report.page.contents import TickerContents, contents, rounded
from memtrader.report.page.templates import ASSETS, template
from memtrader.report.verdict import verdict
from memtrader.rules import Schedule
from memtrader.terminal import printable

DOCUMENT_COLUMNS = {
    "arrived": "Arrived",
    "remembered": "Remembered",
    "duplicates": "Repeats",
    "over_cap": "Over the cap",
    "empty": "Empty",
    "summarized": "Summarized",
    "misquoted": "Misquoted",
    "shortened": "Cut short",
    "unlabelled": "Unlabelled",
    "late": "Late",
}


def render(run: Run, results: Results | None, findings: str) -> str:
    """`findings` is the HTML that analyses of the run add to its page."""
    sleeves = results.sleeves["agent"] if results else {}
    with RunFolder(run.path).journal() as journal:
        manifest, spending = journal.manifest(), journal.spending()
        config = manifest.config
        rest = config.backtest.cash * (1 - 1 / len(sleeves)) if results and results.is_pooled else 0
        tickers = {t: contents(journal, manifest, t, sleeves.get(t), rest) for t in config.run.tickers}
        notices = results.notices if results else caveats(journal, manifest, list(tickers))
    equity = equity_frame(results) if results else pd.DataFrame()
    names = {name: results.name_of(name) for name in results.sleeves} if results else {}
    calls = sum((part.calls for part in tickers.values()), Counter[tuple[bool, bool]]())
    data = {
        "run": printable(str(run.path)),
        "is_agent": config.run.strategy == AGENT,
        "is_daily": config.run.schedule is Schedule.DAILY,
        "is_pooled": bool(results and results.is_pooled),
        "horizon": config.agent.horizon,
        "protocol": config.run.protocol.value,
        "calibrated": config.agent.mode == "calibrated",
        "tickers": {ticker: part.outline for ticker, part in tickers.items()},
        "dates": [f"{day:%Y-%m-%d}" for day in equity.index],
        "curves": [_curve(name, label, equity[name] / config.backtest.cash) for name, label in names.items()],
    }
    return template(ASSETS / "page.html.j2").render(
        name=run.path.resolve().name,
        manifest=manifest,
        config=config,
        unfinished=next((notice.message for notice in notices if notice.code == "unfinished"), None),
        results=results,
        verdict=verdict(results, calls) if results else [],
        warnings=[notice.message for notice in notices if notice.code not in (*ROUTINE, "unfinished")],
        routine=[notice.message for notice in notices if notice.code in ROUTINE],
        strategy=None if config.run.strategy == AGENT else run.strategy,
        has_memories=config.run.strategy == AGENT or any(ticker.all_memories for ticker in tickers.values()),
        findings=Markup(findings),
        DOCUMENT_COLUMNS=DOCUMENT_COLUMNS,
        names=names,
        portfolio_notes=[note for note in portfolio_in_words(results) if note] if results else [],
        months=_monthly_returns(equity, names),
        documents={ticker: part.documents for ticker, part in tickers.items()},
        spending=spending,
        tickers=tickers,
        capped=_capped(tickers.values()),
        data=data,
    )


def _curve(name: str, label: str, growth: "pd.Series[float]") -> dict[str, Any]:
    peaks = growth.cummax().clip(lower=1)  # The starting cash is the first peak.
    return {"key": name, "name": printable(label), "gain": rounded(growth - 1), "fall": rounded(growth / peaks - 1)}


def _monthly_returns(equity: pd.DataFrame, names: Iterable[str]) -> dict[str, dict[str, float]]:
    if equity.empty:
        return {}
    months = (1 + equity[[f"{name}_return" for name in names]]).groupby(pd.DatetimeIndex(equity.index).to_period("M"))
    return {str(month): dict(zip(names, row - 1, strict=True)) for month, row in months.prod().iterrows()}


def _capped(tickers: Iterable[TickerContents]) -> str | None:
    counts = np.sum(
        [(t.detailed_days, len(t.outline["days"]), t.days, t.kept_memories, t.all_memories) for t in tickers], axis=0
    )
    detailed, listed, decided, kept, memories = map(int, counts)
    parts = []
    if listed < decided:
        parts.append(f"the latest {listed:,} of its {decided:,} decisions with their prices,")
    if detailed < decided:
        parts.append(f"the prompts and recalled memories of {detailed:,} of its {decided:,} days (failed, then latest)")
    if kept < memories:
        parts.append(f"{kept:,} of its {memories:,} memories (those days', then cited, then latest)")
    return " and ".join(parts) or None
