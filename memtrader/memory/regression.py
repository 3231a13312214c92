"""What news has foretold, from a Bayesian regression of days' returns on their headlines.

A headline is described by its likeness to a fixed number of the others, the landmarks. So two wordings of one kind of
news come out alike even where their own vectors are not close, and the cost is bounded. A day's return is the sum of
its headlines' effects, plus noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memtrader.llm.embeddings import Vector

Matrix = NDArray[np.float64]
LANDMARKS = 192
RATIOS = np.array([0.01, 0.03, 0.1, 0.3, 1, 3])
"""The variances that one headline's effect may have, over that of the noise."""
DRIFT = 0.05
"""Likewise for a drift that has nothing to do with the news."""
CLIP = 3.0
LIKE = 0.55
"""Two headlines are of one kind from this likeness up."""
DIGITS = 6
"""Rounding hides the last digits, which may differ with the number of threads."""


@dataclass(frozen=True)
class Effect:
    """In units of the stock's volatility."""

    mean: float
    error: float


class _Fit:
    def __init__(self, axes: Matrix, variances: Matrix, moments: Matrix, total: float, days: int) -> None:
        """`axes` and `variances` decompose X'X. `moments` is X'y, and `total` is y'y."""
        loadings = axes.T @ moments
        shrunk = RATIOS[:, None] / (1 + RATIOS[:, None] * variances)
        unexplained = np.maximum(total - shrunk @ loadings**2, 1e-9)
        complexity = np.log1p(RATIOS[:, None] * variances).sum(axis=1)
        gains = -(days * np.log(unexplained / max(total, 1e-9)) + complexity) / 2
        best = int(gains.argmax())
        self.evidence = round(float(np.logaddexp.reduce(gains) - np.log(len(RATIOS))), DIGITS)
        """The log of the Bayes factor, for news that tells something against news that tells nothing."""
        self.weights = axes @ (shrunk[best] * loadings)
        self._spread = axes * np.sqrt(shrunk[best] * unexplained[best] / days)

    def effect(self, features: Matrix) -> Effect:
        error = float(np.linalg.norm(features @ self._spread))
        return Effect(round(float(features @ self.weights), DIGITS), round(error, DIGITS))


class NewsRegression:
    def __init__(self, news: Sequence[Sequence[Vector]], returns: Sequence[float]) -> None:
        """Each day's headlines, of which there is at least one in all, and its return in units of volatility."""
        vectors = np.array([vector for day in news for vector in day], dtype=np.float64)
        self._days = np.repeat(np.arange(len(news)), [len(day) for day in news])
        # What all headlines share is no likeness, and how much that is differs from one embedder to the next.
        self._centre = vectors.mean(axis=0)
        # Kept in single precision, since a run holds a regression for each of its tickers.
        self._landmarks = _unit(
            vectors[np.unique(np.linspace(0, len(vectors) - 1, LANDMARKS).astype(int))] - self._centre
        ).astype(np.float32)
        self._features = self._describe(vectors)
        days = np.zeros((len(news), len(self._landmarks)))
        with_news, starts = np.unique(self._days, return_index=True)
        days[with_news] = np.add.reduceat(self._features, starts)

        moves = np.clip(returns, -CLIP, CLIP)
        sizes, self.usual_size = np.abs(moves) - np.abs(moves).mean(), float(np.abs(moves).mean())
        self._usual_day = days.mean(axis=0)
        # Taking out this share of the mean is the same as fitting the drift under its prior.
        share = 1 - 1 / np.sqrt(1 + DRIFT * len(moves))
        self._direction = _fitted(days - share * self._usual_day, moves - share * moves.mean())
        self._size = _fitted(days - self._usual_day, sizes).weights

    @property
    def evidence(self) -> float:
        """In nats, that the news tells the direction."""
        return self._direction.evidence

    def effect(self, headline: Vector) -> Effect:
        return self._direction.effect(self._of_day([headline]))

    def direction_and_size(self, news: Sequence[Vector]) -> tuple[float, float]:
        """The best guess for a day, however weak the evidence, and how far the stock will move either way."""
        day = self._of_day(news)
        size = max(0.0, self.usual_size + float((day - self._usual_day) @ self._size))
        return round(float(day @ self._direction.weights), DIGITS), round(size, DIGITS)

    def forget_days(self) -> None:
        """Frees most of its memory. `like_days` cannot be asked afterwards."""
        del self._features, self._days

    def likeness(self, one: Vector, other: Vector) -> float:
        return round(float(self._of_day([one]) @ self._of_day([other])), DIGITS)

    def like_days(self, headline: Vector, fewest: int) -> list[int]:
        """The positions of the days that had news of its kind or, if those are too few, of the nearest days."""
        likeness = np.zeros(self._days[-1] + 1)
        np.maximum.at(likeness, self._days, (self._features @ self._of_day([headline])).round(DIGITS))
        nearest = np.argsort(-likeness, kind="stable")[: max(fewest, int((likeness >= LIKE).sum()))]
        return sorted(int(day) for day in nearest if likeness[day] > 0)

    def _of_day(self, news: Sequence[Vector]) -> Matrix:
        vectors = np.array(news, dtype=np.float64).reshape(-1, len(self._centre))
        return np.asarray(self._describe(vectors).sum(axis=0))

    def _describe(self, vectors: Matrix) -> Matrix:
        cosines = np.maximum(_unit(vectors - self._centre) @ self._landmarks.astype(np.float64).T, 0)
        # The power of 1.5 makes a few close landmarks count for more than many distant ones.
        return _unit(cosines * np.sqrt(cosines))


def _fitted(days: Matrix, target: Matrix) -> _Fit:
    variances, axes = np.linalg.eigh(days.T @ days)
    return _Fit(axes, np.maximum(variances, 0), days.T @ target, float(target @ target), len(target))


def _unit(rows: Matrix) -> Matrix:
    return np.asarray(rows / np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None], 1e-6))
