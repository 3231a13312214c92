"""Reads a transcript in any supported format as segments of speech, with whatever times it gives."""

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
from memtrader.text.items import TABLE_ENDINGS, has_header

LONGEST_CALL = 12 * 3600
FASTEST = 6
"""The fastest believable speech, in words a second. Nobody keeps up this pace for a few hundred words."""
_UNITS = ("", "time", "s", "sec", "seconds", "ms")
_SPELLINGS = {
    "text": ("text", "sentence", "content", "speech", "utterance", "transcript"),
    "start": (
        *(name + unit for name in ("start", "begin", "time") for unit in _UNITS),
        "seconds",
        "timestamp",
        "offset",
    ),
    "end": tuple(name + unit for name in ("end", "stop") for unit in _UNITS),
    "duration": tuple("duration" + unit for unit in _UNITS),
    "speaker": ("speaker", "speakername", "name"),
}
COLUMNS = Columns(_SPELLINGS, [[["text"]]], "column text", is_prose=True)
_LISTS = ("segments", "chunks", "transcription", "speaker_turns", "utterances")
"""The JSON keys under which Whisper, transformers, whisper.cpp and transcript vendors list their segments."""
_CLOCK = r"\d+:[0-5]\d(?::[0-5]\d)?(?:[.,]\d+)?"
_CUE = re.compile(r"(?m)^[ \t]*[\d:.,]+[ \t]*-->")
_FIELD = re.compile(r"(?:[A-Z]+ )?(SPEAKER|ANALYST|RESPONDER|ROLE|COMPANY|TIME|TEXT|QUESTION|ANSWER):(.*)|---.*---")
_NAME = r"(?P<speaker>[A-Z][\w.'\u2019-]*(?: +[A-Z\d][\w.'\u2019-]*){0,3})"
_START = rf"(?P<start>{_CLOCK})"
_OPENINGS = tuple(
    re.compile(pattern + r"(?:\s+|$)")
    for pattern in (
        rf"\[{_START} *--> *(?P<end>{_CLOCK})\]",
        rf"[\[(]?{_START}[\])]?(?: -)?\s+{_NAME}:",
        rf"[\[(]{_START}[\])]",
        rf"(?=\S+(?:$|\t| - )|\d+:\d\d:){_START}(?: -)?",
        rf"{_NAME}:? *[\[(]{_START}[\])]:?",
        rf"{_NAME}\s+{_START}$",
        rf"{_NAME}:",
    )
)
"""The patterns by which a line of plain text may begin with its time and its speaker."""
_TRAILER = re.compile(
    r"(?i:(?:copyright )?(?:\u00a9|\(c\)) ?(?:copyright )?\d{4}|copyright \d{4}|all rights reserved)"
    r"|DISCLAIMER|^Disclaimer\b"
    r"|(?i:this (?:article|document) is a transcript|duration: \d+ minutes|call participants:|transcript powered by)"
)
SHORTEST_CALL, LONGEST_TRAILER = 10, 1500
"""A closing notice is cut only if it follows at least 10 words, and starts within the last 1,500 words."""


@dataclass(frozen=True)
class Segment:
    """A stretch of speech by one speaker. Its times are in seconds from the call's start."""

    place: Place
    text: str
    start: float | None = None
    end: float | None = None
    speaker: str = ""


def read_transcript(path: Path) -> list[Segment]:
    """Return a transcript's segments. A segment may have no text, when it only marks the end of the one before."""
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
    segments = _without_trailer(segments)
    if not any(segment.text for segment in segments):
        raise DataError(f"{path} has no speech in it.")
    _check_times(segments)
    _check_pace(segments)
    return segments


def _without_trailer(segments: list[Segment]) -> list[Segment]:
    """Cut the legal notices and lists that vendors append to the last turn, which nobody said."""
    before, total = 0, sum(len(segment.text.split()) for segment in segments)
    for n, segment in enumerate(segments):
        for notice in _TRAILER.finditer(segment.text):
            if max(SHORTEST_CALL, total - LONGEST_TRAILER) <= before + len(
                (said := segment.text[: notice.start()]).split()
            ):
                return [*segments[:n], replace(segment, text=said.strip())]
        before += len(segment.text.split())
    return segments


def _rows(path: Path) -> list[Segment]:
    segments, headings = [], set[str]()
    for place, record in Table(path, COLUMNS, reshape=_unwrapped):
        cells = COLUMNS.cells(place, record)
        headings.update(COLUMNS.find(tuple(record)).get("start", ())[:1])
        start, end, duration = (_seconds(cells[name]) for name in ("start", "end", "duration"))
        end = start + duration if end is None and start is not None and duration else end
        segments.append(Segment(place, _tidy(cells["text"].text), start, end, _tidy(cells["speaker"].text)))
    unit = _unit(segments, " ".join(headings).casefold())
    return [replace(s, start=s.start and s.start * unit, end=s.end and s.end * unit) for s in segments]


