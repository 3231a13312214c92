"""Picks the labelled examples that a few-shot prompt shows."""

import random
from collections.abc import Callable, Sequence
from itertools import islice, zip_longest
from typing import Literal

import numpy as np

from memtrader.llm.embeddings import Vector
from memtrader.text.items import Item

Picking = Literal["random", "similar"]
Embed = Callable[[Sequence[str]], Sequence[Vector]]
ANCHORS = 6
"""The most texts of each label that are used to measure a model's label bias."""


class ExamplePicker:
    """Picks `shots` examples from each label's group. Unlabelled texts, such as those to summarize, are one group."""

    def __init__(self, groups: Sequence[Sequence[Item]], shots: int, seed: int = 0, embed: Embed | None = None) -> None:
        """Pass `embed` to give each text its most similar examples. Otherwise all texts share one random draw."""
        self._random = random.Random(seed)
        self._groups = [self._random.sample(list(group), len(group)) for group in groups]
        self._random.shuffle(self._groups)
        self._shots = shots
        self._embed = embed
        self._vectors = [np.array(embed([item.text for item in group])) for group in self._groups] if embed else []

    def anchors(self) -> list[Item]:
        """Return equally many texts of each label, from the end of the shuffle, for measuring label bias."""
        count = min(ANCHORS, *map(len, self._groups))
        return [item for group in self._groups for item in group[-count:]]

    def for_each(self, items: Sequence[Item]) -> list[list[Item]]:
        """Return the examples for each item. An item is never its own example, which would reveal its answer."""
        if not self._embed:
            return list(map(self._drawn, items))
        vectors = self._embed([item.text for item in items])
        return [self._nearest(item, vector) for item, vector in zip(items, vectors, strict=True)]

    def _nearest(self, item: Item, vector: Vector) -> list[Item]:
        """Return each label's examples that are most similar to the item, with the most similar last."""
        scored: list[tuple[float, Item]] = []
        for group, vectors in zip(self._groups, self._vectors, strict=True):
            likeness = vectors @ vector
            others = (n for n in np.argsort(-likeness, kind="stable") if not same_text(group[n], item))
            scored += [(float(likeness[n]), group[n]) for n in islice(others, self._shots)]
        return [example for _, example in sorted(scored, key=lambda pair: pair[0])]

    def _drawn(self, item: Item) -> list[Item]:
        """Return the randomly drawn examples for an item, alternating between the labels."""
        others = ((example for example in group if not same_text(example, item)) for group in self._groups)
        return [example for turn in islice(zip_longest(*others), self._shots) for example in turn if example]


def same_text(one: Item, other: Item) -> bool:
    return essence(one.text) == essence(other.text)


def essence(text: str) -> str:
    return "".join(text.casefold().split())
