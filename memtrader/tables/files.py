"""Turns a file into text, TOML or JSON records."""

import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bs4.dammit import UnicodeDammit

from memtrader.errors import DataError

_NOT_A_GAP = re.compile(r"[^\s,\[\]\ufeff]")


def read_text(path: Path) -> str:
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise DataError(f"{path} cannot be read: {(error.strerror or str(error)).lower()}.") from error
    text = UnicodeDammit(raw, user_encodings=["utf-8", "windows-1252"]).unicode_markup if raw else ""
    if text is None or "\0" in text:
        raise DataError(f"{path} is not a text file. Save it as UTF-8 text.")
    return re.sub(r"\r+\n?", "\n", text).lstrip("\ufeff").rstrip("\x1a")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise DataError(f"{path} is not valid TOML: {error}.") from error


def read_records(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object of a JSON Lines file with its line, and with plain keys. Objects may span lines or form a list."""
    text, decoder = read_text(path), json.JSONDecoder(strict=False)
    position, counted, line = 0, 0, 1
    while found := _NOT_A_GAP.search(text, position):
        start = found.start()
        line, counted = line + text.count("\n", counted, start), start
        try:
            record, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else "too large or too deeply nested"
            raise DataError(f"{path}, line {line}: not valid JSON ({cause}). Write one object per line.") from error
        if not isinstance(record, dict):
            raise DataError(f'{path}, line {line}: expected a JSON object, such as {{"title": ...}}.')
        yield line, {plain_name(key): value for key, value in record.items()}


def plain_name(name: str) -> str:
    """`Adj Close`, `adjClose` and `adj_close*` are one name, and a unit in brackets is no part of it."""
    return re.sub(r"\(.*?\)|[\W_]+", "", name).casefold()
