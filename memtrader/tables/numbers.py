"""Parses numbers. The decimal mark is inferred from the file as a whole."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal

from memtrader.tables.cells import Cell

MARKS = {"point": ".", "comma": ","}
_DECORATION = re.compile(r"[\s$€£¥₹₩'\u2019]|USD|EUR|GBP|JPY|CHF")
_FORMS = {
    ".": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][+-]?\d+)?"),
}
_MULTIPLES = {"K": 3, "M": 6, "B": 9}


def decimal_mark(cells: Iterable[Cell], fix: str, doubt_points: bool = False) -> str:
    """Infer the decimal mark, or raise DataError if it is ambiguous, as in 1,234 or, with `doubt_points`, in 1.234."""
    doubtful = None
    for cell in cells:
        if isinstance(cell.value, str):
            text = _bare(cell)[0]
            fits = [mark for mark, form in _FORMS.items() if form.fullmatch(text)]
            if len(fits) == 1:
                return fits[0]
            if fits and ("," in text or (doubt_points and "." in text)):
                doubtful = doubtful or cell
    if doubtful:
        sign = "comma" if "," in doubtful.text else "point"
        raise doubtful.error(f"the {sign} in {doubtful.text} could mark decimals or thousands. {fix}")
    return "."


def read_number(cell: Cell, mark: str) -> float | None:
    if cell.missing:
        return None
    text, power = _bare(cell)
    mark = mark if isinstance(cell.value, str) else "."
    if _FORMS[mark].fullmatch(text):
        with suppress(ArithmeticError):
            number = float(Decimal(text.replace("," if mark == "." else ".", "").replace(",", ".")).scaleb(power))
            if math.isfinite(number):
                return number
    raise cell.error(f"{cell.text[:40]!r} is not a number with {mark!r} as its decimal mark, like the others.")


def _bare(cell: Cell) -> tuple[str, int]:
    """Return a number's text without currency signs, and the power of ten that a suffix K, M or B stands for."""
    text = _DECORATION.sub("", cell.text).replace("\u2212", "-")
    power = _MULTIPLES.get(text[-1:].upper(), 0)
    return text[:-1] if power else text, power
