"""Finds named entities: an encoder tags each word, and a language model lists names that are then looked up."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from memtrader.llm.backend import Generation
from memtrader.llm.client import Answer, Client
from memtrader.llm.replies import InvalidReplyError, json_object, object_schema
from memtrader.prompts import Message, Templates
from memtrader.text.classify import ExamplePicker, essence
from memtrader.text.items import Item

OUTSIDE = "O"
KINDS = {"people": "PER", "organizations": "ORG", "places": "LOC", "other_names": "MISC"}
PIECE = 80
"""The most words in one request to a language model. A longer text is split into pieces."""
MOST_NAMES = 12
"""The most names of one kind in a reply. A small model would otherwise repeat a name up to its output limit."""
SCHEMA = object_schema({key: {"type": "array", "items": {"type": "string"}, "maxItems": MOST_NAMES} for key in KINDS})
Names = list[tuple[str, str]]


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


@dataclass(frozen=True)
class Tagging:
    tags: list[str]
    invented: list[str]
    """The names that the model listed but that do not occur in the text."""


@dataclass(frozen=True)
class Recognizer:
    client: Client
    templates: Templates
    examples: ExamplePicker | None = None

    def read(self, items: Sequence[Item]) -> list[Answer[Tagging]]:
        if self.client.is_encoder:
            requests = [Generation((Message("user", json.dumps(item.words)),)) for item in items]
            return self.client.write_json(
                "entities", requests, [lambda text: Tagging(json.loads(text), [])] * len(items)
            )
        shown = self.examples.for_each(items) if self.examples else [[] for _ in items]
        pieces = [list(_pieces(item)) for item in items]
        pairs = zip(pieces, shown, strict=True)
        requests = [self._request(piece, examples) for parts, examples in pairs for piece in parts]
        answers = iter(self.client.write_json("entities", requests, [_names] * len(requests)))
        return [_joined(parts, [next(answers) for _ in parts]) for parts in pieces]

    def _request(self, piece: Item, examples: Sequence[Item]) -> Generation:
        openings = [next(_pieces(example)) for example in examples]
        answered = [(example.text, _as_reply(example)) for example in openings]
        return Generation(self.templates.prompt("entities", text=piece.text, examples=answered), SCHEMA)


def with_and_without_entities(items: Sequence[Item]) -> list[list[Item]]:
    """Split the items into those with entities and those without, so that the prompt can show examples of both."""
    groups = ([item for item in items if bool(spans(item.tags)) == has_some] for has_some in (True, False))
    return [group for group in groups if group]


def _pieces(item: Item) -> Iterator[Item]:
    """Split a long text into pieces of at most `PIECE` words, ending at punctuation where possible."""
    start, words = 0, item.words
    if len(words) <= PIECE:
        yield item
        return
    while start < len(words):
        end = start + PIECE
        if end < len(words):
            end = next(
                (n + 1 for mark in ".;," for n in range(end - 1, start + PIECE // 4, -1) if words[n] == mark), end
            )
        yield replace(item, text=" ".join(words[start:end]), words=words[start:end], tags=item.tags[start:end])
        start = end


def _as_reply(example: Item) -> str:
    entities = [(kind, " ".join(example.words[start:end])) for kind, start, end in spans(example.tags)]
    lists = {key: list(dict.fromkeys(name for tag, name in entities if tag == kind)) for key, kind in KINDS.items()}
    return json.dumps(lists, ensure_ascii=False)


def _names(text: str) -> Names:
    reply = json_object(text)
    lists = [reply.get(key, []) for key in KINDS]
    is_listed = all(isinstance(names, list) and all(isinstance(name, str) for name in names) for names in lists)
    if not is_listed or not reply.keys() & KINDS.keys():
        raise InvalidReplyError(f"the reply must have the keys {', '.join(KINDS)}, each with a list of names")
    return [(kind, name) for kind, names in zip(KINDS.values(), lists, strict=True) for name in names if name.strip()]


def _joined(pieces: Sequence[Item], answers: Sequence[Answer[Names]]) -> Answer[Tagging]:
    exchanges = tuple(exchange for answer in answers for exchange in answer.exchanges)
    if problem := next((answer.problem for answer in answers if answer.problem), None):
        return Answer(None, exchanges, problem)
    parts = [_located(piece.words, answer.value or []) for piece, answer in zip(pieces, answers, strict=True)]
    return Answer(Tagging([t for p in parts for t in p.tags], [n for p in parts for n in p.invented]), exchanges)


def _located(words: Sequence[str], names: Names) -> Tagging:
    """Tag every occurrence of the listed names. Where names overlap, the longest wins, and then the first listed."""
    plain, located, taken, invented = list(map(essence, words)), [], set[int](), []
    for kind, name in sorted(names, key=lambda pair: -len(pair[1])):
        bare = "".join(name.split())
        # Case tells "Target" from "a target", so an exact match is tried before one that ignores case.
        spellings = ((words, bare), (plain, essence(name)))
        tries = ((side, form) for side, spelling in spellings for form in (spelling, spelling.rstrip(".")))
        places: list[tuple[int, int]] = next(filter(None, (list(_places(*attempt)) for attempt in tries)), [])
        invented += [] if places or essence(name) in "".join(plain) else [name]
        for start, end in places:
            if taken.isdisjoint(range(start, end)):
                taken.update(range(start, end))
                located.append(EntitySpan(kind, start, end))
    return Tagging(tags_of(located, len(words)), list(dict.fromkeys(invented)))


def _places(words: Sequence[str], name: str) -> Iterator[tuple[int, int]]:
    for start in range(len(words)):
        joined = ""
        for end in range(start, len(words)):
            joined += words[end]
            if joined == name:
                yield start, end + 1
            if not name.startswith(joined) or joined == name:
                break
