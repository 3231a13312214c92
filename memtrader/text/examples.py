"""Picks the answered examples that a few-shot prompt shows."""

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
"""For each label."""


class ExamplePicker:
    """`shots` of each label. Texts that have none, such as those to summarize, count as one label."""

    def __init__(self, groups: Sequence[Sequence[Item]], shots: int, seed: int = 0, embed: Embed | None = None) -> None:
        """With `embed`, a text gets the examples most like it. Without, all texts share one random draw."""
        self._random = random.Random(seed)
        self._groups = [self._random.sample(list(group), len(group)) for group in groups]
        self._random.shuffle(self._groups)
        self._shots = shots
        self._embed = embed
        self._vectors = [np.array(embed([item.text for item in group])) for group in self._groups] if embed else []

    def anchors(self) -> list[Item]:
        """Equally many texts of each label, from the end of the draw."""
        count = min(ANCHORS, *map(len, self._groups))
        return [item for group in self._groups for item in group[-count:]]

    def for_each(self, items: Sequence[Item]) -> list[list[Item]]:
        """A text is never its own example, which would give its answer away."""
        if not self._embed:
            return list(map(self._drawn, items))
        vectors = self._embed([item.text for item in items])
        return [self._nearest(item, vector) for item, vector in zip(items, vectors, strict=True)]

    def _nearest(self, item: Item, vector: Vector) -> list[Item]:
        """The most similar comes last, next to the text."""
        scored: list[tuple[float, Item]] = []
        for group, vectors in zip(self._groups, self._vectors, strict=True):
            likeness = vectors @ vector
            others = (n for n in np.argsort(-likeness, kind="stable") if not same_text(group[n], item))
            scored += [(float(likeness[n]), group[n]) for n in islice(others, self._shots)]
        return [example for _, example in sorted(scored, key=lambda pair: pair[0])]

    def _drawn(self, item: Item) -> list[Item]:
        """The labels take turns."""
        others = ((example for example in group if not same_text(example, item)) for group in self._groups)
        return [example for turn in islice(zip_longest(*others), self._shots) for example in turn if example]


def same_text(one: Item, other: Item) -> bool:
    return essence(one.text) == essence(other.text)


def essence(text: str) -> str:
    return "".join(text.casefold().split())
