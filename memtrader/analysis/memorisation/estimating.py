"""Estimates the month in which a model's knowledge ends, from its accuracy on each month's questions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtr

CHANCE = 0.5
SIGNIFICANCE_LEVEL = 0.05
FEWEST_MONTHS = 4
MONTHS_AFTER = 2
"""The number of tested months that must follow the last remembered month for that month to count as a cutoff."""
FIT_TOLERANCE = 2.0
"""The log-likelihood by which a cutoff may fall short of the best fit. The latest such cutoff is chosen."""
Verdict = Literal["ends", "goes_on", "not_by_name", "nothing", "too_few"]


@dataclass(frozen=True)
class Month:
    month: str
    questions: int
    right: float
    masked: float
    """The fraction of answers that were right when the company's name was masked. A tie counts as half."""


def estimate(months: Sequence[Month]) -> tuple[Verdict, int]:
    """Return the test's verdict, and how many months from the start the model may remember."""
    if len(months) < FEWEST_MONTHS:
        return "too_few", 0
    counts = np.array([month.questions for month in months], dtype=float)
    right, masked = np.array([(month.right, month.masked) for month in months]).T
    ends = range(FEWEST_MONTHS, len(months) + 1)
    if min(_p_value(right[:n] - CHANCE, counts[:n]) for n in ends) * len(ends) > SIGNIFICANCE_LEVEL:
        return "nothing", 0
    fits = np.maximum(0, np.cumsum((right - CHANCE) * counts)) ** 2 / (2 * CHANCE**2 * np.cumsum(counts))
    best, known = int(fits.argmax()) + 1, int(np.flatnonzero(fits >= fits.max() - FIT_TOLERANCE)[-1]) + 1
    span = max(best, FEWEST_MONTHS)
    if _p_value((right - masked)[:span], counts[:span]) > SIGNIFICANCE_LEVEL:
        return "not_by_name", 0
    return "ends" if known + MONTHS_AFTER <= len(months) else "goes_on", known


def _p_value(leads: np.ndarray, counts: np.ndarray) -> float:
    """Return the one-sided p-value of a t-test that the monthly `leads`, weighted by `counts`, are above zero.

    A month is one observation, since its stocks move together. The variance is at least that of coin tosses.
    """
    weights = counts / counts.sum()
    mean = float(weights @ leads)
    between = float(weights**2 @ (leads - mean) ** 2) * len(leads) / (len(leads) - 1)
    return float(stdtr(len(leads) - 1, -mean / math.sqrt(max(between, CHANCE**2 / counts.sum()))))
