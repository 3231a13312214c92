"""Compares each variant of a sweep with buy-and-hold and with the first variant, date by date."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from memtrader.analysis.sweep.grid import Trial
from memtrader.backtest.cross_section import FIGURES, Ranking
from memtrader.backtest.results import Results
from memtrader.stats.bootstrap import Interval, yearly_gap

HELD = "buy_and_hold"
Scored = Sequence[tuple[Trial, Results]]


@dataclass(frozen=True)
class PairedDifference:
    variant: str
    against: str
    """The name of what the variant is compared with: `buy_and_hold`, or the grid's first variant."""
    gap: Interval | None
    cross_section: Ranking | None
    """The difference in cross-sectional figures, if the runs have enough tickers. Buy-and-hold counts as zero."""
    days: int
    days_a_year: int


def paired_differences(scored: Scored) -> list[PairedDifference]:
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
