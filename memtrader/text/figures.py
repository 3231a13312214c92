"""Reads the numbers in a text, and finds those in a summary that its source does not contain."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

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
_CURRENCIES = {"$": "dollar", "usd": "dollar", "\u20ac": "euro", "eur": "euro", "\u00a3": "pound", "gbp": "pound"}
_CURRENCIES |= {"\u00a5": "yen", "jpy": "yen"}
_UNITS = {
    **{f"{name}s": name for name in ("dollar", "euro", "pound", "cent", "point", "ton", "barrel", "share")},
    **dict.fromkeys(("basis points", "basis point", "bps", "bp"), "basis point"),
} | {"yen": "yen", "yuan": "yuan", "tonnes": "ton", "usd": "dollar", "eur": "euro", "gbp": "pound"}
_MINUS = re.compile(r"(?:(?:^|[\s(=:$])[-\u2212]|\b(?:minus|negative) )$", re.IGNORECASE)
_SIGNS = {
    -1: r"fell|fall(?:s|ing)?|drop\w*|declin\w+|decreas\w+|down|lower|slid\w*|slip\w*|plung\w+|tumbl\w+|sank|sinks?"
    r"|shrank|lost|loss(?:es)?|deficit",
    1: r"rose|ris(?:es?|ing)|grew|grows?|growth|increas\w+|up|higher|jump\w*|climb\w*|surg\w+|soar\w*|gain\w*"
    r"|profit|surplus",
}
_HEDGES = r"(?: (?:by|of|about|around|nearly|almost|over|more than|roughly|another))* $"
_NUMBER = re.compile(
    rf"(?P<currency>(?:{'|'.join(map(re.escape, _CURRENCIES))}) ?)?"
    rf"(?:(?P<digits>\d{{1,3}}(?:,\d{{3}})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.])\.\d+)"
    rf"|\b(?P<words>(?:{'|'.join(_TENS.split())})[- ](?:{'|'.join(_COUNTING.split()[1:10])})"
    rf"|{'|'.join([*_WORDS, *_ORDINALS])})\b)"
    rf"(?:[ -]?(?:(?P<percent>%|per ?cent(?:age)?\b|pct\b)|(?P<scale>{'|'.join(_SCALES)})\b))?"
    rf"(?: ?(?P<unit>{'|'.join(_UNITS)})\b)?",
    re.IGNORECASE,
)
_CENTS_IN_THE_DOLLAR = re.compile(r" cents(?= (?:of|on|in|for|per) (?:\w+ +){0,3}dollar)")
_HUNDREDTHS = {"cent": "dollar", "basis point": "percent"}
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\b\.?"
_NO_AMOUNT = re.compile(
    rf"\b(?!USD|EUR|GBP|JPY)[A-Za-z]+\d\w*|\b[1-4][QH]\w*|(?<![$\d.,])\b(?:19|20)\d\d\b|\b{_MONTH} \d\d?\b"
    rf"|\b\d\d? {_MONTH}|\b10-[KQ]\b|\b[a-z]+-day\b|\b\w+[- ][Mm]onths?\b"
    rf"|\b\d+(?!BN|MM|MN)[A-Z]{{2,}}\b"
    r"|S&P 500|\b(?:Model|Phase|Series|Gen|Level|Tier|No\.) \d\b|\bMag(?:nificent)? (?:7|Seven)"
)


@dataclass(frozen=True)
class _Number:
    written: str
    digits: Decimal
    scale: int | None
    is_percent: bool
    unit: str | None
    has_minus: bool
    sign: int
    """The direction, 1 or -1, given by a sign or an adjacent word such as "fell". It is 0 if there is neither."""

    @property
    def is_vague(self) -> bool:
        """Whether the number is a bare "one" or an ordinal such as "first", which is seldom a real figure."""
        return self.written.lower() in ("one", *_ORDINALS)

    def supports(self, other: "_Number") -> bool:
        """Return whether `other` matches this number. A missing unit matches any, as tables name theirs once."""
        if self._contradicts(other) or other._contradicts(self):
            return False
        if self.is_vague and (other.scale or other.is_percent):
            return False
        if self.scale and other.scale:
            return self.digits * self.scale == other.digits * other.scale
        if (self.scale and other.is_percent) or (self.is_percent and other.scale):
            return False
        return self.digits == other.digits or self.digits * (self.scale or 1) == other.digits * (other.scale or 1)

    def _contradicts(self, other: "_Number") -> bool:
        has_other_sign = self.sign * other.sign < 0 or (self.has_minus and other.sign >= 0)
        has_other_unit = other.unit != self.unit and (other.unit or other.is_percent)
        return has_other_sign or bool(self.unit and has_other_unit)


class Amount(NamedTuple):
    value: float
    unit: str
    """A currency's name, `percent`, or `count` for any other number."""

    def is_comparable(self, other: "Amount") -> bool:
        """Tell whether two amounts could be a forecast and its outcome. Rates of growth stray further than totals."""
        small, large = sorted((self.value, other.value))
        return self.unit == other.unit and large <= small * (4 if self.unit == "percent" else 2.2)


