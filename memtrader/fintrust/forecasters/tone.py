"""Forecasts from how upbeat a call is, according to a sentiment model that reads each of its sentences."""

from collections.abc import Sequence

import numpy as np

from memtrader.fintrust.forecasters import LabelledCalls
from memtrader.llm.session import ModelSession
from memtrader.text.classify import sentiments
from memtrader.text.sentences import sentences


class Tone:
    """Forecasts a rise if a call's tone is above the midpoint of the training calls that rose and those that fell.

    The trained forecasters must learn from a few hundred calls which words are opposites. The sentiment model already
    knows.
    """

    def __init__(self, session: ModelSession) -> None:
        self._session, self._client = session, session.client()
        self._chances: dict[str, tuple[float, float] | None] = {}
        """The probabilities that each sentence is positive and negative, or None if the model gave no answer."""

    def fit(self, training: LabelledCalls, validation: LabelledCalls, horizon: int) -> None:
        tones, rose = np.array([tone or 0 for tone in self._tones(training.texts)]), np.array(training.rose)
        self._threshold = float(tones[rose].mean() + tones[~rose].mean()) / 2

    def forecast(self, texts: Sequence[str]) -> list[bool | None]:
        return [None if tone is None else tone >= self._threshold for tone in self._tones(texts)]

    def _tones(self, texts: Sequence[str]) -> list[float | None]:
        """Return each call's tone, or None for a call in which no sentence got an answer."""
        calls = list(map(sentences, texts))
        self._read(list(dict.fromkeys(s for call in calls for s in call if s not in self._chances)))
        answered = ([chances for sentence in call if (chances := self._chances[sentence])] for call in calls)
        return [_balance(chances) if chances else None for chances in answered]

    def _read(self, texts: Sequence[str]) -> None:
        session = self._session
        answers = session.ask_all("sentences", texts, lambda b: sentiments(self._client, session.templates, b, "tone"))
        session.count(exchange for answer in answers for exchange in answer.exchanges)
        for text, reading in zip(texts, (answer.value for answer in answers), strict=True):
            chances = (reading.probabilities or {reading.label: 1.0}) if reading else {}
            self._chances[text] = (chances.get("positive", 0), chances.get("negative", 0)) if reading else None


def _balance(chances: Sequence[tuple[float, float]]) -> float:
    """Return a tone from -1 to 1 that ignores neutral sentences. Adding 1 below keeps an all-neutral call near 0."""
    good, bad = np.sum(chances, axis=0)
    return float((good - bad) / (good + bad + 1))
