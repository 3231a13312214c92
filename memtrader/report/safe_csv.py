"""Writes tables as CSV in which no text can act as a spreadsheet formula or a terminal escape."""

import re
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


def as_csv(frame: "pd.DataFrame", separator: str = ",", has_header: bool = True) -> str:
    inert = frame.apply(lambda column: column.map(_inert) if column.dtype.kind == "O" else column)
    return str(inert.rename(columns=_inert).to_csv(sep=separator, header=has_header, index=False, lineterminator="\n"))


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    # Line breaks are removed, since a spreadsheet that splits at semicolons would start a new row at each.
    text = printable(" ".join(cell.split()))
    return f"'{text}" if text.startswith(FORMULA_STARTS) and not _SIGNED_NUMBER.fullmatch(text) else text
