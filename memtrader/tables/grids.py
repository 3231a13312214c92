"""Reads delimited text and workbooks: finds the header under any title rows, and names each row's values."""

import csv
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, TextIO

from memtrader.errors import DataError
from memtrader.tables.cells import Place, Row, text_of
from memtrader.tables.columns import Columns
from memtrader.tables.files import LARGEST_PIECE, MB, open_text

SEPARATORS = ",;\t|"
NO_SEPARATOR = "\0"
HEADER_WITHIN = 30
LONGEST_LINE = 16 * MB
UNCLOSED = "a quote opens here and is not closed in its row. Close it, or write it twice."
INDEX = "index"
"""The heading that is given to an unnamed first column, which is how pandas saves its index."""
GridRow = tuple[Place, Sequence[Any]]


def separator_of(path: Path, columns: Columns, encoding: str) -> str:
    """Return the separator with which the file's header has the wanted columns, or raise DataError."""
    seen, first_error = [], None
    for separator in SEPARATORS:
        top: list[GridRow] = []
        try:
            with open_text(path, encoding) as file:
                top.extend(islice(_split(path, file, separator), HEADER_WITHIN))
        except DataError as error:  # Under a wrong separator, quotes seem out of place.
            first_error = first_error or (None if top else error)
        if header := _header(top, columns):
            return NO_SEPARATOR if columns.is_prose and len(header[1]) == 1 else separator
        seen += [cells for _, cells in top[:5]]
    raise first_error or _misfit(path, columns, seen)


def delimited_rows(path: Path, columns: Columns, separator: str, encoding: str) -> Iterator[Row]:
    with open_text(path, encoding) as file:
        lines = _split(path, file, separator, columns.is_prose)
        yield from _named(list(islice(lines, HEADER_WITHIN)), lines, columns)


def workbook_rows(path: Path, columns: Columns, sheet: str | None) -> Iterator[Row]:
    import openpyxl

    try:
        _check_archive(path)
        with path.open("rb") as file:
            with warnings.catch_warnings(action="ignore"):
                book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                grids = {page.title: _sheet_lines(path, page, columns.is_prose) for page in book.worksheets}
                if sheet and sheet not in grids:
                    raise DataError(f"{path} has no sheet {sheet!r}, only {', '.join(grids)}.")
                tops = {name: list(islice(grids[name], HEADER_WITHIN)) for name in ([sheet] if sheet else grids)}
                fitting = [name for name, top in tops.items() if _header(top, columns)]
                if not fitting:
                    raise _misfit(path, columns, [cells for top in tops.values() for _, cells in top[:5]])
                if len(fitting) > 1:
                    raise DataError(f"{path} has data on the sheets {', '.join(fitting)}. Name one with --sheet.")
                yield from _named(tops[fitting[0]], grids[fitting[0]], columns)
    except DataError:
        raise
    except Exception as error:  # A damaged workbook fails in whatever part of the library meets it first.
        raise DataError(f"{path} is a damaged workbook ({error}). Save it again, or as CSV.") from error


