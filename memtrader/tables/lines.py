"""Reads the text files that have no header: a text on each line, PhraseBank's own file, and CoNLL columns."""

import re
from collections.abc import Iterator
from pathlib import Path

from memtrader.tables.cells import Place, Row
from memtrader.tables.files import read_text

TAG = re.compile(r"O|[BIESLU]-\S+")
_LABELLED = re.compile(r"(.*\S) ?@([a-z]+)", re.IGNORECASE)
_PHRASEBANK_LABELS = ("positive", "negative", "neutral")
PlacedLine = tuple[Place, str]


def headerless_rows(path: Path) -> Iterator[Row] | None:
    """Return the rows of a PhraseBank or CoNLL file, or None if the file is neither."""
    lines = _lines(path)
    top = [line for _, line in lines if line and not _is_remark(line)][:50]
    if 2 * sum(line.rpartition("@")[2].lower() in _PHRASEBANK_LABELS for line in top) > len(top):
        return _phrasebank_rows(lines)
    if 2 * sum(len(cells := line.split()) > 1 and bool(TAG.fullmatch(cells[-1])) for line in top) > len(top):
        return _conll_rows(lines)
    return None


def plain_rows(path: Path) -> Iterator[Row]:
    return ((place, {"text": line}) for place, line in _lines(path) if line)


def _lines(path: Path) -> list[PlacedLine]:
    lines = read_text(path).split("\n")
    return [(Place(path, number), line.strip("\ufeff").strip()) for number, line in enumerate(lines, start=1)]


def _is_remark(line: str) -> bool:
    return line.startswith("-DOCSTART-") or (line.startswith("#") and not TAG.fullmatch(line.split()[-1]))


def _phrasebank_rows(lines: list[PlacedLine]) -> Iterator[Row]:
    for place, line in lines:
        if match := _LABELLED.fullmatch(line):
            yield place, {"text": match[1], "label": match[2]}
        elif line:
            raise place.error("the line does not end in @ and a label, as the others do.")


def _conll_rows(lines: list[PlacedLine]) -> Iterator[Row]:
    """Yield a row of tokens and tags for each sentence. The token is a line's first column, and the tag its last."""
    sentence: list[tuple[Place, list[str]]] = []
    for place, line in (*lines, (lines[-1][0], "")):
        if line and not _is_remark(line):
            cells = line.split()
            if len(cells) < 2 or not TAG.fullmatch(cells[-1]):
                raise place.error(f"a word and a tag such as O or B-ORG were expected, not {line[:60]!r}.")
            sentence.append((place, cells))
        elif sentence and not line:
            yield sentence[0][0], {"tokens": [c[0] for _, c in sentence], "tags": [c[-1] for _, c in sentence]}
            sentence = []
