"""How well each day's signals rank the tickers. The market's own move cancels, so a small edge can show."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from memtrader.backtest.books import Book
from memtrader.backtest.instructions import Instruction, fill_day
from memtrader.rules import Action
from memtrader.stats.bootstrap import Interval, mean_interval

FEWEST_TICKERS_TO_RANK = 10
"""From so many tickers up, a run has a cross-section."""
QUINTILES = 5
DECAY_DAYS = (1, 5, 20)
FIGURES = ("rank_ic", "gap_ic", "long_short")


@dataclass(frozen=True)
class Ranking:
    """Of one strategy, or the paired difference of two."""

    rank_ic: Interval | None
    gap_ic: Interval | None
    long_short: Interval | None
    """By the year."""

    @classmethod
    def of(cls, daily: pd.DataFrame, comparisons: int = 1) -> Self:
        return cls(*(mean_interval(daily[name].to_numpy(dtype=float), comparisons) for name in FIGURES))


@dataclass(frozen=True)
class CrossSection:
    rank_ic: Interval | None
    gap_ic: Interval | None
    long_short: Interval | None
    decay: dict[str, Interval | None]
    """The rank IC with the return over so many trading days from the fill."""
    dates: int
    """Those with a rank IC, which needs signals that differ, and a next fill."""
    baselines: dict[str, Ranking]
    lead_over: dict[str, Ranking]
    """By baseline, on the dates that both rank."""


def cross_section(daily: Mapping[str, pd.DataFrame]) -> CrossSection:
    """From the daily figures of `agent` and of each baseline."""
    own, others = daily["agent"], {name: figures for name, figures in daily.items() if name != "agent"}
    step = own.attrs["step"]
    decay = {
        str(days): mean_interval(own[f"after_{days}"].to_numpy(dtype=float), overlap=max(1, round(days / step)))
        for days in DECAY_DAYS
    }
    return CrossSection(
        **vars(Ranking.of(own)),
        decay=decay,
        dates=int(own["rank_ic"].count()),
        baselines={name: Ranking.of(figures) for name, figures in others.items()},
        lead_over={name: Ranking.of(own - figures, len(others)) for name, figures in others.items()},
    )


def paired(one: pd.DataFrame | None, other: pd.DataFrame | None, comparisons: int = 1) -> Ranking | None:
    """The first's daily figures less the other's, on the dates that both have."""
    return None if one is None or other is None else Ranking.of(one - other, comparisons)


class Panel:
    """A market's prices as tables of dates by tickers."""

    def __init__(self, book: Book) -> None:
        market, rules = book.market, book.terms.rules
        self._numbers = {day: n for n, day in enumerate(market.days)}
        fills, before = np.full((2, len(market.days), len(market.bars)), np.nan)
        ends = fills.copy()
        for column, (ticker, bars) in enumerate(market.within.items()):
            rows, earlier = [self._numbers[bar.day] for bar in bars], market.bars[ticker][: -len(bars)]
            fills[rows, column] = [rules.fill_price(bar.open, bar.close) for bar in bars]
            before[rows, column] = [earlier[-1].close if earlier else np.nan, *(bar.close for bar in bars[:-1])]
            if ticker in market.delisted:  # Or its last fall would be missing from the ranks.
                ends[rows[-1] + 1 :, column] = bars[-1].close
        self._fills, self._before = (pd.DataFrame(each, market.days, list(market.bars)) for each in (fills, before))
        self._exits = self._fills.bfill().fillna(pd.DataFrame(ends, market.days, list(market.bars)))

    def daily_figures(self, book: Book) -> pd.DataFrame:
        """A row for each date on which decisions fill. `long_short` is scaled to a year, so its mean is the figure."""
        signals = self._signals(book)
        dates, fills = signals.index, self._fills.loc[signals.index]
        step = float(np.diff([self._numbers[day] for day in dates]).mean()) if len(dates) > 1 else 1.0
        to_next = self._exits.loc[dates].shift(-1) / fills - 1
        figures = {
            "rank_ic": _rank_correlations(signals, to_next),
            "gap_ic": _rank_correlations(signals, fills / self._before.loc[dates] - 1),
            "long_short": _long_short(signals, to_next, book, step) * book.market.periods_per_year / step,
        }
        for days in DECAY_DAYS:
            figures[f"after_{days}"] = _rank_correlations(signals, self._exits.shift(-days).loc[dates] / fills - 1)
        daily = pd.DataFrame(figures)
        daily.attrs["step"] = step
        return daily

    def _signals(self, book: Book) -> pd.DataFrame:
        """On the dates on which enough tickers are decided for a ranking. A weight stands until the next decision."""
        market, (table, weights) = book.market, np.full((2, *self._fills.shape), np.nan)
        for column, ticker in enumerate(market.bars):
            own = book.instructions[ticker]
            for instruction, (signal, is_weight) in zip(own, _as_numbers(own), strict=True):
                day = fill_day(market.bars[ticker], instruction.day, book.made_at, book.terms.rules.protocol)
                if day in self._numbers and market.universe.has(ticker, day):
                    table[self._numbers[day], column] = signal
                    weights[self._numbers[day], column] = signal if is_weight else np.inf
        is_decided, standing = ~np.isnan(weights), pd.DataFrame(weights).ffill().to_numpy()
        is_ranked = is_decided.sum(axis=1) >= QUINTILES
        for row, column in np.argwhere(np.isfinite(standing) & ~is_decided & is_ranked[:, None]):
            if market.universe.has(self._fills.columns[column], market.days[row]):
                table[row, column] = standing[row, column]
        return pd.DataFrame(table[is_ranked], self._fills.index[is_ranked], self._fills.columns)


