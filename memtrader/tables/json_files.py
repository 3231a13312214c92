"""Reads JSON one object at a time, whether the file is JSON Lines or one large list."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memtrader.tables.cells import Place
from memtrader.tables.files import LARGEST_PIECE, MB, open_text
from memtrader.tables.nested import DEEPEST, TOO_DEEP, unpacked_size

_NOT_A_GAP = re.compile(r"[^\s,\[\]\ufeff\x1a]")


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