def _unit(segments: Sequence[Segment], heading: str) -> float:
    """Return the unit of a table's times, in seconds. Whisper's unmarked milliseconds are detected by the pace."""
    times = [time for segment in segments for time in (segment.start, segment.end) if time is not None]
    words = sum(len(segment.text.split()) for segment in segments)
    is_slow = bool(times) and all(time.is_integer() for time in times) and max(times) - min(times) > 60 * words
    if is_slow or re.search(r"ms\b|millis", heading):
        return 0.001
    return 60 if re.search(r"\(min(ute)?s?\)", heading) else 1


def _unwrapped(value: Mapping[Any, Any]) -> Any:
    if inner := next((value[key] for key in _LISTS if isinstance(value.get(key), list)), None):
        return inner
    times = value.get("timestamp") or value.get("timestamps")
    ends = list(times.values()) if isinstance(times, dict) else times
    return {**value, "start": ends[0], "end": ends[1]} if isinstance(ends, list) and len(ends) == 2 else value


def _cues(path: Path, text: str) -> Iterator[Segment]:
    """Yield the segments of an SRT or WebVTT subtitle file."""
    lines = [line.strip() for line in text.split("\n")]
    starts = [n for n, line in enumerate(lines) if _CUE.match(line)]
    # YouTube's captions roll: each cue shows the line before it again.
    rolls, shown = "</c>" in text and bool(re.search(rf"<{_CLOCK}>", text)), list[str]()
    speaker = ""
    for at, following in zip(starts, [*starts[1:], len(lines)], strict=True):
        place, (start, _, end) = Place(path, at + 1), lines[at].partition("-->")
        said = "\n".join(lines[at + 1 : following]).lstrip("\n") if rolls else "\n".join(lines[at + 1 : following])
        if following < len(lines):  # The last line may be the next cue's number.
            said = re.sub(r"(^|\n)\d+$", "", said)
        said = said.partition("\n\n")[0]
        voice = re.search(r"<v[.\w]* ([^>]*)>", said) or re.match(rf"{_NAME}: ", said)
        said = said[voice.end() :] if voice and voice.lastgroup else said
        before, shown = shown, html.unescape(re.sub(r"</?[a-z\d][^<>]*>|\{\\.*?\}", "", said)).split("\n")
        new, speaker = [line for line in shown if not (rolls and line in before)], _tidy(voice[1]) if voice else speaker
        times = (_seconds(Cell(place, time)) for time in (start, "".join(end.split()[:1])))
        yield Segment(place, _tidy(" ".join(new)), next(times), next(times), speaker)


def _fields(path: Path, text: str) -> Iterator[Segment]:
    """Yield the segments of a transcript whose lines have labels such as SPEAKER:, TIME: and TEXT:."""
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
    """Yield a segment for each line of plain text, which may begin with a time and a speaker's name."""
    speaker = ""
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        opening = next(filter(None, (pattern.match(line) for pattern in _OPENINGS)), None)
        place, parts = Place(path, number), opening.groupdict() if opening else {}
        start, end = (_seconds(Cell(place, parts.get(name))) for name in ("start", "end"))
        speaker = parts.get("speaker", speaker)
        yield Segment(place, _tidy(line[opening.end() if opening else 0 :]), start, end, speaker)


def _seconds(cell: Cell) -> float | None:
    if cell.missing:
        return None
    if not re.fullmatch(rf"{_CLOCK}|\d+([.,]\d*)?([eE][+-]?\d\d?)? ?s?", cell.text):
        raise cell.error(f"{cell.text[:40]!r} is not a time from the call's start. Write seconds, or 0:01:23.")
    parts = cell.text.rstrip("s").replace(",", ".").split(":")
    return sum(float(part) * 60.0**n for n, part in enumerate(reversed(parts)))


def _tidy(text: str) -> str:
    return " ".join(text.encode(errors="replace").decode().split())


def _check_times(segments: Sequence[Segment]) -> None:
    latest = 0.0
    for segment in segments:
        if max(segment.start or 0, segment.end or 0) > LONGEST_CALL:
            raise segment.place.error(
                "the time is over 12 hours. Times count from the call's start, not from midnight."
            )
        if segment.start is not None and segment.start < latest:
            raise segment.place.error(
                f"this starts at {segment.start:g} s, but earlier speech at {latest:g} s. Mend the order."
            )
        latest = latest if segment.start is None else segment.start
        if segment.end is not None and segment.end < latest:
            raise segment.place.error(f"this ends at {segment.end:g} s, before it starts at {latest:g} s.")


def _check_pace(segments: Sequence[Segment]) -> None:
    """Refuse times that imply impossibly fast speech. Times in the wrong unit would show sentences far too early."""
    since, words = None, 0
    for segment in segments:
        if segment.start is not None:
            if words >= 300 and words > FASTEST * (segment.start - (since or 0)):
                raise segment.place.error(
                    f"{words:,} words before this take {segment.start - (since or 0):g} s, which nobody can say. Times "
                    "are seconds or minutes:seconds from the call's start, and hours need three parts, as in 1:05:00."
                )
            if words >= 300 or (since is None and not words):
                since, words = segment.start, 0
        words += len(segment.text.split())
