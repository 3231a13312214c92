"""Writes rows in the format that a file's extension names. No text can become a formula in a spreadsheet."""

import json
import logging
import math
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from memtrader.errors import ConfigError
from memtrader.report.safe_csv import write_csv
from memtrader.terminal import printable

AnswerRows = Sequence[Mapping[str, Any]]
LONGEST_CELL = 32767
log = logging.getLogger(__name__)


def check_target(path: Path) -> None:
    """Check that an output file can be written, and create its folder. Call this before the work that fills it."""
    if path.suffix.lower() not in _WRITERS:
        raise ConfigError(f"--out {path}: the name must end in {', '.join(_WRITERS)}.")
    if path.exists():
        raise ConfigError(f"{path} already exists and is never overwritten. Choose another --out.")
    path.parent.mkdir(parents=True, exist_ok=True)


def write_rows(rows: AnswerRows, path: Path) -> None:
    draft = path.with_name(f".{path.name}-{uuid.uuid4().hex[:8]}")
    try:
        _WRITERS[path.suffix.lower()](rows, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def json_line(row: Mapping[str, Any]) -> str:
    """Return a row as one line of JSON, in which a date is text and NaN or infinity is null."""
    return json.dumps(json.loads(json.dumps(row, default=str), parse_constant=lambda _: None))


def _write_json_lines(rows: AnswerRows, path: Path) -> None:
    path.write_text("".join(json_line(row) + "\n" for row in rows), encoding="utf-8")


def _write_csv(rows: AnswerRows, path: Path, separator: str = ",") -> None:
    import pandas as pd

    write_csv(pd.DataFrame(_columns(rows), dtype=object), path, separator)


def _write_parquet(rows: AnswerRows, path: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    def array(cells: list[Any]) -> Any:
        try:
            return pyarrow.array(cells)
        except (pyarrow.ArrowException, OverflowError, UnicodeError):  # A column of mixed kinds becomes text.
            return pyarrow.array(
                [None if cell is None else str(cell).encode(errors="replace").decode() for cell in cells]
            )

    pyarrow.parquet.write_table(pyarrow.table({name: array(cells) for name, cells in _by_column(rows).items()}), path)


def _write_workbook(rows: AnswerRows, path: Path) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    page, columns = book.create_sheet("answers"), _columns(rows)

    def cell(value: Any) -> Any:
        is_too_exact = isinstance(value, int) and abs(value) >= 10**15  # A workbook keeps 15 digits.
        if not isinstance(value, str | bytes) and not getattr(value, "tzinfo", None) and not is_too_exact:
            return None if isinstance(value, float) and not math.isfinite(value) else value
        text = printable(str(value))
        if len(text) > LONGEST_CELL:
            log.warning("A workbook's cell holds %d characters, so longer texts are cut. Use .jsonl.", LONGEST_CELL)
        written = WriteOnlyCell(page, text)
        written.data_type = "s"
        return written

    for line in (columns, *zip(*columns.values(), strict=True)):
        page.append(list(map(cell, line)))
    book.save(path)


def _columns(rows: AnswerRows) -> dict[str, list[Any]]:
    columns = _by_column([dict(_flattened(row)) for row in rows])
    spread = {name.rpartition(".")[0] for name in columns}
    return {name: cells for name, cells in columns.items() if name not in spread or set(cells) != {None}}


def _by_column(rows: AnswerRows) -> dict[str, list[Any]]:
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}


def _flattened(row: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield a row's cells by column. A nested object's keys become dotted columns, and a list becomes JSON."""
    for name, value in row.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
            continue
        cell = json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | tuple) else value
        yield f"{prefix}{name}", cell.encode(errors="replace").decode() if isinstance(cell, str) else cell


_WRITERS: dict[str, Callable[[AnswerRows, Path], None]] = {
    ".csv": _write_csv,
    ".tsv": partial(_write_csv, separator="\t"),
    ".jsonl": _write_json_lines,
    ".xlsx": _write_workbook,
    ".parquet": _write_parquet,
}
