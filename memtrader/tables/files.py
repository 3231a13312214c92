"""Detects a file's format and encoding from its content, and reads its text within the limits on size."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from functools import partial
from pathlib import Path
from stat import S_ISREG
from typing import Any, TextIO

import chardet

from memtrader.errors import ConfigError, DataError

MB = 2**20
LARGEST_FILE = 4096 * MB
LARGEST_PIECE = 256 * MB
"""The size limit for anything that is loaded whole: one JSON value, a page, a pickle or an unpacked workbook."""

_NOT_TEXT = {
    b"\x1f\x8b": "is compressed with gzip. Unpack it first",
    b"%PDF": "is a PDF. Save its text as CSV or JSON Lines",
    b"\xd0\xcf\x11\xe0": "is an old .xls workbook, or one with a password. Save it as .xlsx or CSV",
    b"version https://git-lfs": "is only a Git LFS pointer. Get the file itself with: git lfs pull",
}
# With every code page to choose from, a line that has one accent or pound sign is often taken for another alphabet's.
_LIKELY_ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252 cp1251 big5 gb18030 cp932 euc-jp cp949"
# A few accents among English words score about this in every code page.
_MERE_GUESS = 0.03
_LONG_ASCII = re.compile(rb"([ -~\s]{30})[ -~\s]+([ -~\s]{30})")


class Form(Enum):
    DELIMITED = auto()
    JSON = auto()
    MARKUP = auto()
    WORKBOOK = auto()
    PARQUET = auto()
    PICKLE = auto()


def form_of(path: Path, encoding: str | None = None) -> Form:
    head = _head(path)
    if head.startswith(b"PK\x03\x04"):
        return Form.WORKBOOK
    if head.startswith(b"PAR1"):
        return Form.PARQUET
    if re.match(rb"\x80[\x02-\x05]|\(dp\d+\n|}q[\x00\x01]", head):
        return Form.PICKLE
    with open_text(path, encoding) as file:
        start = file.read(4096).lstrip("\ufeff \t\n")
    if not start:
        raise DataError(f"{path} is empty.")
    if re.match(r"[\[\s]*(\{|\]\s*$|\[$)", start):
        return Form.JSON
    # Some vendors' headers look like tags: <TICKER>,<DATE>
    return Form.MARKUP if re.match(r"<(?!\w+>[,;\t|])", start) else Form.DELIMITED


def encoding_of(path: Path) -> str:
    """Detect a file's encoding from its first non-ASCII text, skipping long ASCII runs that would hide the clues."""
    _head(path)
    with path.open("rb") as file:
        block = next(filter(_tells_encoding, iter(partial(file.read, MB), b"")), b"")
    sample = _LONG_ASCII.sub(rb"\1\2", block)
    guess = chardet.detect(sample, max_bytes=MB, include_encodings=_LIKELY_ENCODINGS.split())
    return "cp1252" if 0 < guess["confidence"] < _MERE_GUESS else guess["encoding"] or "utf-8"


def encoding_named(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise ConfigError(f"--encoding {name!r} is not an encoding. Give one such as utf-8, cp1250 or big5.") from None
    return name


@contextmanager
def open_text(path: Path, encoding: str | None = None, newline: str | None = None) -> Iterator[TextIO]:
    encoding = encoding or encoding_of(path)
    try:
        with path.open(encoding=encoding, newline=newline) as file:
            yield file
    except UnicodeError as error:
        raise DataError(f"{path} is not a text file, or not all of it is in {encoding}. Save it as UTF-8.") from error


def read_text(path: Path, encoding: str | None = None) -> str:
    check_size(path, LARGEST_PIECE)
    with open_text(path, encoding, newline="") as file:
        return re.sub(r"\r+\n|\r", "\n", file.read()).lstrip("\ufeff").rstrip("\x1a")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise DataError(f"{path} is not valid TOML: {error}.") from error
    except RecursionError:
        raise DataError(f"{path} has lists or tables that are nested too deeply to be read.") from None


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


def _tells_encoding(data: bytes) -> bool:
    return not data.isascii() or b"\0" in data
