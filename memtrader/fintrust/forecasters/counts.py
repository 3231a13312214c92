"""The forecasters that use TF-IDF counts: XGBoost on words, and a logistic regression on events."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.utils.class_weight import compute_sample_weight

from memtrader.errors import DataError
from memtrader.fintrust.forecasters import LabelledCalls
from memtrader.text.sentences import sentences

_VERBS = (
    "rose fell rise fall rises falls grew grow grows shrank shrink shrinks slid beat beats misses cut cuts won lost "
    "sold bought made saw took gave drove drive drives paid spent built expect expects believe believes see "
    "continue continues remain remains plan anticipate deliver delivers increase decrease improve decline raise"
)
_LINKS = ("is", "are", "was", "were")
_WORD = re.compile(r"[^\W\d_]+")
_FILLER = (ENGLISH_STOP_WORDS - {"we", "up", "down", "above", "below", "not"}) | {"s", "re", "ve", "ll", "t", "unk"}


class _Counting:
    """A forecaster that fits several models on counts, and keeps the first that does best on the validation calls."""

    def __init__(self, unit: str, vectorizer: Any, models: Sequence[Any]) -> None:
        self._unit = unit
        self._vectorizer = vectorizer
        self._models = models

    def fit(self, training: LabelledCalls, validation: LabelledCalls, horizon: int) -> None:
        try:
            features = self._vectorizer.fit_transform(training.texts)
        except ValueError as error:
            raise DataError(f"No two training calls share {self._unit}. Choose other --forecasters.") from error
        scores, weights = [], compute_sample_weight("balanced", training.rose)
        for model in self._models:
            self._model = model.fit(features, np.array(training.rose, dtype=int), sample_weight=weights)
            scores.append(validation.balanced_accuracy(self.forecast(validation.texts)))
        self._model = self._models[scores.index(max(scores))]

    def forecast(self, texts: Sequence[str]) -> list[bool]:
        return [bool(n) for n in self._model.predict(self._vectorizer.transform(texts))] if texts else []


def boosted_trees(seed: int) -> _Counting:
    from xgboost import XGBClassifier

    terms = cache(TfidfVectorizer(ngram_range=(1, 2)).build_analyzer())  # Each horizon reads the same calls.
    words = TfidfVectorizer(analyzer=terms, min_df=2, max_features=5000, sublinear_tf=True)
    settings = {"max_depth": 3, "learning_rate": 0.1, "colsample_bytree": 0.5, "max_bin": 32, "random_state": seed}
    return _Counting("a word", words, [XGBClassifier(n_estimators=rounds, **settings) for rounds in (100, 30)])


def event_model() -> _Counting:
    parts = TfidfVectorizer(analyzer=cache(_event_parts), min_df=2, sublinear_tf=True)
    return _Counting("an event", parts, [LogisticRegression(C=strength, max_iter=1000) for strength in (1, 10, 100)])


def events(text: str) -> Iterator[tuple[str, str, str]]:
    """Yield each clause's actor, action and object: its first verb, with the nearest content word on either side."""
    verbs = set(_VERBS.split())
    for clause in (part for sentence in sentences(text.lower()) for part in re.split(r"[,;:] | and | but ", sentence)):
        words = _WORD.findall(clause)
        acting = [n for n, word in enumerate(words) if n and (word in verbs or (len(word) > 4 and word.endswith("ed")))]
        for at in (acting or [n for n, word in enumerate(words) if n and word in _LINKS])[:1]:
            actors, objects = ([w for w in side if w not in _FILLER] for side in (words[:at], words[at + 1 :]))
            yield "".join(actors[-1:]), words[at], "".join(objects[:1])


def _event_parts(text: str) -> list[str]:
    """Return each event with and without wildcards for its actor and object, because whole events seldom repeat."""
    return [
        f"{actor}|{action}|{target}"
        for who, action, what in events(text)
        for actor in (who, "*")
        for target in (what, "*")
    ]
