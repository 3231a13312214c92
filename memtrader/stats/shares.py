"""Estimates a proportion of successful trials, with a confidence interval."""

import math
from collections.abc import Sequence

from pydantic import BaseModel


class Share(BaseModel):
    value: float
    low: float
    high: float
    count: int

    @classmethod
    def of(cls, hits: Sequence[bool]) -> "Share":
        """Return the proportion of `hits` that are true, with its 95% Wilson confidence interval."""
        from scipy.stats import binomtest

        bounds = binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
        return cls(value=sum(hits) / len(hits), low=bounds.low, high=bounds.high, count=len(hits))

    def mean_with(self, other: "Share") -> "Share":
        """Return the mean of two independent proportions, combining their margins of error in quadrature."""
        value = (self.value + other.value) / 2
        below = math.hypot(self.value - self.low, other.value - other.low) / 2
        above = math.hypot(self.high - self.value, other.high - other.value) / 2
        return Share(value=value, low=value - below, high=value + above, count=self.count + other.count)


def share_in_words(share: Share | None) -> str:
    return f"{share.value:.0%} ({share.low:.0%} to {share.high:.0%})" if share else "not tested"
