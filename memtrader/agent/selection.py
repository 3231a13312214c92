"""Chooses which of a day's news items are worth remembering."""

import re
from collections.abc import Sequence

_WORD = re.compile(r"[+-]?\d+(?:[.,]\d+)*|\w+")
_NEGATIONS = {"no", "not", "never", "t", "without", "denies", "denied", "fails", "failed", "false"}
_RESULTS = re.compile(
    r"\b(?:eps|earnings|revenues?|sales|profits?|net (?:income|loss)|margins?|results|guidance|outlook|q[1-4]|fy\d*)\b",
    re.I,
)
_VERDICT = re.compile(r"\b(?:beats?|miss(?:es|ed)?|tops?|raises?|cuts?|lowers?|sees|guidance|vs|yoy)\b", re.I)
_RATING = re.compile(r"\b(?:price target|maintains|reiterates|analysts?)\b", re.I)
_LISTING = re.compile(r"\b(?:stocks|here are|to watch|final trades|invested in|briefing|podcast|quiz|guide to)\b", re.I)


def distinct(texts: Sequence[str]) -> list[int]:
    """The positions of the texts that repeat no earlier one.

    A repeat differs only in case, punctuation or a few added words. One with other numbers, a swapped word or an
    added negation may say something new, so it stays.
    """
    kept: dict[tuple[str, ...], list[list[str]]] = {}
    positions = []
    for position, words in enumerate(map(_words, texts)):
        alike = kept.setdefault(tuple(w for w in words if w[-1].isdigit() or w in _NEGATIONS), [])
        if not any(_extends(*sorted((words, other), key=len)) for other in alike):
            alike.append(words)
            positions.append(position)
    return positions


def leading(headlines: Sequence[str], names: Sequence[str], count: int) -> list[int]:
    """The positions of up to `count` headlines, best first: results and guidance, then whatever adds most variety."""
    company = re.compile("|".join(rf"\b{re.escape(name)}\b" for name in names), re.IGNORECASE)
    worth = {position: _worth(headline, company) for position, headline in enumerate(headlines)}
    words = [set(_words(headline)) for headline in headlines]
    overlap = dict.fromkeys(worth, 0.0)
    chosen: list[int] = []
    while overlap and len(chosen) < count:
        best = max(overlap, key=lambda position: worth[position] - 2 * overlap[position])
        chosen.append(best)
        del overlap[best]
        for position in overlap:
            shared = len(words[position] & words[best]) / max(1, len(words[position] | words[best]))
            overlap[position] = max(overlap[position], shared)
    return chosen


def _worth(headline: str, company: re.Pattern[str]) -> float:
    worth = 0.0
    if _RESULTS.search(headline):
        worth += 2.5 if _VERDICT.search(headline) and re.search(r"\d", headline) else 1.0
    if company.search(headline):
        worth += 1.5
    if _RATING.search(headline):
        worth -= 0.5
    if _LISTING.search(headline):
        worth -= 1.0
    return worth


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _extends(shorter: list[str], longer: list[str]) -> bool:
    rest = iter(longer)
    return len(shorter) >= 0.7 * len(longer) and all(word in rest for word in shorter)
