"""Estimates what each kind of news has done to the price, by a Bayesian regression of days' returns on headlines.

A headline is described by its similarity to a fixed number of the others, the landmarks. So two wordings of one kind of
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
"""The candidate prior variances of one headline's effect, as multiples of the noise's variance."""
DRIFT = 0.05
"""The prior variance of a drift that has nothing to do with the news, as a multiple of the noise's variance."""
CLIP = 3.0
SIMILAR = 0.55
"""Two headlines are of one kind from this similarity up."""
DIGITS = 6
"""Results are rounded to this many decimals, because later ones vary with the number of threads."""


@dataclass(frozen=True)
class Effect:
    """A headline's estimated effect on the return, with its standard error, in units of the stock's volatility."""

    mean: float
    error: float


class _Fit:
    def __init__(self, rows: Matrix, target: Matrix) -> None:
        """Fit a ridge regression of `target` on `rows`, with the penalty that explains the target best."""
        variances, axes = np.linalg.eigh(rows.T @ rows)
        variances, moments, total, days = np.maximum(variances, 0), rows.T @ target, float(target @ target), len(target)
        loadings = axes.T @ moments
        shrunk = RATIOS[:, None] / (1 + RATIOS[:, None] * variances)
        unexplained = np.maximum(total - shrunk @ loadings**2, 1e-9)
        complexity = np.log1p(RATIOS[:, None] * variances).sum(axis=1)
        gains = -(days * np.log(unexplained / max(total, 1e-9)) + complexity) / 2
        best = int(gains.argmax())
        self.evidence = round(float(np.logaddexp.reduce(gains) - np.log(len(RATIOS))), DIGITS)
        """The log Bayes factor of a model in which news has an effect, against one in which it has none."""
        self.weights = axes @ (shrunk[best] * loadings)
        self._spread = axes * np.sqrt(shrunk[best] * unexplained[best] / days)
        self._noise, self._residuals = float(unexplained[best] / days), target - rows @ self.weights
        self.days = rows @ self._spread

    def without_each_day(self, features: Matrix) -> Matrix:
        """Return what the effect would be if one day were left out, for each of the days."""
        leverage = np.einsum("dk,dk->d", self.days, self.days) / self._noise
        pulls = self.days @ (features @ self._spread) / self._noise * self._residuals / (1 - leverage)
        return np.asarray(features @ self.weights - pulls).round(DIGITS)

    def effect(self, features: Matrix) -> Effect:
        error = float(np.linalg.norm(features @ self._spread))
        return Effect(round(float(features @ self.weights), DIGITS), round(error, DIGITS))


class NewsRegression:
    def __init__(self, news: Sequence[Sequence[Vector]], returns: Sequence[float]) -> None:
        """Fit on each day's headline vectors and its return in units of volatility. Some day must have a headline."""
        vectors = np.array([vector for day in news for vector in day], dtype=np.float64)
        self._days = np.repeat(np.arange(len(news)), [len(day) for day in news])
        # What all headlines share is no similarity, and how much that is differs from one embedder to the next.
        self._centre = vectors.mean(axis=0)
        # Kept in single precision, since a run holds a regression for each of its tickers.
        self._landmarks = unit_rows(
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
        self._direction = _Fit(days - share * self._usual_day, moves - share * moves.mean())
        self._size = _Fit(days - self._usual_day, sizes).weights

    @property
    def evidence(self) -> float:
        """The log Bayes factor in favour of the news predicting the direction of the move."""
        return self._direction.evidence

    def effect(self, headline: Vector) -> Effect:
        return self._direction.effect(self._of_day([headline]))

    def effect_without_best_day(self, headline: Vector) -> float:
        """Return a headline's effect once the day that adds most to it is left out."""
        effects = self._direction.without_each_day(self._of_day([headline]))
        return float(effects.min() if self.effect(headline).mean > 0 else effects.max())

    def direction_and_size(self, news: Sequence[Vector]) -> tuple[float, float]:
        """Predict a day's return and the size of its move, in units of volatility, however weak the evidence is."""
        day = self._of_day(news)
        size = max(0.0, self.usual_size + float((day - self._usual_day) @ self._size))
        return round(float(day @ self._direction.weights), DIGITS), round(size, DIGITS)

    def forget_days(self) -> None:
        """Free the arrays that only a pattern's evidence needs, which are most of this object's memory."""
        del self._features, self._days, self._direction.days

    def similarity(self, one: Vector, other: Vector) -> float:
        return round(float(self._of_day([one]) @ self._of_day([other])), DIGITS)

    def similar_days(self, headline: Vector, fewest: int) -> list[int]:
        """Return the positions of the days with news like this headline, and at least the `fewest` nearest days.

        There are none for a kind of news that has never come before.
        """
        similarity = np.zeros(self._days[-1] + 1)
        np.maximum.at(similarity, self._days, (self._features @ self._of_day([headline])).round(DIGITS))
        nearest = np.argsort(-similarity, kind="stable")[: max(fewest, int((similarity >= SIMILAR).sum()))]
        return sorted(int(day) for day in nearest if similarity[day] > 0) if similarity.max() >= SIMILAR else []

    def _of_day(self, news: Sequence[Vector]) -> Matrix:
        vectors = np.array(news, dtype=np.float64).reshape(-1, len(self._centre))
        return np.asarray(self._describe(vectors).sum(axis=0))

    def _describe(self, vectors: Matrix) -> Matrix:
        cosines = np.maximum(unit_rows(vectors - self._centre) @ self._landmarks.astype(np.float64).T, 0)
        # The power of 1.5 makes a few close landmarks count for more than many distant ones.
        return unit_rows(cosines * np.sqrt(cosines))


def unit_rows(rows: Matrix) -> Matrix:
    return np.asarray(rows / np.maximum(np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None], 1e-6))
