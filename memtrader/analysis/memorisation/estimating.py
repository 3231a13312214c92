"""From each month's answers to the month in which a model's knowledge ends."""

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
"""So many months must follow the last known one, for that to count as an end."""
FIT_TOLERANCE = 2.0
"""In log-likelihood. Of the ends that fit within this of the best, the latest is taken."""
Verdict = Literal["ends", "goes_on", "not_by_name", "nothing", "too_few"]


@dataclass(frozen=True)
class Month:
    month: str
    questions: int
    right: float
    masked: float
    """The shares that were right. A tie counts half."""


def estimate(months: Sequence[Month]) -> tuple[Verdict, int]:
    """With how many of the first months it may know."""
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
    """One-sided. A month counts once, since its stocks move together, and varies at least as tossed coins do."""
    weights = counts / counts.sum()
    mean = float(weights @ leads)
    between = float(weights**2 @ (leads - mean) ** 2) * len(leads) / (len(leads) - 1)
    return float(stdtr(len(leads) - 1, -mean / math.sqrt(max(between, CHANCE**2 / counts.sum()))))
