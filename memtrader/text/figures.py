"""Finds the numbers of a summary that its source does not have."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

_COUNTING = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_COUNTING.split())} | {w: 10 * n for n, w in enumerate(_TENS.split(), 2)}
_ORDINALS = {"first": 1, "second": 2, "third": 3, "fourth": 4}
_SCALES = {
    **dict.fromkeys(("thousand", "k"), 10**3),
    **dict.fromkeys(("million", "mln", "mn", "mm", "m"), 10**6),
    **dict.fromkeys(("billion", "bln", "bn", "b"), 10**9),
    **dict.fromkeys(("trillion", "trln", "tn"), 10**12),
}
_NUMBER = re.compile(
    rf"(?:(?P<digits>\d{{1,3}}(?:,\d{{3}})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.])\.\d+)"
    rf"|\b(?P<words>(?:{'|'.join(_TENS.split())})[- ](?:{'|'.join(_COUNTING.split()[1:10])})"
    rf"|{'|'.join([*_WORDS, *_ORDINALS])})\b)"
    rf"(?:[ -]?(?:(?P<percent>%|per ?cent(?:age)?\b|pct\b)|(?P<scale>{'|'.join(_SCALES)})\b))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Number:
    written: str
    digits: Decimal
    scale: int | None
    is_percent: bool

    @property
    def is_vague(self) -> bool:
        """A bare "one" or "first" is seldom a figure."""
        return self.written.lower() in ("one", *_ORDINALS)

    def supports(self, other: "_Number") -> bool:
        """A number with no unit may have any: a table names its unit once, and a range names it at the end."""
        if self.is_vague and (other.scale or other.is_percent):
            return False
        if self.scale and other.scale:
            return self.digits * self.scale == other.digits * other.scale
        if (self.scale and other.is_percent) or (self.is_percent and other.scale):
            return False
        return self.digits == other.digits or self.digits * (self.scale or 1) == other.digits * (other.scale or 1)


def unsupported_numbers(summary: str, source: str) -> list[str]:
    """As the summary writes them. A number that the source has, but about something else, is not found."""
    known = set(_numbers(source))
    claimed = (number for number in _numbers(summary) if not number.is_vague)
    return list(dict.fromkeys(n.written for n in claimed if not any(number.supports(n) for number in known)))


def _numbers(text: str) -> Iterator[_Number]:
    for match in _NUMBER.finditer(text):
        if match["digits"]:
            digits = Decimal(match["digits"].replace(",", ""))
        else:
            digits = Decimal(sum((_WORDS | _ORDINALS).get(w, 0) for w in re.split("[- ]", match["words"].lower())))
        yield _Number(match[0], digits, _SCALES.get((match["scale"] or "").lower()), bool(match["percent"]))
