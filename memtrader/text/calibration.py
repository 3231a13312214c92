"""Removes a model's label bias by subtracting each label's mean log-probability."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

LabelT = TypeVar("LabelT")


@dataclass(frozen=True)
class Prior:
    means: tuple[float, ...]
    weight: int
    """The number of observations that the mean log-probabilities are based on."""

    @classmethod
    def from_scores(cls, scores: Sequence[Sequence[float]]) -> "Prior":
        return cls(tuple(np.mean([_normalized(row) for row in scores], axis=0).tolist()), len(scores))

    def learn(self, scores: Sequence[float], span: int) -> "Prior":
        """Add an observation. The mean is plain up to `span` observations, then exponential, to follow drift."""
        weight = min(self.weight + 1, span)
        means = np.array(self.means) + np.subtract(_normalized(scores), self.means) / weight
        return Prior(tuple(means.tolist()), weight)

    def correct(self, scores: Sequence[float]) -> list[float]:
        """Convert log-probabilities to debiased probabilities. Scores equal to the means give equal ones."""
        return list(np.exp(_normalized(np.subtract(scores, self.means).tolist())).tolist())


def likeliest(probabilities: Mapping[LabelT, float]) -> LabelT:
    return max(probabilities, key=probabilities.__getitem__)


def _normalized(scores: Sequence[float]) -> list[float]:
    """Shift log-probabilities so that the labels' probabilities sum to 1."""
    return list((np.array(scores) - np.logaddexp.reduce(scores)).tolist())
