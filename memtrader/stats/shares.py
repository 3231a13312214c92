"""Estimates a proportion of successful trials, with a confidence interval."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from pydantic import BaseModel


class Share(BaseModel):
    value: float
    low: float
    high: float
    count: int

    @classmethod
    def of(cls, hits: Sequence[bool], together: int = 1) -> "Share":
        """Return the proportion of `hits` that are true, with its 95% Wilson confidence interval.

        Where trials come in groups of `together` that may share their fate, each group counts as one trial.
        """
        value, trials, z = sum(hits) / len(hits), len(hits) / together, NormalDist().inv_cdf(0.975)
        centre, scale = value + z**2 / (2 * trials), 1 + z**2 / trials
        margin = z * math.sqrt(value * (1 - value) / trials + (z / (2 * trials)) ** 2)
        low, high = (centre - margin) / scale if value else 0.0, (centre + margin) / scale if value < 1 else 1.0
        return cls(value=value, low=low, high=high, count=len(hits))

    def mean_with(self, other: "Share") -> "Share":
        """Return the mean of two independent proportions, combining their margins of error in quadrature."""
        value = (self.value + other.value) / 2
        below = math.hypot(self.value - self.low, other.value - other.low) / 2
        above = math.hypot(self.high - self.value, other.high - other.value) / 2
        return Share(value=value, low=value - below, high=value + above, count=self.count + other.count)


def share_in_words(share: Share | None) -> str:
    return f"{share.value:.0%} ({share.low:.0%} to {share.high:.0%})" if share else "not tested"
