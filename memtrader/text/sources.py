"""The rows of any file that holds texts: a table, a file of lines, or one document."""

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
class Layout:
    """What the user says about a file."""

    text_column: str | None = None
    answer_column: str | None = None
    sheet: str | None = None
    predictions: str | None = None
    """A column of a model's answers, which is then neither the text nor the truth."""


def rows_of(path: Path, columns: Columns, layout: Layout, is_document: bool) -> Iterator[Row]:
    """A text file with no header that fits is plain text, unless its name or the user says that it is a table."""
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
    """Prose has a space after a comma, and may open with a title such as NEWS."""
    first = read_text(path).lstrip().partition("\n")[0].strip()
    headings = tuple(heading.strip(' "') for heading in re.split(r"[,;|](?! )|\t", first))
    return columns.fits(headings) and (len(headings) > 1 or headings == ("text",))


def _named(value: object, names: Sequence[str]) -> object:
    if isinstance(value, list):
        return [_named(part, names) for part in value]
    return names[value] if isinstance(value, int) and 0 <= value < len(names) else value
