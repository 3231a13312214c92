"""Reads numbers whose decimal mark is decided by the file as a whole."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress

from memtrader.tables.table import Cell

_DECORATION = re.compile(r"[\s$€£¥₹'\u2019]|USD|EUR|GBP")
_FORMS = {
    ".": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][+-]?\d+)?"),
}


def decimal_mark(cells: Iterable[Cell]) -> str:
    """The mark that the first telling cell shows. Without one, 1.234 has a point and 1,234 is refused."""
    doubtful = None
    for cell in cells:
        fits = [mark for mark, form in _FORMS.items() if form.fullmatch(_bare(cell))]
        if len(fits) == 1:
            return fits[0]
        if fits and "," in cell.text:
            doubtful = doubtful or cell
    if doubtful:
        raise doubtful.error(f"the comma in {doubtful.text} could mark decimals or thousands. Write a decimal point.")
    return "."


def read_number(cell: Cell, mark: str) -> float | None:
    if cell.missing:
        return None
    text = _bare(cell)
    if _FORMS[mark].fullmatch(text):
        with suppress(ValueError):
            number = float(text.replace("," if mark == "." else ".", "").replace(",", "."))
            if math.isfinite(number):
                return number
    raise cell.error(f"{cell.text[:40]!r} is not a number with {mark!r} as its decimal mark, like the others.")


def _bare(cell: Cell) -> str:
    return _DECORATION.sub("", cell.text).replace("\u2212", "-")
