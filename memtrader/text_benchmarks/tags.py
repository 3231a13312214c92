"""Converts between two forms of named entities: spans of words, and a BIO tag on each word."""

from collections.abc import Sequence
from typing import NamedTuple

OUTSIDE = "O"


class EntitySpan(NamedTuple):
    kind: str
    start: int
    end: int
    """The index just after the entity's last word."""


def spans(tags: Sequence[str]) -> list[EntitySpan]:
    """Return the entities that the tags mark. As in CoNLL's scorer, an `I-` tag with no open entity starts one."""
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
    """Return a BIO tag for each of `length` words. Every entity starts with a `B-` tag."""
    tags = [OUTSIDE] * length
    for kind, start, end in entities:
        tags[start:end] = [f"B-{kind}", *[f"I-{kind}"] * (end - start - 1)]
    return tags
