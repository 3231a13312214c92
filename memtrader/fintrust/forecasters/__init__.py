"""Defines the interface of the forecasters, which predict a stock's direction from an earnings call."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class LabelledCalls:
    texts: Sequence[str]
    rose: Sequence[bool]

    def balanced_accuracy(self, forecasts: Sequence[bool | None]) -> float:
        """Return the mean recall of rises and falls, which a constant forecast cannot game, or 0 without calls."""
        truth = np.array(self.rose)
        right = np.array(forecasts) == truth
        return float(sum(right[truth == side].mean() for side in set(self.rose)) / 2)


class Forecaster(Protocol):
    def fit(self, training: LabelledCalls, validation: LabelledCalls, horizon: int) -> None:
        """Train from scratch. The validation calls, which may be empty, serve only to choose between settings."""

    def forecast(self, texts: Sequence[str]) -> Sequence[bool | None]:
        """Return for each text whether the stock will rise, or None where the forecaster has no answer."""


class AlwaysUp:
    def fit(self, training: LabelledCalls, validation: LabelledCalls, horizon: int) -> None:
        pass

    def forecast(self, texts: Sequence[str]) -> list[bool]:
        return [True] * len(texts)
