"""Finds the header and the rows of a delimited file."""

import csv
import io
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from memtrader.errors import DataError
from memtrader.tables.files import plain_name, read_text

SEPARATORS = ",;\t|"
HEADER_WITHIN = 30
MISSING = {"", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none"}
Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Cell:
    path: Path
    line: int
    text: str

    @property
    def missing(self) -> bool:
        return self.text.casefold() in MISSING

    def error(self, cause: str) -> DataError:
        return DataError(f"{self.path}, line {self.line}: {cause}")


def read_table(
    path: Path, names: Mapping[str, Sequence[str]], required: Sequence[Collection[str]]
) -> dict[str, list[Cell]]:
    """The columns found, as cells. `names` gives each column's spellings, best first; one of each `required` set must
    be there."""
    text = read_text(path)
    if not text.strip():
        raise DataError(f"{path} is empty.")
    for separator in SEPARATORS:
        rows = _rows(path, text, separator)
        top = _flatten_yfinance(list(islice(rows, HEADER_WITHIN)))
        for n, (line, header) in enumerate(top):
            plain = [plain_name(cell) for cell in header]
            found = {name: [s for s in spellings if s in plain] for name, spellings in names.items()}
            columns = {name: plain.index(spellings[0]) for name, spellings in found.items() if spellings}
            if all(columns.keys() & set(choices) for choices in required):
                if twice := [name for name, at in columns.items() if plain.count(plain[at]) > 1]:
                    raise DataError(f"{path}, line {line}: there are several {twice[0]} columns. Keep one.")
                return _cells(path, header, columns, [*top[n + 1 :], *rows])
    wanted = " and ".join(next(iter(choices)) for choices in required)
    raise DataError(
        f"{path} has no header with the columns {wanted}. It starts with {text.strip().splitlines()[0][:80]!r}."
    )


def _rows(path: Path, text: str, separator: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise DataError(f"{path}, line {reader.line_num}: {error}. Look for a quote that is never closed.") from error


def _flatten_yfinance(rows: list[Row]) -> list[Row]:
    """yfinance writes three header rows, which start with Price, Ticker and Date."""
    starts = [plain_name(cells[0]) for _, cells in rows]
    for n in range(len(rows) - 2):
        if sorted(starts[n : n + 2]) == ["price", "ticker"] and starts[n + 2] == "date":
            line, fields = rows[starts.index("price", n)]
            return [(line, ["date", *fields[1:]]), *rows[n + 3 :]]
    return rows


def _cells(path: Path, header: list[str], columns: dict[str, int], rows: list[Row]) -> dict[str, list[Cell]]:
    table: dict[str, list[Cell]] = {name: [] for name in columns}
    for line, cells in rows:
        if cells == header or cells[0].startswith("#"):
            continue
        if any(cells[len(header) :]):
            raise DataError(
                f"{path}, line {line}: {len(cells)} values under {len(header)} headings. "
                "Put quotes around values that hold the separator."
            )
        for name, at in columns.items():
            table[name].append(Cell(path, line, cells[at] if at < len(cells) else ""))
    return table
