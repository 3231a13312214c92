"""Entities as spans of words, and as a tag on each word."""

from collections.abc import Sequence
from typing import NamedTuple

OUTSIDE = "O"


class EntitySpan(NamedTuple):
    kind: str
    start: int
    end: int
    """The position after its last word."""


def spans(tags: Sequence[str]) -> list[EntitySpan]:
    """As CoNLL's scorer reads them: an `I-` tag opens an entity too, unless one of its kind is open."""
    entities: list[EntitySpan] = []
    is_open = False
    for n, tag in enumerate(tags):
        mark, _, kind = tag.partition("-")
        if mark in ("I", "E", "L") and is_open and entities[-1].kind == kind:
            entities[-1] = entities[-1]._replace(end=n + 1)
        elif kind:
            entities.append(EntitySpan(kind, n, n + 1))
        is_open = mark in ("B", "I") and bool(kind)
    return entities


def tags_of(entities: Sequence[EntitySpan], length: int) -> list[str]:
    """Each entity opens with `B-`."""
    tags = [OUTSIDE] * length
    for kind, start, end in entities:
        tags[start:end] = [f"B-{kind}", *[f"I-{kind}"] * (end - start - 1)]
    return tags
