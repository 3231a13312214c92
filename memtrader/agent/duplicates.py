"""Tells duplicates and near-duplicates of a story from news that only sounds alike."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

from memtrader.text.antonyms import Antonyms
from memtrader.text.figures import unsupported_numbers

CLOSE = 0.7
"""The least similarity at which two headlines that share a figure can be near-duplicates."""
CLOSER = 0.86
"""The least similarity at which two headlines without figures can be near-duplicates."""
_TURN = re.compile(
    r"\b(?:may|might|could|talks|consider\w*|rumou?r\w*|abandon\w*|cancel\w*|scrap\w*|delay\w*|(?:is|was) \w+ed by)\b",
    re.I,
)
"""Matches words that say an event is only possible, is called off, or is done to the company and not by it."""
_PHASES = [
    re.compile(rf"\b(?:{words})\b", re.I)
    for words in ("will", "beg[iau]n(?:s|ning)?|start(?:s|ed|ing)?", "end(?:s|ed)|complete[sd]|finishe[sd]|is over")
]
"""Match the words that say an event is to come, has begun or is over."""
_NEGATION = re.compile(
    r"\b(?:not?|never|neither|nor|without|cannot|denie[sd]|deny|fail(?:s|ed)?)\b|n['\u2019]t\b", re.I
)
_FIGURE = re.compile(r"\d|^(?:first|second|third|fourth)$")
_WORD = re.compile(r"\b[^\W\d_]+")
_WORD_OR_NUMBER = re.compile(r"[^\W\d]\w*|(?:(?<!\w)[+-])?\d+(?:[.,]\d+)*")
_WIRES = r"(?:reuters|bloomberg(?: news)?|ap|afp|cnbc|wsj|benzinga|marketwatch|yahoo finance|business wire|pr newswire)"
_LABELS = r"(?:updated?(?: \d)?|breaking(?: news)?|exclusive|brief|just in|alert)"
_HEADING = re.compile(rf"{_LABELS}\s*[:-]", re.I)
# Each alternative begins with a literal character, which lets the regex engine skip ahead.
_WRAPPING = re.compile(
    rf"\((?i:{_WIRES}|{_LABELS}|(?:nasdaq|nyse): ?\w+)\)|'[sS]\b|\u2019[sS]\b|"
    + "|".join(rf"{dash} ?(?i:{_WIRES})\b" for dash in ("-", r"\|", "\u2013", "\u2014"))
)
_FILLER = {"a", "an", "the", "its", "that", "inc", "corp", "ltd", "plc"}


@lru_cache(maxsize=4096)
def essence(text: str) -> tuple[str, ...]:
    """Return a text's words without case, punctuation, articles and wire labels.

    Two texts with the same result are exact duplicates. Any other difference may be news, since one added word can
    turn a story around.
    """
    body = text[heading.end() :] if (heading := _HEADING.match(text)) else text
    words = _WORD_OR_NUMBER.findall(_WRAPPING.sub(" ", body).replace("%", " percent").casefold())
    return tuple(word for word in words if word not in _FILLER)


@dataclass
class CommonWords:
    """The words that are not names: the `known` ones, and any that the texts spell in lower case."""

    known: Set[str]
    texts: Sequence[str]
    company: str

    def __contains__(self, word: object) -> bool:
        return word in self._words

    @cached_property
    def _words(self) -> Set[str]:
        return (self.known | common_words(self.texts)) - common_words([self.company.lower()])


def is_near_duplicate(one: str, other: str, similarity: float, common: Container[str]) -> bool:
    """Tell whether two similar texts are the same story. In doubt they are not.

    Embeddings hardly notice a figure, a name or a negation, so those are compared separately. `common` words are not
    taken for names, though a headline may give them a capital.
    """
    if similarity < CLOSE or (similarity < CLOSER and not _figures(one)):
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
    """Return the words that any of the texts spells in lower case, without a plural s."""
    return {word.removesuffix("s") for word in set(_WORD.findall(" ".join(texts))) if word.islower()}


@lru_cache(maxsize=4096)
def _figures(text: str) -> list[str]:
    return [word for word in essence(text) if _FIGURE.search(word)] + re.findall("[$€£¥]", text)


@lru_cache(maxsize=4096)
def _directions(text: str) -> tuple[int, int, Counter[bool], list[bool]]:
    antonyms = _antonyms()
    ways = Counter(antonyms.is_upward(word[0]) for word in antonyms.find(text))
    return len(_NEGATION.findall(text)), len(_TURN.findall(text)), ways, [bool(p.search(text)) for p in _PHASES]


def names_in(text: str, common: Container[str]) -> list[str]:
    capitalised = (word for word in _WORD.findall(text) if not word.islower() and not _antonyms().knows(word))
    return [word for word in capitalised if word.lower().removesuffix("s") not in common]


def _stems(text: str) -> list[str]:
    return [word.removesuffix("s") for word in essence(text)]


@cache
def _antonyms() -> Antonyms:
    return Antonyms.load()
