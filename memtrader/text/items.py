"""Reads a table, a file with one text per line or a single document as the texts and true answers of a task."""

import json
import logging
import re
from ast import literal_eval
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from memtrader.errors import ConfigError, DataError
from memtrader.market.markup import too_deep
from memtrader.market.reading.filings import page_text
from memtrader.tables.cells import Place, Record, Row, text_of
from memtrader.tables.columns import Columns, plain_name
from memtrader.tables.files import Form, form_of, read_text
from memtrader.tables.hub import PREFIX, class_names, hub_files
from memtrader.tables.nested import WORD_LISTS
from memtrader.tables.table import Table
from memtrader.text.tasks import Classification, Recognition, Summarization, Task

TAG = re.compile(r"O|[BIESLU]-\S+")
_LABELLED = re.compile(r"(.*\S) ?@([a-z]+)", re.IGNORECASE)
_PHRASEBANK_LABELS = ("positive", "negative", "neutral")
PlacedLine = tuple[Place, str]
TABLE_ENDINGS = (".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet")
TEXTS = ("text", "sentence", "content", "body", "article", "news", "headline", "title", "tweet")
LABELS = ("label", "labels", "answer", "class", "category", "sentiment")
SUMMARIES = ("summary", "answer", "reference", "headline", "title")
WORD = re.compile(r"\w+(?:(?:[.&]|(?<=\d),(?=\d))\w+)*|['\u2019]s\b|\S")
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*\'"""
log = logging.getLogger(__name__)


def headerless_rows(path: Path) -> Iterator[Row] | None:
    """Return the rows of a PhraseBank or CoNLL file, or None if the file is neither."""
    lines = _lines(path)
    top = [line for _, line in lines if line and not _is_remark(line)][:50]
    if 2 * sum(line.rpartition("@")[2].lower() in _PHRASEBANK_LABELS for line in top) > len(top):
        return _phrasebank_rows(lines)
    if 2 * sum(len(cells := line.split()) > 1 and bool(TAG.fullmatch(cells[-1])) for line in top) > len(top):
        return _conll_rows(lines)
    return None


def plain_rows(path: Path) -> Iterator[Row]:
    return ((place, {"text": line}) for place, line in _lines(path) if line)


def _lines(path: Path) -> list[PlacedLine]:
    lines = read_text(path).split("\n")
    return [(Place(path, number), line.strip("\ufeff").strip()) for number, line in enumerate(lines, start=1)]


def _is_remark(line: str) -> bool:
    return line.startswith("-DOCSTART-") or (line.startswith("#") and not TAG.fullmatch(line.split()[-1]))


def _phrasebank_rows(lines: list[PlacedLine]) -> Iterator[Row]:
    for place, line in lines:
        if match := _LABELLED.fullmatch(line):
            yield place, {"text": match[1], "label": match[2]}
        elif line:
            raise place.error("the line does not end in @ and a label, as the others do.")


def _conll_rows(lines: list[PlacedLine]) -> Iterator[Row]:
    """Yield a row of tokens and tags for each sentence. The token is a line's first column, and the tag its last."""
    sentence: list[tuple[Place, list[str]]] = []
    for place, line in (*lines, (lines[-1][0], "")):
        if line and not _is_remark(line):
            cells = line.split()
            if len(cells) < 2 or not TAG.fullmatch(cells[-1]):
                raise place.error(f"a word and a tag such as O or B-ORG were expected, not {line[:60]!r}.")
            sentence.append((place, cells))
        elif sentence and not line:
            yield sentence[0][0], {"tokens": [c[0] for _, c in sentence], "tags": [c[-1] for _, c in sentence]}
            sentence = []


@dataclass(frozen=True)
class FileLayout:
    """The columns and the worksheet that the user has named for a file of texts."""

    text_column: str | None = None
    answer_column: str | None = None
    sheet: str | None = None
    predictions: str | None = None
    """The column that holds a model's predictions, which is never taken for the text or the true answer."""


def rows_of(path: Path, columns: Columns, layout: FileLayout, is_document: bool) -> Iterator[Row]:
    """Yield a file's rows. With no known header it is plain text, unless its suffix or `layout` implies a table."""
    form, ending = form_of(path), path.suffix.lower()
    if layout.sheet and form is not Form.WORKBOOK and ending != ".xlsx":
        raise ConfigError(f"{path} is no workbook, so it has no sheet {layout.sheet}.")
    is_text = form is Form.DELIMITED or (form is Form.MARKUP and ending in (".txt", ".md"))
    if is_text and (rows := headerless_rows(path)):
        yield from rows
    elif is_document and ending in (".htm", ".html"):
        if problem := too_deep(html := read_text(path)):
            raise DataError(f"{path}: {problem}")
        yield Place(path, 1), {"text": page_text(html)}
    elif is_text and ending not in TABLE_ENDINGS and not layout.text_column and not has_header(path, columns):
        yield from [(Place(path, 1), {"text": read_text(path)})] if is_document else plain_rows(path)
    else:
        names = class_names(path) if form is Form.PARQUET else {}
        for place, record in Table(path, columns, layout.sheet):
            yield place, {key: _named(value, names[key]) if key in names else value for key, value in record.items()}


def has_header(path: Path, columns: Columns) -> bool:
    """Return whether a file starts with a table header, and not with prose or a one-word title such as NEWS."""
    first = read_text(path).lstrip().partition("\n")[0].strip()
    headings = tuple(heading.strip(' "') for heading in re.split(r"[,;|](?! )|\t", first))
    return columns.fits(headings) and (len(headings) > 1 or headings == ("text",))


def _named(value: object, names: Sequence[str]) -> object:
    if isinstance(value, list):
        return [_named(part, names) for part in value]
    return names[value] if isinstance(value, int) and 0 <= value < len(names) else value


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
