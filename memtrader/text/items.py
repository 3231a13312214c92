"""Reads the rows of a file as the texts and true answers of a task."""

import json
import logging
import re
from ast import literal_eval
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from memtrader.errors import ConfigError, DataError
from memtrader.tables.cells import Place, Record, Row, text_of
from memtrader.tables.columns import Columns, plain_name
from memtrader.tables.hub import PREFIX, hub_files
from memtrader.tables.lines import TAG
from memtrader.tables.nested import WORD_LISTS
from memtrader.text.sources import FileLayout, rows_of
from memtrader.text.tasks import Classification, Recognition, Summarization, Task

TEXTS = ("text", "sentence", "content", "body", "article", "news", "headline", "title", "tweet")
LABELS = ("label", "labels", "answer", "class", "category", "sentiment")
SUMMARIES = ("summary", "answer", "reference", "headline", "title")
WORD = re.compile(r"\w+(?:(?:[.&]|(?<=\d),(?=\d))\w+)*|['\u2019]s\b|\S")
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*\'"""
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Item:
    text: str
    context: Mapping[str, str] = field(default_factory=dict)
    answer: str = ""
    """The true label or reference summary of the text, if it is known."""
    words: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    """The true entity tag of each word, such as B-ORG."""
    place: Place = field(default=Place(Path(), 0))
    record: Record = field(default_factory=dict)
    """The whole row of the file that the item was read from."""


def read_items(source: str, task: Task | None, layout: FileLayout, answered: bool = False) -> list[Item]:
    """Read a file or hub dataset. `answered` requires a true answer in each row. With no task, any label is valid."""
    columns = _columns(task, layout, answered)
    paths = hub_files(source) if source.startswith(PREFIX) else [Path(source)]
    rows = [row for path in paths for row in rows_of(path, columns, layout, isinstance(task, Summarization))]
    filled = [n for n, (_, record) in enumerate(rows) if any(map(text_of, record.values()))]
    if not filled:
        raise DataError(f"{source} has no rows.")
    # A blank row keeps its position in the output, but is dropped from labelled data.
    rows = [rows[n] for n in filled] if answered else rows[: filled[-1] + 1]
    place, headings = rows[0][0], tuple(dict.fromkeys(heading for _, record in rows for heading in record))
    has = f"It has {', '.join(headings)[:200]}."
    if absent := columns.absent(headings):
        raise place.error(f"there is no column {absent[0]}. {has}")
    if "text" not in (candidates := columns.find(headings)):
        raise place.error(f"there is no text column. {has} Name it with --text-column.")
    heading_of = {name: _best(choices, rows) for name, choices in candidates.items()}
    for name, what in (("text", "texts"), ("answer", "true answers")):
        if candidates.get(name, ())[1:]:
            log.info("The %s of %s are read from its column %s.", what, source, heading_of[name])
    if answered and (heading_of.get("answer") in (None, heading_of.get("text"))):
        kind = {Summarization: "summary", Recognition: "tags"}.get(type(task), "label")
        raise place.error(f"there is no {kind} column. {has} Name the true answers with --label-column.")
    if lacking := [name for name in _context(task) if name not in heading_of]:
        raise place.error(f"there is no {lacking[0]} column, which this task reads. {has}")
    return [_item(place, record, heading_of, task, answered) for place, record in rows]


def label_in(item: Item, written: object, task: Classification) -> str:
    if label := task.label_of(text_of(written)):
        return label
    what = f"the label {text_of(written)[:60]!r} is unknown" if text_of(written) else "the label is missing"
    raise item.place.error(f"{what}. The labels are {', '.join(task.labels)}.")


def tags_in(item: Item, written: object) -> tuple[str, ...]:
    tags = _sequence(written)
    if len(tags) != len(item.words):
        raise item.place.error(f"there are {len(item.words)} words but {len(tags)} tags.")
    if odd := next((tag for tag in tags if not TAG.fullmatch(tag)), None):
        raise item.place.error(f"the tag {odd[:60]!r} is unknown. Tags are written O, B-ORG, I-ORG and so on.")
    return tags


def _context(task: Task | None) -> Sequence[str]:
    return task.context if isinstance(task, Classification) else ()


def _columns(task: Task | None, layout: FileLayout, answered: bool) -> Columns:
    texts: tuple[str, ...] = TEXTS
    answers: tuple[str, ...] = SUMMARIES if isinstance(task, Summarization) else LABELS
    if isinstance(task, Classification):
        answers = ("label", task.name, *task.columns, *LABELS)
        # In a task that judges answers to questions, the "answer" column holds the text and not the label.
        texts = (*TEXTS, "answer") if "question" in task.context else TEXTS
    elif isinstance(task, Recognition):
        texts, answers = (*WORD_LISTS, *TEXTS), ("tags", "nertags", "labels", "label")
    spellings = {"text": texts, "answer": answers if answered else (), **{name: (name,) for name in _context(task)}}
    chosen = {"text": layout.text_column, "answer": layout.answer_column if answered else None}
    named = [plain_name(name) for name in (layout.text_column, layout.answer_column, layout.predictions) if name]
    if len(set(named)) < len(named):
        raise ConfigError("The texts, the true answers and the predictions each need a column of their own.")
    return Columns(
        {name: [s for s in dict.fromkeys(map(plain_name, raw)) if s not in named] for name, raw in spellings.items()},
        needs=[[["text"]]],
        lacking=f"column {layout.text_column}" if layout.text_column else "text column (name it with --text-column)",
        chosen={name: heading for name, heading in chosen.items() if heading},
        is_prose=True,
    )


def _best(headings: Sequence[str], rows: Sequence[Row]) -> str:
    """Choose the first of the candidate columns that is at least half filled, to be used for every row."""
    return min(headings, key=lambda heading: 2 * sum(bool(text_of(row.get(heading))) for _, row in rows) < len(rows))


def _item(place: Place, record: Record, heading_of: Mapping[str, str], task: Task | None, answered: bool) -> Item:
    written, truth = record.get(heading_of["text"]), record.get(heading_of.get("answer", ""))
    if isinstance(written, dict):
        raise place.error(f"{heading_of['text']} holds an object, where a text was expected.")
    text = text_of(written).encode(errors="replace").decode()  # JSON can hold an unpaired surrogate.
    context = {name: text_of(record.get(heading_of[name])) for name in _context(task)}
    item = Item(text, context, place=place, record=record)
    if isinstance(task, Recognition):
        is_split = answered or isinstance(written, list) or plain_name(heading_of["text"]) not in TEXTS
        words = _sequence(written) if is_split else tuple(WORD.findall(text))
        item = Item(" ".join(words) if is_split else text, words=words, place=place, record=record)
        return replace(item, tags=tags_in(item, truth)) if answered else item
    if not answered:
        return item
    answer = label_in(item, truth, task) if isinstance(task, Classification) else text_of(truth)
    if not answer:
        raise place.error(f"the {heading_of['answer']} is missing.")
    return replace(item, answer=answer)


def _sequence(value: object) -> tuple[str, ...]:
    """Parse a cell that holds a list: a real one, JSON, a Python or numpy repr, or words separated by spaces."""
    if isinstance(value, str) and re.fullmatch(rf"\[(?:\s*(?:{_QUOTED}),?)+\s*\]", value):
        with suppress(ValueError, SyntaxError):
            value = [json.loads(part) if part[0] == '"' else literal_eval(part) for part in re.findall(_QUOTED, value)]
    return tuple(map(text_of, value)) if isinstance(value, list) else tuple(text_of(value).split())
