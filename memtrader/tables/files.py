"""Tells what a file holds from its first bytes, and turns it into text, within the limits of size."""

import codecs
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from stat import S_ISREG
from typing import Any, TextIO

from memtrader.errors import DataError

MB = 2**20
LARGEST_FILE = 4096 * MB
LARGEST_PIECE = 256 * MB
"""For what has to be in memory whole: one JSON value, a page, a pickle, an unpacked workbook."""

_NOT_TEXT = {
    b"\x1f\x8b": "is compressed with gzip. Unpack it first",
    b"%PDF": "is a PDF. Save its text as CSV or JSON Lines",
    b"\xd0\xcf\x11\xe0": "is an old .xls workbook, or one with a password. Save it as .xlsx or CSV",
    b"version https://git-lfs": "is only a Git LFS pointer. Get the file itself with: git lfs pull",
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Western text never has so many accented letters in a row. Cyrillic, Chinese and Japanese code pages do.
_OTHER_ALPHABET = re.compile(rb"[\xb0-\xff]{4}|(?:[\x81-\x83].){3}")


class Form(Enum):
    DELIMITED = auto()
    JSON = auto()
    MARKUP = auto()
    WORKBOOK = auto()
    PARQUET = auto()
    PICKLE = auto()


def form_of(path: Path) -> Form:
    head = _head(path)
    if head.startswith(b"PK\x03\x04"):
        return Form.WORKBOOK
    if head.startswith(b"PAR1"):
        return Form.PARQUET
    if re.match(rb"\x80[\x02-\x05]|\(dp\d+\n|}q[\x00\x01]", head):
        return Form.PICKLE
    with open_text(path) as file:
        start = file.read(4096).lstrip("\ufeff \t\n")
    if not start:
        raise DataError(f"{path} is empty.")
    if re.match(r"[\[\s]*(\{|\]\s*$|\[$)", start):
        return Form.JSON
    # Some vendors' headers look like tags: <TICKER>,<DATE>
    return Form.MARKUP if re.match(r"<(?!\w+>[,;\t|])", start) else Form.DELIMITED


@contextmanager
def open_text(path: Path, newline: str | None = None) -> Iterator[TextIO]:
    """UTF-8, UTF-16 or UTF-32. Bytes that are not UTF-8 are taken for Windows-1252."""
    head = _head(path)
    encoding = next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)
    if not encoding and b"\0" in head:
        order = "le" if re.match(rb"(?:[^\0]\0){4}", head) else "be" if re.match(rb"(?:\0[^\0]){4}", head) else None
        if not order:
            raise DataError(f"{path} is not a text file. Save it as UTF-8 text.")
        encoding = f"utf-16-{order}"
    errors = "strict" if encoding else "memtrader.windows"
    try:
        with path.open(encoding=encoding or "utf-8-sig", errors=errors, newline=newline) as file:
            yield file
    except UnicodeError as error:
        raise DataError(f"{path} is not in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 text.") from error


def read_text(path: Path) -> str:
    check_size(path, LARGEST_PIECE)
    with open_text(path, newline="") as file:
        return re.sub(r"\r+\n|\r", "\n", file.read()).lstrip("\ufeff").rstrip("\x1a")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise DataError(f"{path} is not valid TOML: {error}.") from error


def check_size(path: Path, limit: int) -> None:
    try:
        status = path.stat()
    except OSError as error:
        raise _unreadable(path, error) from error
    if not S_ISREG(status.st_mode):
        raise DataError(f"{path} is {'a folder' if path.is_dir() else 'a pipe or a device'}, not a file.")
    if status.st_size > limit:
        raise DataError(f"{path} has {status.st_size // MB:,} MB, over the limit of {limit // MB:,} MB. Split it.")


def _head(path: Path) -> bytes:
    check_size(path, LARGEST_FILE)
    try:
        with path.open("rb") as file:
            head = file.read(4096)
    except OSError as error:
        raise _unreadable(path, error) from error
    if cause := next((cause for start, cause in _NOT_TEXT.items() if head.startswith(start)), None):
        raise DataError(f"{path} {cause}.")
    return head


def _unreadable(path: Path, error: OSError) -> DataError:
    return DataError(f"{path} cannot be read: {(error.strerror or str(error)).lower()}.")


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError) or _OTHER_ALPHABET.match(error.object, error.start):
        raise error
    return error.object[error.start : error.start + 1].decode("windows-1252"), error.start + 1


codecs.register_error("memtrader.windows", _as_windows)
