"""A sleeve's arithmetic for many fees at once, where Backtrader would take minutes."""

from collections.abc import Mapping, Sequence
from datetime import date

import numpy as np
from numpy.typing import NDArray

from memtrader.backtest.sleeve import Terms, steps_of
from memtrader.market.prices import Bar


def growths(
    days: Sequence[date],
    bars: Sequence[Bar],
    targets: Mapping[date, int],
    fees: NDArray[np.float64],
    terms: Terms,
    is_delisted: bool = False,
) -> NDArray[np.float64]:
    """What one unit of cash becomes at each of the fees."""
    cash, shares, held = np.ones(len(fees)), np.zeros(len(fees)), np.zeros(len(fees))
    ruined = np.zeros(len(fees), dtype=bool)
    previous, *steps = steps_of(days, bars, targets, terms.rules, is_delisted)
    for n, step in enumerate(steps):
        if n == 0 or step.day != previous.day:
            shorted = np.maximum(0, -shares * previous.close)
            borrow = shorted * terms.borrow_rate * (step.day - previous.day).days / 365
            cash = cash + np.maximum(0, cash - shorted) * terms.interest - borrow
        if step.target is not None:
            value = shares * step.fill
            ruined |= cash + value <= np.abs(value) * fees
            target = np.where(ruined, 0, step.target)
            gap = target * (cash + value) - value
            bought = np.where(target != held, gap / (1 + target * fees * np.sign(gap)), 0)
            cash, shares, held = cash - bought - np.abs(bought) * fees, shares + bought / step.fill, target
        previous = step
    return cash + shares * previous.close
