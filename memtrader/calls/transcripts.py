"""Reads a transcript as stretches of speech, with whatever times it gives."""

import html
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from memtrader.errors import DataError
from memtrader.tables.cells import Cell, Place
from memtrader.tables.columns import Columns
from memtrader.tables.files import Form, form_of, read_text
from memtrader.tables.table import Table
from memtrader.text.sources import TABLE_ENDINGS, has_header

LONGEST_CALL = 12 * 3600
_SPELLINGS = {
    "text": ("text", "sentence", "content", "speech", "utterance", "transcript"),
    "start": ("start", "starttime", "startseconds", "startms", "begin", "time", "seconds", "timestamp", "offset"),
    "end": ("end", "endtime", "endseconds", "endms", "stop"),
    "speaker": ("speaker", "speakername", "name"),
}
COLUMNS = Columns(_SPELLINGS, [[["text"]]], "column text", is_prose=True)
_LISTS = ("segments", "chunks", "transcription", "speaker_turns", "utterances")
"""Where Whisper, transformers, whisper.cpp and transcript vendors keep the speech, often beside the whole text."""
_CLOCK = r"\d+:[0-5]\d(?::[0-5]\d)?(?:[.,]\d+)?"
_CUE = re.compile(r"(?m)^[ \t]*[\d:.,]+[ \t]*-->")
_FIELD = re.compile(r"(SPEAKER|ANALYST|RESPONDER|ROLE|COMPANY|TIME|TEXT|QUESTION|ANSWER):(.*)|---.*---")
_NAME = r"[A-Z][\w.'\u2019-]*(?: +[A-Z\d][\w.'\u2019-]*){0,3}"
_TURN = re.compile(
    rf"(?:[\[(]?(?P<before>{_CLOCK})(?:[\])]|$|\t| - ) *)?"
    rf"(?:(?P<speaker>{_NAME}) *(?:[\[(](?P<after>{_CLOCK})[\])]:?|:(?!\S)))?"
)


@dataclass(frozen=True)
class Segment:
    """Times are seconds from the call's start."""

    place: Place
    text: str
    start: float | None = None
    end: float | None = None
    speaker: str = ""


def read_transcript(path: Path) -> list[Segment]:
    """A segment may be empty: its start still says when the one before it ended."""
    form = form_of(path)
    text = read_text(path) if form in (Form.DELIMITED, Form.MARKUP) else None
    if text is not None and _CUE.search(text):
        segments = list(_cues(path, text))
    elif text is None or path.suffix.lower() in TABLE_ENDINGS or has_header(path, COLUMNS):
        segments = _rows(path)
    elif form is Form.MARKUP:
        raise DataError(f"{path} is a web page or XML. Save the transcript as plain text.")
    else:
        segments = list(_fields(path, text) if re.search(r"(?m)^TEXT:", text) else _turns(path, text))
    if not any(segment.text for segment in segments):
        raise DataError(f"{path} has no speech in it.")
    _check_times(segments)
    return segments


def _rows(path: Path) -> list[Segment]:
    segments, headings = [], set[str]()
    for place, record in Table(path, COLUMNS, reshape=_unwrapped):
        cells = COLUMNS.cells(place, record)
        headings.update(COLUMNS.find(tuple(record)).get("start", ())[:1])
        start, end = _seconds(cells["start"]), _seconds(cells["end"])
        segments.append(Segment(place, _tidy(cells["text"].text), start, end, _tidy(cells["speaker"].text)))
    times = [time for each in segments for time in (each.start, each.end) if time is not None]
    words = sum(len(each.text.split()) for each in segments)
    # Whisper's own TSV counts milliseconds and does not say so. Nobody takes a minute over each word.
    is_slow = bool(times) and all(time.is_integer() for time in times) and max(times) - min(times) > 60 * words
    if is_slow or any(re.search(r"(?i)(\b|_)ms\b|millis", heading) for heading in headings):
        return [replace(s, start=s.start and s.start / 1000, end=s.end and s.end / 1000) for s in segments]
    return segments


