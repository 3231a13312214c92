"""Splits and shortens text at its natural joints."""

import re
from collections.abc import Callable, Iterator

from memtrader.prompts import estimate_tokens

# It begins with the space and then looks back, since a pattern that begins by looking back is tried at every character.
_BOUNDARY = re.compile(
    r"\s(?:(?<=[.!?]\s)(?<!\b[A-Za-z]\.\s)(?<!\b(?:[Ii]nc|[Ll]td|Mrs)\.\s)(?<!\b(?:vs|Co|Mr|Ms)\.\s)"
    r"(?<!\b[Aa]pprox\.\s)\s*|(?<=\n)\n*)"
)


def sentences(text: str) -> list[str]:
    return [sentence.strip() for sentence in _BOUNDARY.split(text) if sentence.strip()]


def each_sentence(text: str, change: Callable[[str], str]) -> str:
    """The text with each sentence changed, and the space between them as it was."""
    gaps = [*_BOUNDARY.findall(text), ""]
    return "".join(change(sentence) + gap for sentence, gap in zip(_BOUNDARY.split(text), gaps, strict=True))


def chunks(text: str, tokens: int) -> list[str]:
    """The whole text, in pieces of at most `tokens` that end with a sentence where they can."""
    pieces: list[list[str]] = []
    room = 0
    for part in _parts(text, tokens):
        size = estimate_tokens(" " + part)
        if size > room:
            pieces.append([])
            room = tokens
        pieces[-1].append(part)
        room -= size
    return [" ".join(piece) for piece in pieces]


def opening(text: str, tokens: int) -> str:
    """The whole text if it fits, or else its first piece."""
    return text if estimate_tokens(text) <= tokens else chunks(text, tokens)[0]


def excerpt(text: str, characters: int) -> str:
    """The text's start, marked as cut if it is."""
    if len(text) <= characters:
        return text
    return text[:characters].rsplit(" ", 1)[0].rstrip(",;:. ") + "..."


def _parts(text: str, tokens: int) -> Iterator[str]:
    """Sentences; the words of a sentence that is too long; slices of a word that is."""
    step = max(1, tokens // 4)
    for sentence in sentences(text):
        if estimate_tokens(sentence) < tokens:
            yield sentence
            continue
        for word in sentence.split():
            yield from (word[start : start + step] for start in range(0, len(word), step))