def amounts(text: str) -> Iterator[Amount]:
    """Yield the quantities in a text. Years, days of the month and labels such as Q3 are none."""
    for number in _numbers(_CENTS_IN_THE_DOLLAR.sub("%", _NO_AMOUNT.sub(" ", text))):
        # A small number in words is mostly no figure, as in "two plants".
        is_bare = not (number.scale or number.unit or number.is_percent) and number.digits < 10
        if not number.is_vague and not (is_bare and number.written.isalpha()):
            value, unit = float(number.digits * (number.scale or 1)), number.unit or ""
            if unit in _HUNDREDTHS:
                value, unit = value / 100, _HUNDREDTHS[unit]
            is_known = unit in (*_CURRENCIES.values(), "percent")
            yield Amount(value, "percent" if number.is_percent else unit if is_known else "count")


def unsupported_numbers(summary: str, source: str) -> list[str]:
    """Return the summary's numbers that the source lacks. A number moved to another subject is not detected."""
    known = set(_numbers(source))
    claimed = (number for number in _numbers(summary) if not number.is_vague)
    return list(dict.fromkeys(n.written for n in claimed if not any(number.supports(n) for number in known)))


@lru_cache(maxsize=4096)
def _numbers(text: str) -> tuple[_Number, ...]:
    return tuple(_read_numbers(text))


def _read_numbers(text: str) -> Iterator[_Number]:
    for match in _NUMBER.finditer(text):
        if match["digits"]:
            digits = Decimal(match["digits"].replace(",", ""))
        else:
            digits = Decimal(sum((_WORDS | _ORDINALS).get(w, 0) for w in re.split("[- ]", match["words"].lower())))
        currency, before = (match["currency"] or "").strip().lower(), text[max(0, match.start() - 40) : match.start()]
        unit = _CURRENCIES.get(currency) or _UNITS.get((match["unit"] or "").lower())
        has_minus = bool(_MINUS.search(before))
        written = text[match.start("digits" if match["digits"] else "words") : match.end()]
        sign = -1 if has_minus else _sign(before, text[match.end() : match.end() + 24])
        scale = _SCALES.get((match["scale"] or "").lower())
        yield _Number(written, digits, scale, bool(match["percent"]), unit, has_minus, sign)


def _sign(before: str, after: str) -> int:
    signs = [sign for sign, words in _SIGNS.items() if re.search(rf"\b(?:{words}){_HEDGES}", before, re.IGNORECASE)]
    signs += [1] * bool(re.search(r"(?:^|[\s(])\+$", before))
    # A noun after the number counts in "a 5% drop", but nothing does in "at $40, down from" or "$40 up 5%".
    nouns = {-1: "drop|decline|decrease|fall|loss|lower", 1: "rise|increase|gain|jump|growth|profit|higher"}
    signs += [sign for sign, words in nouns.items() if re.match(rf" (?:{words})\b", after, re.IGNORECASE)]
    return next(iter(signs), 0)
