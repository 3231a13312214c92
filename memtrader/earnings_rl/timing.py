"""Splits a transcript into sentences, and finds the time by which each has surely ended."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from memtrader.earnings_rl.transcripts import Segment
from memtrader.text.sentences import sentences

WORDS_A_SECOND = 2.0
"""The speaking pace assumed for a transcript without times. It is that of a slow call, so that estimates err late."""
MARGIN = 240.0
LONGEST_SENTENCE = 100
"""The most words in one sentence. Longer ones are split, because some captions have no full stops."""


@dataclass(frozen=True)
class TimedSentence:
    text: str
    speaker: str
    began: float
    """The last known time before the sentence's first word, in seconds from the call's start."""
    ended: float
    estimated: bool


def timed_sentences(
    segments: Sequence[Segment], margin: float = MARGIN, length: float | None = None
) -> list[TimedSentence]:
    """Split segments into timed sentences. Estimates are delayed by `margin`, and the call lasts `length` seconds."""
    words, spoken, ended = _words(segments, margin, length), list[TimedSentence](), 0.0
    speech = (segment for segment in segments if segment.text)
    for speaker, turn in groupby(speech, key=lambda segment: segment.speaker):
        for sentence in sentences(" ".join(segment.text for segment in turn)):
            parts = sentence.split()
            for piece in (parts[n : n + LONGEST_SENTENCE] for n in range(0, len(parts), LONGEST_SENTENCE)):
                own_words = [next(words) for _ in piece]
                began, (_, time, estimated) = own_words[0][0], own_words[-1]
                ended = max(ended, time)  # Two speakers may overlap.
                spoken.append(TimedSentence(" ".join(piece), speaker, began, ended, estimated))
    return spoken


def has_times(segments: Sequence[Segment]) -> bool:
    return any(segment.start or segment.end for segment in segments)


def _words(segments: Sequence[Segment], margin: float, length: float | None) -> Iterator[tuple[float, float, bool]]:
    """Yield for each word the last known time before it, the time by which it has ended, and whether that is estimated.

    A word has surely ended at the next known time. If it is sooner, the estimate is used instead: the word's place when
    the words are evenly spaced, plus the margin.
    """
    for start, end, count in _stretches(segments):
        taken = (end if end is not None else max(start, length) if length else start + count / WORDS_A_SECOND) - start
        # After a real time, a guess at the last few words is off by seconds and not minutes.
        delay = min(margin, max(taken, count / WORDS_A_SECOND)) if end is None and start else margin
        for n in range(1, count + 1):
            guess = start + taken * n / count + delay
            yield (start, end, False) if end is not None and guess >= end else (start, guess, True)


def _stretches(segments: Sequence[Segment]) -> Iterator[tuple[float, float | None, int]]:
    """Yield the start, the end and the word count of each stretch of speech between two known times."""
    start, count = 0.0, 0
    for segment in segments:
        if segment.start is not None and segment.start > start:
            yield start, segment.start, count
            start, count = segment.start, 0
        count += len(segment.text.split())
        if segment.end is not None and segment.end > 0:
            yield min(start, segment.end), segment.end, count
            start, count = segment.end, 0
    yield start, None, count
