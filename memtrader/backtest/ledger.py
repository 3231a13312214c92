"""A sleeve's arithmetic for many policies or fees at once, where Backtrader would take minutes."""

from collections.abc import Sequence
from datetime import date

import numpy as np
from numpy.typing import NDArray

from memtrader.backtest.sleeve import Terms, steps_of
from memtrader.market.prices import Bar


def growths(
    days: Sequence[date], bars: Sequence[Bar], positions: NDArray[np.int8], fees: NDArray[np.float64], terms: Terms
) -> NDArray[np.float64]:
    """What one unit of cash becomes. `positions` has a row for each policy, with a column for each bar."""
    column = {bar.day: n for n, bar in enumerate(bars)}
    cash, shares, held = np.ones(len(fees)), np.zeros(len(fees)), np.zeros(len(fees))
    ruined = np.zeros(len(fees), dtype=bool)
    previous, *steps = steps_of(days, bars, dict.fromkeys(column, 1), terms.rules)
    for n, step in enumerate(steps):
        if n == 0 or step.day != previous.day:
            shorted = np.maximum(0, -shares * previous.close)
            borrow = shorted * terms.borrow_rate * (step.day - previous.day).days / 365
            cash = cash + np.maximum(0, cash - shorted) * terms.interest - borrow
        if step.target is not None:
            value = shares * step.fill
            ruined |= cash + value <= np.abs(value) * fees
            target = np.where(ruined, 0, positions[:, column[step.day]] * step.target)
            gap = target * (cash + value) - value
            bought = np.where(target != held, gap / (1 + target * fees * np.sign(gap)), 0)
            cash, shares, held = cash - bought - np.abs(bought) * fees, shares + bought / step.fill, target
        previous = step
    return cash + shares * previous.close
