"""Reads rows of text from a table, from a file with one text per line, or from a single document."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from memtrader.errors import ConfigError, DataError
from memtrader.market.markup import too_deep
from memtrader.market.reading.filings import page_text
from memtrader.tables.cells import Place, Row
from memtrader.tables.columns import Columns
from memtrader.tables.files import Form, form_of, read_text
from memtrader.tables.hub import class_names
from memtrader.tables.lines import headerless_rows, plain_rows
from memtrader.tables.table import Table

TABLE_ENDINGS = (".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet")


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
