"""Forecasters of a stock's move after a call, behind one interface."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np


@dataclass(frozen=True)
class LabelledCalls:
    texts: Sequence[str]
    rose: Sequence[bool]

    def balanced_accuracy(self, forecasts: Sequence[bool | None]) -> float:
        """The mean recall of rises and of falls, which a constant forecast cannot game. 0 without examples."""
        truth = np.array(self.rose)
        right = np.array(forecasts) == truth
        return float(sum(right[truth == side].mean() for side in set(self.rose)) / 2)


class Forecaster(Protocol):
    def fit(self, training: LabelledCalls, validation: LabelledCalls, horizon: int) -> None:
        """Starts afresh. The validation examples, of which there may be none, only choose between settings."""

    def forecast(self, texts: Sequence[str]) -> Sequence[bool | None]:
        """Whether the stock rises. None where it has no answer."""


class AlwaysUp:
    def fit(self, training: LabelledCalls, validation: LabelledCalls, horizon: int) -> None:
        pass

    def forecast(self, texts: Sequence[str]) -> list[bool]:
        return [True] * len(texts)
