"""Reads JSON one object at a time, and finds the records in nested data, however deeply they are wrapped."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from memtrader.tables.cells import Place, Record
from memtrader.tables.columns import Columns, plain_name
from memtrader.tables.files import LARGEST_PIECE, MB, open_text
from memtrader.tables.grids import INDEX

WORD_LISTS = ("tokens", "words")
DEEPEST = 100
TOO_DEEP = f"nested more deeply than the limit of {DEEPEST} levels"
Reshape = Callable[[Mapping[Any, Any]], Any]
"""A function that converts a vendor's special layout into plain records, and returns other objects unchanged."""
_DATE_KEY = re.compile(r"\d{4}-\d\d-\d\d.{0,25}|\d{9,13}")
_NESTED = (dict, list, tuple)
_NOT_A_GAP = re.compile(r"[^\s,\[\]\ufeff\x1a]")


def unpacked_size(value: object, depth: int = 0, known: dict[int, int] | None = None) -> int:
    """Estimate the bytes that the value would take if written out. Raise RecursionError if it is nested too deeply."""
    if not isinstance(value, _NESTED):
        return len(value) + 1 if isinstance(value, str | bytes) else 8
    if depth >= DEEPEST:
        raise RecursionError
    # A pickle can name one list many times, at each of many levels.
    known = {} if known is None else known
    if id(value) not in known:
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        known[id(value)] = 1 + sum(unpacked_size(part, depth + 1, known) for part in parts)
    return known[id(value)]


class RecordFinder:
    def __init__(self, columns: Columns, reshape: Reshape | None = None) -> None:
        self._columns = columns
        self.reshape: Reshape = reshape or (lambda value: value)

    def is_record(self, value: object) -> bool:
        if not isinstance(value, dict) or set(map(type, value)) != {str} or not self._columns.fits(tuple(value)):
            return False
        return set(map(type, value.values())).isdisjoint(_NESTED) or not self._as_columns(value)

    def records(self, value: Any, around: Record | None = None) -> Iterator[Record]:
        """Yield the records inside `value`. Each also gets the fields in `around`, such as its wrapper's ticker."""
        around = around or {}
        if isinstance(value, dict):
            value = self.reshape(value)
        if isinstance(value, list | tuple):
            items = [self.reshape(item) if isinstance(item, dict) else item for item in value]
            if any(map(self.is_record, items)):
                yield from ({**around, **_with_text_keys(item)} for item in items if isinstance(item, dict))
            else:
                for item in items:
                    yield from self.records(item, around)
        elif isinstance(value, dict):
            yield from self._in_object(value, around)

    def _in_object(self, value: dict[Any, Any], around: Record) -> Iterator[Record]:
        if value and all(isinstance(key, date) or _DATE_KEY.fullmatch(str(key)) for key in value):
            dated = [{"date": day, **part} for day, entry in value.items() for part in _objects(entry)]
            yield from self.records(dated, around)
            return
        value = _with_text_keys(value)
        for heading in self._columns.find(tuple(value)).get("ticker", ()):
            named = value[heading].get(heading) if isinstance(value[heading], dict) else value[heading]
            if isinstance(named, str):
                around = {**around, "envelope ticker": named}
        if rows := self._as_columns(value):
            yield from ({**around, **row} for row in rows)
            return
        # A feed has a title and a date too, so what is inside an object comes before the object.
        inner = [
            record for part in value.values() if isinstance(part, _NESTED) for record in self.records(part, around)
        ]
        yield from inner or ([{**around, **value}] if self.is_record(value) else [])

    def _as_columns(self, value: dict[str, Any]) -> list[Record]:
        """Return the rows of an object that stores a table in one of pandas' column layouts, or else no rows."""
        if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
            headings = [INDEX, *(str(tuple(h) if isinstance(h, list) else h) for h in value["columns"])]
            index = value["index"] if isinstance(value.get("index"), list) else [None] * len(value["data"])
            rows = ([at, *row] for at, row in zip(index, value["data"], strict=False) if isinstance(row, list))
            fits = self._columns.fits(tuple(headings))
            return [dict(zip(headings, row, strict=False)) for row in rows] if fits else []
        lists = {key: part for key, part in value.items() if isinstance(part, list)}
        is_sentence = self._columns.is_prose and any(_is_words(key, part) for key, part in lists.items())
        if len(lists) > 1 and self._columns.fits(tuple(lists)) and not is_sentence:
            longest = max(map(len, lists.values()))
            lists = {key: part for key, part in lists.items() if len(part) == longest}
            return [dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True)]
        index = next(iter(value.values()), None)
        is_indexed = isinstance(index, dict) and self._columns.fits((INDEX, *value))
        if index and is_indexed and all(isinstance(p, dict) and p.keys() == index.keys() for p in value.values()):
            return [{INDEX: at, **{key: part[at] for key, part in value.items()}} for at in index]
        return []


