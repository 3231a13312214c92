"""The files that memtrader writes into a dataset, and how they get there whole."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from itertools import compress, count
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from memtrader.market.documents import Entry
from memtrader.market.prices import Quote
from memtrader.tables.files import encoding_of

HEADER = "date,open,high,low,close,volume"
REPLACED = "replaced"
_KEYS = ("published_at", "updated_at", "kind", "title", "text", "sentiment", "source", "url")
_AS_A_LINE = orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE
_LINE_BREAK = re.compile(rb"\xe2\x80[\xa8\xa9]|\xc2\x85")


def document_line(entry: Entry) -> bytes:
    values = (entry.published, entry.updated, *(getattr(entry, key) for key in _KEYS[2:]))
    line = orjson.dumps(dict(compress(zip(_KEYS, values, strict=True), values)), option=_AS_A_LINE)
    if b"\xe2\x80\xa8" in line or b"\xe2\x80\xa9" in line or b"\xc2\x85" in line:  # Other tools break lines at these.
        line = _LINE_BREAK.sub(lambda found: json.dumps(found[0].decode())[1:-1].encode(), line)
    return bytes(memoryview(line))  # A copy, because orjson's own keeps a buffer of 4 kB.


def price_lines(quotes: Iterable[Quote]) -> Iterator[bytes]:
    yield f"{HEADER}\n".encode()
    for quote in quotes:
        values = (quote.open, quote.high, quote.low, quote.close, quote.volume)
        numbers = ("" if value is None else repr(value).removesuffix(".0") for value in values)
        yield f"{quote.day},{','.join(numbers)}\n".encode()


def is_appendable(path: Path) -> bool:
    if not path.exists():
        return True
    with path.open("rb") as file:
        start = file.read(2)
    return not start or (start == b'{"' and encoding_of(path) == "utf-8")


def appended(path: Path, lines: list[bytes]) -> Iterator[bytes]:
    if path.exists():
        with path.open("rb") as file:
            last = b"\n"
            for last in iter(lambda: file.read(2**20), b""):
                yield last
        yield b"" if last.endswith(b"\n") else b"\n"
    lines.sort()
    yield from lines


def replace_files(folder: Path, files: Mapping[Path, Iterable[bytes]], displaced: list[Path]) -> list[str]:
    """All are written aside first, so a full disk changes nothing. Returns where the displaced files went."""
    if not files:
        return []
    is_new, notes = not folder.exists(), []
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(prefix=".writing-", dir=folder) as aside:
            for number, content in enumerate(files.values()):
                with Path(aside, str(number)).open("wb") as file:
                    file.writelines(content)
                    file.flush()
                    os.fsync(file.fileno())
            for path in displaced:
                names = (folder / REPLACED / f"{path.stem}-{n}{path.suffix}" for n in count(1))
                kept = next(name for name in names if not name.exists())
                kept.parent.mkdir(exist_ok=True)
                shutil.copy2(path, kept)
                notes.append(f"{path} was rewritten. What it held is kept in {kept}.")
            for number, name in enumerate(files):
                (folder / name).parent.mkdir(exist_ok=True)
                Path(aside, str(number)).replace(folder / name)
    except BaseException:
        if is_new:
            shutil.rmtree(folder, ignore_errors=True)
        raise
    for path in displaced:
        if not any(path.samefile(folder / name) for name in files):
            path.unlink()
    return notes
