"""Tells a story that is told again from one that only sounds alike."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cache, cached_property

from memtrader.agent.selection import essence
from memtrader.text.antonyms import Antonyms
from memtrader.text.figures import unsupported_numbers

CLOSE = 0.7
"""The least likeness of two headlines that tell one story."""
CLOSER = 0.86
"""Likewise where they share no figure."""
_TURN = re.compile(
    r"\b(?:may|might|could|talks|consider\w*|rumou?r\w*|abandon\w*|cancel\w*|scrap\w*|delay\w*|(?:is|was) \w+ed by)\b",
    re.I,
)
"""What is only possible, is called off, or is done to the company and not by it."""
_NEGATION = re.compile(
    r"\b(?:not?|never|neither|nor|without|cannot|denie[sd]|deny|fail(?:s|ed)?)\b|n['\u2019]t\b", re.I
)
_FIGURE = re.compile(r"\d|^(?:first|second|third|fourth)$")
_WORD = re.compile(r"\b[^\W\d_]+")


@dataclass
class CommonWords:
    """Those that are `known`, or that the texts have in lower case. On most days nobody asks."""

    known: Set[str]
    texts: Sequence[str]
    company: str

    def __contains__(self, word: object) -> bool:
        return word in self._words

    @cached_property
    def _words(self) -> Set[str]:
        return (self.known | common_words(self.texts)) - common_words([self.company.lower()])


def is_repeat(one: str, other: str, likeness: float, common: Container[str]) -> bool:
    """Vectors hardly see a figure, a name or a negation, so those are compared apart. In doubt it is no repeat.

    `common` words are no names, though a headline may give them a capital.
    """
    if likeness < CLOSE or (likeness < CLOSER and not _figures(one)):
        return False
    if _figures(one) != _figures(other) or unsupported_numbers(one, other) or unsupported_numbers(other, one):
        return False
    stems, other_stems = set(_stems(one)), set(_stems(other))
    # Whoever changes a single word of a text, or only its order, means something by it.
    if _directions(one) != _directions(other) or max(len(stems - other_stems), len(other_stems - stems)) <= 1:
        return False
    names = {stem for text in (one, other) for word in names_in(text, common) for stem in _stems(word)}
    in_order = ([stem for stem in dict.fromkeys(_stems(text)) if stem in names] for text in (one, other))
    return next(in_order) == next(in_order)


def common_words(texts: Iterable[str]) -> set[str]:
    """Those that any of the texts has in lower case."""
    return {word.removesuffix("s") for word in set(_WORD.findall(" ".join(texts))) if word.islower()}


def _figures(text: str) -> list[str]:
    return [word for word in essence(text) if _FIGURE.search(word)] + re.findall("[$€£¥]", text)


def _directions(text: str) -> tuple[int, int, Counter[bool]]:
    antonyms = _antonyms()
    ways = Counter(antonyms.is_upward(word[0]) for word in antonyms.find(text))
    return len(_NEGATION.findall(text)), len(_TURN.findall(text)), ways


def names_in(text: str, common: Container[str]) -> list[str]:
    capitalised = (word for word in _WORD.findall(text) if not word.islower() and not _antonyms().knows(word))
    return [word for word in capitalised if word.lower().removesuffix("s") not in common]


def _stems(text: str) -> list[str]:
    return [word.removesuffix("s") for word in essence(text)]


@cache
def _antonyms() -> Antonyms:
    return Antonyms.load()