def _is_words(heading: str, values: list[Any]) -> bool:
    return plain_name(heading) in WORD_LISTS and not any(isinstance(value, _NESTED) for value in values)


def _objects(entry: object) -> Sequence[Record]:
    """Return the records stored under one date key. A tuple is merged into one record, and a list gives several."""
    if isinstance(entry, tuple):
        return [{key: value for part in entry if isinstance(part, dict) for key, value in part.items()}]
    return [part for part in (entry if isinstance(entry, list) else [entry]) if isinstance(part, dict)]


def _with_text_keys(value: dict[Any, Any]) -> dict[str, Any]:
    return {str(key): part for key, part in value.items()}


def json_values(path: Path, encoding: str | None = None) -> Iterator[tuple[Place, dict[str, Any]]]:
    """Yield each outermost object in the file, with the line on which it starts."""
    decoder, text, position, line, depth, is_whole = json.JSONDecoder(strict=False), "", 0, 1, 0, False
    with open_text(path, encoding) as file:
        while True:
            match = _NOT_A_GAP.search(text, position)
            start = match.start() if match else len(text)
            line += text.count("\n", position, start)
            depth += text.count("[", position, start) - text.count("]", position, start)
            place, position = Place(path, line), start
            if depth > DEEPEST:
                raise place.error(f"{TOO_DEEP}.")
            if match and (decoded := _decode(decoder, text, start, place, is_whole)):
                yield place, decoded[0]
                position = decoded[1]
                line += text.count("\n", start, position)
            elif is_whole:
                break
            elif len(text) - start >= LARGEST_PIECE:
                raise place.error(
                    f"one JSON value is larger than the limit of {LARGEST_PIECE // MB} MB. Write one object per line."
                )
            else:
                more = file.read(min(max(MB, 7 * (len(text) - start)), LARGEST_PIECE - len(text) + start))
                text, position, is_whole = text[start:] + more, 0, not more
    if depth > 0:
        raise Place(path, line).error("the file ends inside a list, so it has been cut short.")


def _decode(
    decoder: json.JSONDecoder, text: str, start: int, place: Place, is_whole: bool
) -> tuple[dict[str, Any], int] | None:
    """Decode the object at `start` and return it with its end position, or return None if more text is needed."""
    try:
        value, end = decoder.raw_decode(text, start)
        if text.count("{", start, end) + text.count("[", start, end) > DEEPEST:
            unpacked_size(value)
    except RecursionError:
        raise place.error(f"{TOO_DEEP}.") from None
    except json.JSONDecodeError as error:
        at_the_end = error.pos >= len(text) - 16 or error.msg.startswith("Unterminated")
        if at_the_end and not is_whole:
            return None
        # A line that lacks its closing brace is only noticed on the next.
        line = place.number + text[start : error.pos].rstrip().count("\n")
        raise Place(place.path, line).error(f"not valid JSON ({error.msg}).") from error
    except ValueError as error:
        raise place.error("not valid JSON (a number has too many digits).") from error
    if not isinstance(value, dict):
        raise place.error('expected a JSON object, such as {"title": ...}.')
    return value, end