def _as_numbers(instructions: Iterable[Instruction]) -> Iterable[tuple[float, bool]]:
    """The weight, else the signed conviction, else the action, and whether it is a weight. A failure has none."""
    weight = None
    for instruction in instructions:
        if instruction.action is None:
            yield np.nan, False
            continue
        if instruction.weight is not None or instruction.action is not Action.HOLD:
            weight = instruction.weight
        size = 1.0 if instruction.conviction is None else instruction.conviction
        yield (instruction.action.direction * size, False) if weight is None else (weight, True)


def _rank_correlations(signals: pd.DataFrame, returns: pd.DataFrame) -> "pd.Series[float]":
    """Spearman's, for each date. NaN where either side is all ties, or has too few tickers."""
    both = signals.notna() & returns.notna()
    # Rounded, since equal returns at different price levels differ in their last digits.
    ranks = (table.where(both).round(12).rank(axis=1) for table in (signals, returns))
    x, y = (table.sub(table.mean(axis=1), axis=0) for table in ranks)
    spread = ((x * x).sum(axis=1) * (y * y).sum(axis=1)) ** 0.5
    return (x * y).sum(axis=1) / spread.where((spread > 0) & (both.sum(axis=1) >= QUINTILES))


def _long_short(signals: pd.DataFrame, returns: pd.DataFrame, book: Book, step: float) -> "pd.Series[float]":
    """One unit long in the top fifth, and one short in the bottom. Tickers that tie share their places."""
    signals = signals.where(returns.notna()).round(12)
    places = (count := signals.count(axis=1)) // QUINTILES

    def fifth(is_top: bool) -> pd.DataFrame:
        first, last = (signals.rank(axis=1, method=method, ascending=not is_top) for method in ("min", "max"))
        return ((last.clip(upper=places, axis=0) - first + 1).clip(lower=0) / (last - first + 1)).div(places, axis=0)

    weights, terms = (fifth(True) - fifth(False)).fillna(0), book.terms
    traded = (weights - weights.shift(fill_value=0)).abs().sum(axis=1)
    borrowing = -weights.clip(upper=0).sum(axis=1) * terms.borrow_rate * step / book.market.periods_per_year
    return ((weights * returns).sum(axis=1) - terms.fee * traded - borrowing).where(count >= QUINTILES)
