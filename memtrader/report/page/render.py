"""Puts the page together: one file, with its styles, scripts and data inside."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import date
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from memtrader.backtest.results import Results
from memtrader.report import consistency_words, statistics_words
from memtrader.report.model_views import money, usage_in_a_sentence
from memtrader.report.page.contents import TickerContents, contents, packed, rounded
from memtrader.report.results_table import ROWS, figure, strategy_name
from memtrader.report.terminal_text import printable
from memtrader.report.verdict import verdict
from memtrader.runs.caveats import UNFINISHED, caveats, is_routine
from memtrader.runs.findings.audit import Audit
from memtrader.runs.findings.consistency import AgentConsistency
from memtrader.runs.folder import RunFolder
from memtrader.runs.frames import equity_frame
from memtrader.runs.run import Run

ASSETS = Path(__file__).with_name("assets")
SCRIPTS = ("elements.js", "data.js", "day.js", "memory.js", "lists.js", "charts.js", "page.js")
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


def render(run: Run, results: Results | None) -> str:
    sleeves = results.sleeves["agent"] if results else {}
    with RunFolder(run.path).journal() as journal:
        manifest, spending = journal.manifest(), journal.spending()
        config = manifest.config
        tickers = {ticker: contents(journal, manifest, ticker, sleeves.get(ticker)) for ticker in config.run.tickers}
        last_day, consistency = journal.last_day(), AgentConsistency.load(RunFolder(run.path))
        audit = _audit_in_words(Audit.load(RunFolder(run.path)), last_day)
        warnings = results.warnings if results else caveats(journal, manifest, list(tickers))
    equity = equity_frame(results) if results else pd.DataFrame()
    names = {name: strategy_name(name, results.benchmark) for name in results.sleeves} if results else {}
    scored = [day for each in tickers.values() for day in each.days if not day["warmup"]]
    data = {
        "run": printable(str(run.path)),
        "horizon": config.agent.horizon,
        "protocol": config.run.protocol.value,
        "calibrated": config.agent.mode == "calibrated",
        "tickers": {ticker: each.outline for ticker, each in tickers.items()},
        "dates": [f"{day:%Y-%m-%d}" for day in equity.index],
        "curves": [_curve(name, label, equity[name] / config.backtest.cash) for name, label in names.items()],
    }
    return template("page.html.j2").render(
        name=run.path.resolve().name,
        manifest=manifest,
        config=config,
        unfinished=next((warning for warning in warnings if warning.startswith(UNFINISHED)), None),
        results=results,
        verdict=verdict(results, scored) if results else [],
        warnings=[warning for warning in warnings if not is_routine(warning) and not warning.startswith(UNFINISHED)],
        routine=list(filter(is_routine, warnings)),
        audit=audit,
        consistency=consistency,
        last_day=last_day,
        names=names,
        months=_monthly_returns(equity, names),
        documents={ticker: _documents(each) for ticker, each in tickers.items()},
        spending=spending,
        tickers=tickers,
        capped=_capped(tickers.values()),
        data=data,
    )


@cache
def template(name: str) -> Template:
    jinja = Environment(
        loader=FileSystemLoader(ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
    )
    jinja.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    jinja.filters.update(money=money, usage_in_a_sentence=usage_in_a_sentence)
    jinja.globals.update(
        ROWS=ROWS,
        DOCUMENT_COLUMNS=DOCUMENT_COLUMNS,
        figure=figure,
        words=statistics_words,
        logic=consistency_words,
        style=Markup((ASSETS / "page.css").read_text(encoding="utf-8")),
        script=Markup("\n".join((ASSETS / name).read_text(encoding="utf-8") for name in SCRIPTS)),
        unpacking=Markup((ASSETS / "unpacking.js").read_text(encoding="utf-8")),
        plotly=_plotly,
    )
    return jinja.get_template(name)


@cache
def _plotly() -> str:
    return packed(files("plotly").joinpath("package_data", "plotly.min.js").read_bytes())


def _audit_in_words(audit: Audit | None, last_day: date | None) -> tuple[str, bool]:
    """With whether it is a warning."""
    if audit is None:
        return "This run has not been checked for look-ahead. To do that: memtrader audit RUN", False
    since = f" That covers the days up to {audit.last_day}." if audit.last_day not in (None, last_day) else ""
    unseen = f" It cannot see the following. {' '.join(audit.cannot_see)}" if audit.cannot_see else ""
    return f"{audit.headline} {audit.reason}{since}{unseen}", not audit.passed


def _curve(name: str, label: str, growth: "pd.Series[float]") -> dict[str, Any]:
    peaks = growth.cummax().clip(lower=1)  # The starting cash is the first peak.
    return {"key": name, "name": printable(label), "gain": rounded(growth - 1), "fall": rounded(growth / peaks - 1)}


def _monthly_returns(equity: pd.DataFrame, names: Iterable[str]) -> dict[str, dict[str, float]]:
    if equity.empty:
        return {}
    months = (1 + equity[[f"{name}_return" for name in names]]).groupby(pd.DatetimeIndex(equity.index).to_period("M"))
    return {str(month): dict(zip(names, row - 1, strict=True)) for month, row in months.prod().iterrows()}


def _documents(ticker: TickerContents) -> Mapping[str, Counter[str]]:
    months: dict[str, Counter[str]] = {}
    for day in ticker.days:
        tally = day["intake"]
        kept = tally["arrived"] - tally["duplicates"] - tally["over_cap"] - tally["empty"]
        months.setdefault(day["date"][:7], Counter()).update(tally, remembered=kept)
    return months


def _capped(tickers: Iterable[TickerContents]) -> str | None:
    counts = np.sum([(t.detailed_days, len(t.days), t.kept_memories, t.all_memories) for t in tickers], axis=0)
    detailed, decided, kept, memories = map(int, counts)
    parts = []
    if detailed < decided:
        parts.append(f"the prompts and recalled memories of {detailed:,} of its {decided:,} days (failed, then latest)")
    if kept < memories:
        parts.append(f"{kept:,} of its {memories:,} memories (those days', then cited, then latest)")
    return " and ".join(parts) or None