def _check_archive(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if not any(name.startswith("xl/") for name in archive.namelist()):
            raise DataError(f"{path} is a zip archive, but no .xlsx workbook. Unpack it, or save it as .xlsx or CSV.")
        if sum(part.file_size for part in archive.infolist()) > LARGEST_PIECE:
            raise DataError(f"{path} unpacks to more than the limit of {LARGEST_PIECE // MB} MB. Save it as CSV.")


def _sheet_lines(path: Path, page: Any, keeps_blanks: bool) -> Iterator[GridRow]:
    page.reset_dimensions()  # Some programs record a wrong size, which would cut the sheet short.
    for number, cells in enumerate(page.iter_rows(values_only=True), start=1):
        if keeps_blanks or any(cell is not None and cell != "" for cell in cells):
            yield Place(path, number, "row"), ["" if cell is None else cell for cell in cells or [None]]


def _split(path: Path, file: TextIO, separator: str, keeps_blanks: bool = False) -> Iterator[GridRow]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    count = 0

    def physical_lines() -> Iterator[str]:
        nonlocal count
        while line := file.readline(LONGEST_LINE + 1):
            count += 1
            if len(line) > LONGEST_LINE:
                raise Place(path, count).error(f"the line is longer than the limit of {LONGEST_LINE // MB} MB.")
            yield line.strip("\ufeff\x1a")

    lines = physical_lines()
    for line in lines:
        place = Place(path, count)
        if '"' not in line:
            cells = line.split(separator)
        else:
            try:
                cells = next(csv.reader(chain([line], lines), delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error as error:
                if count > place.number or "end of data" in str(error):
                    raise place.error(UNCLOSED) from error
                cells = _with_stray_quotes(line, separator)
            if count > place.number and _has_swallowed_rows(cells, separator):
                raise place.error(UNCLOSED)
        cells = [cell.strip() for cell in cells]
        if any(cells) or (keeps_blanks and line.strip()):
            yield place, cells


def _has_swallowed_rows(cells: Sequence[str], separator: str) -> bool:
    """Return whether an unclosed quote has swallowed later rows, judging by lines in a value that start with a date."""
    shape = re.sub(r"\d+", r"\\d+", re.escape(cells[0] + separator))
    return shape.count("\\d") >= 3 and any(re.search(rf"\n{shape}", cell) for cell in cells[1:])


def _with_stray_quotes(line: str, separator: str) -> list[str]:
    """Split a line that is not valid CSV. Quotes around part of a value, as in `"Big" news`, are kept as text."""
    mark = re.escape(separator)
    values = re.findall(rf' *"((?:[^"]|"")*+)" *{mark}|([^{mark}]*){mark}', line.rstrip("\n") + separator)
    return [quoted.replace('""', '"') or bare for quoted, bare in values]


def _header(top: Sequence[GridRow], columns: Columns) -> tuple[int, list[str]] | None:
    """Find the header among the top rows. Return the index of its last row and the headings, or None."""
    rows = [[text_of(cell) for cell in cells] for _, cells in top]
    if columns.odd_header and (odd := columns.odd_header(rows)):
        return odd
    for n, row in enumerate(rows):
        # Among prose, a value such as "news" looks like a heading. Only shorter rows stand above a real one.
        if columns.is_prose and any(sum(map(bool, above)) >= max(1, sum(map(bool, row))) for above in rows[:n]):
            continue
        if columns.fits(tuple(row)):
            return n, row
        if not row[0] and columns.fits((INDEX, *row[1:])):
            return n, [INDEX, *row[1:]]
    return None


def _named(top: Sequence[GridRow], rest: Iterator[GridRow], columns: Columns) -> Iterator[Row]:
    last, headings = _header(top, columns) or (len(top) - 1, [])
    if problem := columns.check_header(headings):
        raise top[last][0].error(problem)
    repeats, width, body = [cells for _, cells in top[max(0, last - 2) : last + 1]], len(headings), top[last + 1 :]
    # A row number that has no heading, as R writes it, and as pandas does after saving a file twice.
    if body and all(len(c) == width + 1 and c[-1] != "" and re.fullmatch(r"\d{1,4}", str(c[0])) for _, c in body):
        headings, width = ["", *headings], width + 1
    for place, cells in chain(body, rest):
        if (cells in repeats and any(cells)) or (_is_comment(cells) and not columns.is_prose):
            continue
        if len(cells) > width and any(cell != "" for cell in cells[width:]):
            raise place.error(
                f"{len(cells)} values under {width} headings. Put quotes around values that hold the separator."
            )
        yield place, dict(zip(headings, cells if len(cells) >= width else chain(cells, repeat("")), strict=False))


def _is_comment(cells: Sequence[Any]) -> bool:
    """Return whether a row is a # comment, as opposed to a headline such as "#1 seller" with other cells beside it."""
    first = cells[0]
    return isinstance(first, str) and first[:1] == "#" and (first[1:2].isspace() or not any(cells[1:]))


def _misfit(path: Path, columns: Columns, rows: Sequence[Sequence[Any]]) -> DataError:
    if not rows:
        return columns.misfit(path, "It is empty.")
    # The header is the first row with the most names, as opposed to numbers and sentences.
    names = max(rows, key=lambda cells: sum(bool(re.fullmatch(r"[^\d,;\t|]{1,30}", text_of(c))) for c in cells))
    headings = [text_of(name) for name in names]
    return columns.misfit(path, f"It starts with {', '.join(headings)[:300]!r}.", headings)
