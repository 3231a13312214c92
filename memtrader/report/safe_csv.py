"""Writes tables as CSV in which no text can act as a spreadsheet formula or a terminal escape."""

import csv
import io
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from memtrader.files import replace_file
from memtrader.terminal import printable

if TYPE_CHECKING:
    import pandas as pd

FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_SIGNED_NUMBER = re.compile(r"[+-][0-9.][0-9.,]*(?:[eE][+-]?[0-9]+)?%?")


def write_csv(frame: "pd.DataFrame", path: Path, separator: str = ",") -> None:
    replace_file(path, as_csv(frame, separator))


def as_csv(frame: "pd.DataFrame", separator: str = ",") -> str:
    inert = frame.apply(lambda column: column.map(_inert) if column.dtype.kind == "O" else column)
    return str(inert.rename(columns=_inert).to_csv(sep=separator, index=False, lineterminator="\n"))


def csv_rows(rows: Iterable[Iterable[object]]) -> str:
    """Write plain rows as `as_csv` writes a frame's, which is several times as quick as making the frame."""
    cells = ([_inert_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(cells)
    return text.getvalue()


def _inert(cell: object) -> object:
    return _inert_text(cell) if isinstance(cell, str) else cell


@lru_cache(maxsize=4096)
def _inert_text(cell: str) -> str:
    # Line breaks are removed, since a spreadsheet that splits at semicolons would start a new row at each.
    text = printable(" ".join(cell.split()))
    return f"'{text}" if text.startswith(FORMULA_STARTS) and not _SIGNED_NUMBER.fullmatch(text) else text
