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
    """How many observations the means rest on."""

    @classmethod
    def from_scores(cls, scores: Sequence[Sequence[float]]) -> "Prior":
        return cls(tuple(np.mean([_normalized(row) for row in scores], axis=0).tolist()), len(scores))

    def learn(self, scores: Sequence[float], span: int) -> "Prior":
        """A plain mean up to `span` observations, and from then on a moving one, which follows a bias that drifts."""
        weight = min(self.weight + 1, span)
        means = np.array(self.means) + np.subtract(_normalized(scores), self.means) / weight
        return Prior(tuple(means.tolist()), weight)

    def correct(self, scores: Sequence[float]) -> list[float]:
        """Probabilities that are equal where the scores are the usual ones."""
        return list(np.exp(_normalized(np.subtract(scores, self.means).tolist())).tolist())


def likeliest(probabilities: Mapping[LabelT, float]) -> LabelT:
    return max(probabilities, key=probabilities.__getitem__)


def _normalized(scores: Sequence[float]) -> list[float]:
    """Log-probabilities among the labels alone."""
    return list((np.array(scores) - np.logaddexp.reduce(scores)).tolist())