def _unwrapped(value: Mapping[Any, Any]) -> Any:
    if inner := next((value[key] for key in _LISTS if isinstance(value.get(key), list)), None):
        return inner
    times = value.get("timestamp") or value.get("timestamps")
    ends = list(times.values()) if isinstance(times, dict) else times
    return {**value, "start": ends[0], "end": ends[1]} if isinstance(ends, list) and len(ends) == 2 else value


def _cues(path: Path, text: str) -> Iterator[Segment]:
    """SRT and WebVTT."""
    lines = [line.strip() for line in text.split("\n")]
    starts = [n for n, line in enumerate(lines) if _CUE.match(line)]
    for at, following in zip(starts, [*starts[1:], len(lines)], strict=True):
        place, (start, _, end) = Place(path, at + 1), lines[at].partition("-->")
        said = re.sub(r"(?s)\n\n.*", "", "\n".join(lines[at + 1 : following]))
        if following < len(lines) and "" not in lines[at + 1 : following]:  # The next cue's number, with no gap.
            said = re.sub(r"\n\d+$", "", said)
        voice = re.search(r"<v[.\w]* ([^>]*)>", said)
        said = html.unescape(re.sub(r"</?[a-z\d][^<>]*>|\{\\.*?\}", "", said))
        times = (_seconds(Cell(place, time)) for time in (start, "".join(end.split()[:1])))
        yield Segment(place, _tidy(said), next(times), next(times), _tidy(voice[1]) if voice else "")


def _fields(path: Path, text: str) -> Iterator[Segment]:
    """Turns under lines such as SPEAKER:, TIME: and TEXT:."""
    speaker = ""
    for number, line in enumerate(text.split("\n"), start=1):
        place, field = Place(path, number), _FIELD.fullmatch(line.strip())
        name, value = (field[1], _tidy(field[2] or "")) if field else ("TEXT", _tidy(line))
        if name in ("SPEAKER", "ANALYST", "RESPONDER"):
            speaker = value
        elif name == "TIME":
            yield Segment(place, "", _seconds(Cell(place, value)))
        elif name in ("TEXT", "QUESTION", "ANSWER") and value:
            yield Segment(place, value, speaker=speaker)


def _turns(path: Path, text: str) -> Iterator[Segment]:
    """Plain text, whose lines may open with a time and a name."""
    speaker = ""
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if line and (opening := _TURN.match(line)):
            place, speaker = Place(path, number), opening["speaker"] or speaker
            start = _seconds(Cell(place, opening["before"] or opening["after"]))
            yield Segment(place, _tidy(line[opening.end() :]), start, speaker=speaker)


def _seconds(cell: Cell) -> float | None:
    if cell.missing:
        return None
    if not re.fullmatch(rf"{_CLOCK}|\d+([.,]\d*)? ?s?", cell.text):
        raise cell.error(f"{cell.text[:40]!r} is not a time from the call's start. Write seconds, or 0:01:23.")
    parts = cell.text.rstrip("s").replace(",", ".").split(":")
    return sum(float(part) * 60.0**n for n, part in enumerate(reversed(parts)))


def _tidy(text: str) -> str:
    return " ".join(text.encode(errors="replace").decode().split())


def _check_times(segments: Sequence[Segment]) -> None:
    latest = 0.0
    for each in segments:
        if max(each.start or 0, each.end or 0) > LONGEST_CALL:
            raise each.place.error("the time is over 12 hours. Times count from the call's start, not from midnight.")
        if each.start is not None and each.start < latest:
            raise each.place.error(
                f"this starts at {each.start:g} s, but earlier speech at {latest:g} s. Mend the order."
            )
        latest = latest if each.start is None else each.start
        if each.end is not None and each.end < latest:
            raise each.place.error(f"this ends at {each.end:g} s, before it starts at {latest:g} s.")
