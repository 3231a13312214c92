"""Uses the configured language model as a forecaster, which learns nothing from the training calls' outcomes."""

from collections.abc import Sequence
from statistics import fmean, median

from memtrader.errors import ConfigError
from memtrader.fintrust.forecasters import LabelledCalls
from memtrader.llm.session import ModelSession
from memtrader.text.classify import Classifier, Reading
from memtrader.text.items import Item
from memtrader.text.sentences import chunks
from memtrader.text.tasks import Classification, Label

ANCHORS = 15
"""The number of recent training calls on which the model's bias towards "up" is measured."""


class LanguageModel:
    def __init__(self, session: ModelSession) -> None:
        if session.client().is_encoder:
            raise ConfigError(
                f"{session.llm.model} is an encoder, and the llm forecaster needs a language model. "
                "Try --forecasters tone."
            )
        self._session = session

    def fit(self, training: LabelledCalls, validation: LabelledCalls, horizon: int) -> None:
        task = Classification(
            name="forecast",
            instruction="You read what a company said on its earnings call, and forecast its stock.",
            question=f"Which way will the stock move over the next {horizon} trading days?",
            key="direction",
            labels={"up": Label(), "down": Label()},
        )
        self._classifier = Classifier(self._session.client(), self._session.templates, task, calibrate=False)
        self._threshold = 0.5
        # Nearly every call sounds upbeat, so a rise is forecast for one that sounds better than the usual call.
        if any(reading.probabilities for reading in self._readings(training.texts[-1:])[0]):
            self._threshold = median(map(_chance, filter(None, self._readings(training.texts[-ANCHORS:]))))

    def forecast(self, texts: Sequence[str]) -> list[bool | None]:
        """Forecast each call's direction. A long call is read in chunks, whose probabilities or votes are averaged."""
        chances = (_chance(readings) if readings else None for readings in self._readings(texts))
        # A call exactly at the threshold gets the model's own, uncalibrated answer.
        return [None if p is None else p >= 0.5 if p == self._threshold else p > self._threshold for p in chances]

    def _readings(self, texts: Sequence[str]) -> list[list[Reading]]:
        """Return the model's readings of each call's chunks. A call gets an empty list if any chunk has no answer."""
        pieces = [chunks(text, self._session.settings.chunk_tokens) for text in texts]
        items = [Item(piece) for parts in pieces for piece in parts]
        answers = self._session.ask_all("llm", items, lambda batch: self._classifier.read(batch, "forecast"))
        self._session.count(exchange for answer in answers for exchange in answer.exchanges)
        remaining = iter(answers)
        readings = [[next(remaining).value for _ in parts] for parts in pieces]
        return [[reading for reading in parts if reading] if all(parts) else [] for parts in readings]


def _chance(readings: Sequence[Reading]) -> float:
    return fmean(
        reading.probabilities["up"] if reading.probabilities else reading.label == "up" for reading in readings
    )
