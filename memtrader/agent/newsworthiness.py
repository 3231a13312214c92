"""Ranks a day's news by meaning: what kind of item each is, whose it is, and what it adds to the others."""

import tomllib
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from memtrader.agent.masking import COMPANY
from memtrader.llm.embeddings import Embedder
from memtrader.memory.regression import DIGITS, Matrix
from memtrader.text.key_facts import FIGURE

EXAMPLES = Path(__file__).with_name("headlines.toml")
RIDGE = 0.1
ORDINARY = 1.0
"""The worth of a headline that is like none of the examples."""
OF_ANOTHER_COMPANY = 0.15
FOR_FIGURES = (0.0, 1.0, 1.3)
"""What results gain from none, one or more of their figures."""
SAME_STORY = 0.3
"""The likeness from which a headline's figures count as those of another's results."""
SAID_BEFORE = 0.7
"""The share of its worth that an item loses for being just like a better one."""
STALE = 0.25
"""The share of its worth that an item loses in a day and more."""


class Ratings(NamedTuple):
    worth: list[float]
    kinds: list[float]
    """What each is worth by its kind alone."""
    likeness: Matrix
    """Of each with each."""


class Newsworthiness:
    """A kernel ridge regression of worth on the vectors of example headlines."""

    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder

    def rate(self, headlines: Sequence[str], texts: Sequence[str], hours_ago: Sequence[float]) -> Ratings:
        """The headlines and their texts have the company masked. Results are worth more with their figures."""
        centre, examples, weights = self._probe
        vectors = _centred(np.array(self.embedder.embed(headlines), dtype=np.float64), centre)
        kinds = np.maximum(ORDINARY + _kernel(vectors, examples) @ weights, 0.1).round(DIGITS)
        likeness = (vectors @ vectors.T).round(DIGITS)
        # An oddly worded headline may be the only one that has the figures of the results that the others tell.
        stories = np.where(kinds > ORDINARY, np.where(likeness >= SAME_STORY, kinds, 0).max(axis=1), kinds)
        worths, are_results = [], np.clip((stories - 1.5) / 0.7, 0, 1).tolist()
        for kind, is_results, headline, text, hours in zip(
            kinds.tolist(), are_results, headlines, texts, hours_ago, strict=True
        ):
            figures = FOR_FIGURES[min(2, len(FIGURE.findall(text)))] * is_results if is_results else 0
            staleness = STALE * min(1, hours / 24)
            worths.append(round((kind + figures) * _aboutness(headline, text) * (1 - staleness), DIGITS))
        return Ratings(worths, kinds.tolist(), likeness)

    @cached_property
    def _probe(self) -> tuple[Matrix, Matrix, Matrix]:
        worth = {example: value - ORDINARY for example, value in examples_worth().items()}
        vectors = np.array(self.embedder.embed(list(worth)), dtype=np.float64)
        examples = _centred(vectors, centre := vectors.mean(axis=0))
        kernel = _kernel(examples, examples) + RIDGE * np.eye(len(worth))
        return centre, examples, np.linalg.lstsq(kernel, np.array(list(worth.values())), rcond=None)[0]


@cache
def examples_worth() -> dict[str, float]:
    kinds = tomllib.loads(EXAMPLES.read_text(encoding="utf-8")).values()
    return {example: kind["worth"] for kind in kinds for example in kind["examples"]}


def varied(worth: Sequence[float], likeness: Matrix, count: int) -> dict[int, float]:
    """The positions of up to `count` items, best first, each with what it adds to those before it."""
    left, overlap, chosen = list(range(len(worth))), np.zeros(len(worth)), dict[int, float]()
    while left and len(chosen) < count:
        adds, best = max((worth[n] - abs(worth[n]) * SAID_BEFORE * overlap[n] ** 2, n) for n in left)
        chosen[best] = round(float(adds), DIGITS)
        left.remove(best)
        np.maximum(overlap, likeness[best], out=overlap)
    return chosen


def _aboutness(headline: str, text: str) -> float:
    """A headline is mostly about whom it names first."""
    if COMPANY in headline:
        return 1.0 if len(headline.partition(COMPANY)[0].split()) <= 6 else 0.8
    return 0.5 if COMPANY in text else OF_ANOTHER_COMPANY


def _centred(vectors: Matrix, centre: Matrix) -> Matrix:
    rows = vectors - centre
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6))


def _kernel(one: Matrix, other: Matrix) -> Matrix:
    return np.asarray(np.maximum(one @ other.T, 0) ** 2)
