"""Chooses which of a day's news items are worth remembering."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import filterfalse

_WORD = re.compile(r"[^\W\d]\w*|(?:(?<!\w)[+-])?\d+(?:[.,]\d+)*")
_WIRES = r"(?:reuters|bloomberg(?: news)?|ap|afp|cnbc|wsj|benzinga|marketwatch|yahoo finance|business wire|pr newswire)"
_LABELS = r"(?:updated?(?: \d)?|breaking(?: news)?|exclusive|brief|just in|alert)"
_HEADING = re.compile(rf"{_LABELS}\s*[:-]", re.I)
# Each way begins with a plain character, so that the search skips to those.
_WRAPPING = re.compile(
    rf"\((?i:{_WIRES}|{_LABELS}|(?:nasdaq|nyse): ?\w+)\)|'[sS]\b|\u2019[sS]\b|"
    + "|".join(rf"{dash} ?(?i:{_WIRES})\b" for dash in ("-", r"\|", "\u2013", "\u2014"))
)
_FILLER = {"a", "an", "the", "its", "that", "inc", "corp", "ltd", "plc"}
_RESULTS = re.compile(
    r"\b(?:eps|earnings|revenues?|sales|profits?|net (?:income|loss)|margins?|results|guidance|outlook|q[1-4]|fy\d*)\b",
    re.I,
)
_VERDICT = re.compile(r"\b(?:beats?|miss(?:es|ed)?|tops?|raises?|cuts?|lowers?|sees|guidance|vs|yoy)\b", re.I)
_RATING = re.compile(r"\b(?:price target|maintains|reiterates|analysts?)\b", re.I)
_LISTING = re.compile(r"\b(?:stocks|here are|to watch|final trades|invested in|briefing|podcast|quiz|guide to)\b", re.I)


@lru_cache(maxsize=256)
def essence(text: str) -> tuple[str, ...]:
    """What repeats of one story share: its words, apart from case, punctuation, articles and wire labels.

    Any other difference may be news, since one added word can turn a story around.
    """
    body = text[heading.end() :] if (heading := _HEADING.match(text)) else text
    return tuple(filterfalse(_FILLER.__contains__, _words(_WRAPPING.sub(" ", body).replace("%", " percent"))))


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
