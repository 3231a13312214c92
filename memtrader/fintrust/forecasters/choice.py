"""Makes the forecasters that the user named, and defines the two that read a call with a pretrained model."""

import math
from collections.abc import Sequence
from statistics import fmean, median

import numpy as np

from memtrader.errors import ConfigError
from memtrader.fintrust.forecasters import AlwaysUp, Forecaster, LabelledCalls
from memtrader.llm.extras import require
from memtrader.llm.session import ModelSession
from memtrader.text.classify import Classifier, Reading, sentiments
from memtrader.text.items import Item
from memtrader.text.sentences import chunks, sentences
from memtrader.text.tasks import Classification, Label

ANCHORS = 15
"""The number of recent training calls on which the model's bias towards "up" is measured."""
SAMPLED_SENTENCES = 24
"""The sentences of each training call from which `tone` sets its threshold. A test call is read whole."""
TRAINED = ("xgboost", "event", "bilstm", "transformer")
LLM, TONE = WITH_A_MODEL = ("llm", "tone")
ALWAYS_UP = "always_up"


class LanguageModel:
    """Forecasts with the configured language model, which learns nothing from the training calls' outcomes."""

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
        tones, rose = (
            np.array([tone or 0 for tone in self._tones(training.texts, SAMPLED_SENTENCES)]),
            np.array(training.rose),
        )
        self._threshold = float(tones[rose].mean() + tones[~rose].mean()) / 2

    def forecast(self, texts: Sequence[str]) -> list[bool | None]:
        return [None if tone is None else tone >= self._threshold for tone in self._tones(texts)]

    def _tones(self, texts: Sequence[str], most: int | None = None) -> list[float | None]:
        """Return each call's tone, from at `most` so many of its sentences, or None if none of them got an answer."""
        whole = list(map(sentences, texts))
        calls = [call[:: math.ceil(len(call) / most) or 1] for call in whole] if most else whole
        self._read(list(dict.fromkeys(s for call in calls for s in call if s not in self._chances)))
        tones = []
        for call, read in zip(whole, calls, strict=True):
            chances = [found for sentence in read if (found := self._chances[sentence])]
            tones.append(_balance(chances, len(call) / len(read)) if chances else None)
        return tones

    def _read(self, texts: Sequence[str]) -> None:
        session = self._session
        answers = session.ask_all("sentences", texts, lambda b: sentiments(self._client, session.templates, b, "tone"))
        session.count(exchange for answer in answers for exchange in answer.exchanges)
        for text, reading in zip(texts, (answer.value for answer in answers), strict=True):
            chances = (reading.probabilities or {reading.label: 1.0}) if reading else {}
            self._chances[text] = (chances.get("positive", 0), chances.get("negative", 0)) if reading else None


def _balance(chances: Sequence[tuple[float, float]], weight: float) -> float:
    """Return a tone from -1 to 1 that ignores neutral sentences. Adding 1 below keeps an all-neutral call near 0."""
    good, bad = weight * np.sum(chances, axis=0)
    return float((good - bad) / (good + bad + 1))


def make_forecasters(names: Sequence[str], session: ModelSession, seed: int) -> dict[str, Forecaster]:
    """Make the named forecasters, followed by one that always says up, as a baseline for their scores."""
    if strange := [name for name in names or ["without a name"] if name not in (*TRAINED, LLM, TONE, ALWAYS_UP)]:
        raise ConfigError(f"There is no forecaster {strange[0]}, only {', '.join(TRAINED)}, {TONE} and {LLM}.")
    return {name: _make(name, session, seed) for name in (*names, ALWAYS_UP)}


def _make(name: str, session: ModelSession, seed: int) -> Forecaster:
    if name in ("xgboost", "event"):
        require("eval", what=f"The forecaster {name}")
        from memtrader.fintrust.forecasters.counts import boosted_trees, event_model

        return boosted_trees(seed) if name == "xgboost" else event_model()
    if name in TRAINED:
        require("local", what=f"The forecaster {name}")
        from memtrader.fintrust.forecasters.networks import BiLstm, SentenceReader, Transformer

        return SentenceReader(
            BiLstm if name == "bilstm" else Transformer, session.quick_embedder.embed, seed, session.progress
        )
    if name in WITH_A_MODEL:
        return LanguageModel(session) if name == LLM else Tone(session)
    return AlwaysUp()
