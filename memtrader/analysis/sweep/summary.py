"""Summarizes a sweep's runs: means and standard deviations, paired differences, and deflated Sharpe ratios."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from statistics import fmean, stdev, variance

import pandas as pd

from memtrader.analysis.paper_table import Figures, PaperTable, differences_of, stated_settings
from memtrader.analysis.sweep.grid import Trial
from memtrader.analysis.sweep.process import is_finished
from memtrader.analysis.sweep.result import RUNS, PairedDifference, RunSummary, Sweep, VariantSummary
from memtrader.backtest.cross_section import FIGURES, Ranking
from memtrader.backtest.results import Results
from memtrader.backtest.statistics_views import memorisation
from memtrader.backtest.views import FICTIONAL
from memtrader.files import replace_file
from memtrader.journal.run import Run
from memtrader.report.safe_csv import write_csv
from memtrader.results import Notice, notices
from memtrader.stats.bootstrap import FEWEST_DAYS, STILL, Interval, deflated_sharpe, sharpe, yearly_gap
from memtrader.terminal import tickers_in_words

HELD = "buy_and_hold"
Scored = Sequence[tuple[Trial, Results]]


def summarize(trials: Sequence[Trial], problems: Mapping[str, str | None], folder: Path) -> Sweep:
    """Score the finished trials, write the summary tables into the folder, and return the summary."""
    scored = [
        (trial, Run(path).results({"llm.training_cutoff": trial.config.llm.training_cutoff}))
        for trial in trials
        if is_finished(path := folder / RUNS / trial.name)
    ]
    by_name = {trial.name: results for trial, results in scored}
    unlisted = [path for path in (folder / RUNS).glob("[!.]*") if path.name not in {trial.name for trial in trials}]
    count = len(trials) + len(unlisted)
    deflated = _deflated(by_name | {path.name: Run(path).results() for path in unlisted if is_finished(path)}, count)
    runs = [_outcome(t, by_name.get(t.name), problems.get(t.name), deflated.get(t.name)) for t in trials]
    usable = {run.name for run in runs if not run.error}
    scored = [(trial, results) for trial, results in scored if trial.name in usable]
    sweep = Sweep(
        str(folder), count, runs, list(_cells(runs, by_name)), _paired_differences(scored), notices=_notices(scored)
    )
    blank = dict.fromkeys(field.name for field in fields(Interval))
    gaps = [
        {"variant": d.variant, "against": d.against, **(asdict(d.gap) if d.gap else blank)} for d in sweep.differences
    ]
    for name, rows in {"runs": map(asdict, runs), "table": map(asdict, sweep.table), "differences": gaps}.items():
        write_csv(pd.DataFrame(list(rows)), folder / f"{name}.csv")
    _paper_table(sweep, scored).write(folder)
    replace_file(folder / "sweep.json", json.dumps(sweep.to_dict(), indent=1) + "\n")
    return sweep


def _paper_table(sweep: Sweep, scored: Scored) -> PaperTable:
    rows: dict[str, Figures] = {}
    for cell in sweep.table:
        where = f"{tickers_in_words(cell.tickers.split('+'))}, {cell.window}"
        means = (cell.mean_return, cell.mean_sharpe, cell.mean_drawdown)
        rows[f"{cell.variant}, {where}"] = dict(
            zip(("cumulative_return", "sharpe_ratio", "max_drawdown"), means, strict=True)
        )
        if cell.buy_and_hold_return is not None:
            rows[f"Buy and hold, {where}"] = {
                "cumulative_return": cell.buy_and_hold_return,
                "sharpe_ratio": cell.buy_and_hold_sharpe,
            }
    gaps = {
        f"{d.variant} less {d.against.replace('_', ' ')}": differences_of(d.gap, d.cross_section)
        for d in sweep.differences
    }
    of_cells = ("run.tickers", "run.start", "run.end", "llm.repeat")
    settings = {}
    for trial, _ in scored:
        stated = stated_settings(Run(Path(sweep.path, RUNS, trial.name)).config)
        settings[trial.variant] = {key: value for key, value in stated.items() if key not in of_cells}
    return PaperTable(f"Means over the repeats of a sweep of {sweep.trials} run(s).", rows, gaps, settings)


def _outcome(trial: Trial, results: Results | None, problem: str | None, deflated: float | None) -> RunSummary:
    which = (trial.name, trial.variant, trial.tickers, trial.window, trial.config.llm.repeat)
    if results is None:
        return RunSummary(*which, problem or "It did not finish.")
    decided, failed, own = sum(results.decisions.values()), results.decisions["failed"], results.metrics["agent"]
    if failed == decided:
        return RunSummary(*which, "Every decision failed.", decided, failed)
    figures = (own.cumulative_return, own.sharpe_ratio, own.annualized_volatility, own.max_drawdown)
    return RunSummary(*which, None, decided, failed, *figures, deflated, results.statistics.memorisation)


def _cells(runs: Sequence[RunSummary], results: Mapping[str, Results]) -> Iterator[VariantSummary]:
    groups: dict[tuple[str, str, str], list[RunSummary]] = defaultdict(list)
    for run in runs:
        groups[run.variant, run.tickers, run.window].append(run)
    for key, own in groups.items():
        good = [run for run in own if not run.error]
        decided, failed = sum(run.decisions for run in own), sum(run.failed_decisions for run in own)
        names = ("cumulative_return", "sharpe_ratio", "annualized_volatility", "max_drawdown")
        spreads = [figure for name in names for figure in _spread(getattr(run, name) for run in good)]
        held = results[good[0].name].metrics[HELD] if good else None
        counts = (len(own), len(own) - len(good), decided, failed, failed / decided if decided else None)
        yield VariantSummary(*key, *counts, *spreads, held and held.cumulative_return, held and held.sharpe_ratio)  # type: ignore[call-arg,arg-type]


def _spread(figures: Iterable[float | None]) -> tuple[float | None, float | None]:
    known = [figure for figure in figures if figure is not None]
    return fmean(known) if known else None, stdev(known) if len(known) > 1 else None


def _deflated(finished: Mapping[str, Results], trials: int) -> dict[str, float]:
    daily = {name: results.returns.of["agent"] - results.returns.interest for name, results in finished.items()}
    daily = {name: each for name, each in daily.items() if len(each) >= FEWEST_DAYS and each.std() > STILL}
    ratios = {name: float(sharpe(each, periods=1)) for name, each in daily.items()}
    among_trials, found = variance(ratios.values()) if len(ratios) > 1 else 0.0, {}
    for name, each in daily.items():
        standard = (each - each.mean()) / each.std()
        skew, kurtosis = float((standard**3).mean()), float((standard**4).mean())
        # Few or similar trials may vary less than sampling error alone implies, so that error is the floor.
        spread = max(among_trials, 1 / len(each))
        found[name] = deflated_sharpe(ratios[name], len(each), skew, kurtosis, trials, spread)
    return found


def _notices(scored: Scored) -> list[Notice]:
    found = [Notice("fictional", FICTIONAL)] if any(results.fictional for _, results in scored) else []
    repeats: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    for trial, results in scored:
        repeats[trial.variant, trial.tickers, trial.window].append(results.metrics["agent"].cumulative_return)
        if results.statistics.memorisation != "after":
            found += [notice.with_subject(trial.variant) for notice in notices("memorisation", memorisation(results))]
        found += [notice.with_subject(trial.variant) for notice in results.notices if notice.code == "degenerate"]
    for variant in dict.fromkeys(key[0] for key in repeats):
        groups = [returns for key, returns in repeats.items() if key[0] == variant and len(returns) > 1]
        if groups and all(len(set(returns)) == 1 for returns in groups):
            alike = (
                "its repeats came out the same, so their spread says nothing. Only a model that samples its decisions "
                "varies: see llm.temperature and agent.mode."
            )
            found.append(Notice("sampling", alike).with_subject(variant))
    if others := sum(
        any(not n.is_routine and n.code != "degenerate" for n in results.notices) for _, results in scored
    ):
        found.append(Notice("others", f"{others} run(s) have warnings of their own, in their reports."))
    return list(dict.fromkeys(found))


def _paired_differences(scored: Scored) -> list[PairedDifference]:
    """Estimate each variant's lead over buy-and-hold and over the first variant.

    Repeats and then tickers are averaged within each date, so that a date counts once however many runs cover it.
    """
    repeats: dict[tuple[str, str], dict[tuple[str, str], list[pd.DataFrame]]] = defaultdict(lambda: defaultdict(list))
    for trial, results in scored:
        for strategy in ("agent", HELD):
            repeats[trial.variant, strategy][trial.tickers, trial.window].append(_daily(results, strategy))
    means = {key: {cell: _by_date(own) for cell, own in cells.items()} for key, cells in repeats.items()}
    variants = list(dict.fromkeys(trial.variant for trial, _ in scored))
    pairs = [(variant, HELD, (variant, HELD)) for variant in variants]
    pairs += [(variant, variants[0], (variants[0], "agent")) for variant in variants[1:]]
    periods, found = max((results.returns.periods for _, results in scored), default=0), []
    for variant, against, key in pairs:
        own, other = means[variant, "agent"], means[key]
        gaps = _by_date([own[cell] - other[cell] for cell in own if cell in other])
        returns = gaps["return"].dropna().to_numpy(dtype=float)
        ranking = Ranking.of(gaps, len(pairs)) if gaps["long_short"].count() else None
        gap = yearly_gap(returns, 0 * returns, periods, len(pairs))
        found.append(PairedDifference(variant, against, gap, ranking, len(returns), periods))
    return found


def _daily(results: Results, strategy: str) -> pd.DataFrame:
    daily = pd.DataFrame({"return": results.returns.of[strategy]}, results.returns.days)
    if strategy == HELD:
        return daily.assign(**dict.fromkeys(FIGURES, 0.0))
    ranking = results.daily_ranking
    return (daily if ranking is None else daily.join(ranking, how="outer")).reindex(columns=["return", *FIGURES])


def _by_date(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(frames).groupby(level=0).mean() if frames else pd.DataFrame(columns=["return", *FIGURES])
