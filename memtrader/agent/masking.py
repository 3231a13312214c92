"""Hides what would tell a model which company and which days it is reading about."""

import re
from collections.abc import Sequence
from functools import lru_cache

COMPANY = "the company"
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|Oct(?:ober)?"
    r"|Nov(?:ember)?|Dec(?:ember)?)"
)
_DAY = r"(?:[12]\d|3[01]|0?[1-9])(?:st|nd|rd|th)?"
# Not an amount, such as $2000 or 2025.5.
_YEAR = r"(?<![$€£¥\d.,])(?:19[5-9]|20[0-4])\d(?![\d%]|[.,]\d)"
_DATES = re.compile(
    r"\b\d{4}-\d\d-\d\d(?:T[\d:.Z+-]+)?|\b\d\d?[/.]\d\d?[/.]\d{2}(?:\d\d)?\b"
    rf"|(?i:\b{_MONTH}\.? {_DAY}\b(?![%.,]\d|%)(?:,? {_YEAR})?|\b{_DAY} {_MONTH},? {_YEAR})|\b{_DAY} (?:of )?{_MONTH}\b"
    # May and March are words too.
    rf"|\b(?!May|Mar|Jan\b){_MONTH}\b|(?<=\b[Ii]n )(?:May|March)\b|\b(?:May|March)(?= {_YEAR})"
)
_YEARS = re.compile(rf"{_YEAR}|(?<=\bFY) ?'?\d\d\b|(?<=\b[QH][1-4]) ?['\u2019]\d\d\b|(?<=\b[1-4]Q)\d\d\b")
_LISTED = re.compile(r" ?\((?i:nasdaq|nyse|amex|otc|lse|tsx)\w*: ?[\w.-]+\)")
_LEGAL_FORM = r"(?:\.com)?(?:,? (?:inc|corp|corporation|co|ltd|plc)\b\.?)?"


def mask(text: str, ticker: str, name: str, words: Sequence[str] = ()) -> str:
    """`words` are further giveaways, such as products and people."""
    text = _LISTED.sub("", text)
    if words:
        text = re.sub(_any_of(tuple(words)), "[name]", text, flags=re.IGNORECASE)
    text = _company(ticker, name).sub(COMPANY, text)
    return _YEARS.sub("[year]", _DATES.sub("[date]", text))


@lru_cache(maxsize=1024)
def _company(ticker: str, name: str) -> re.Pattern[str]:
    # A ticker of one or two letters may be a word, such as A or IT, so it counts only where it is marked as a ticker.
    symbol = re.escape(ticker)
    marked = rf"\${symbol}\b|\({symbol}\)" + (rf"|(?<!\w){symbol}(?!\w)" if len(ticker) > 2 else "")
    named = rf"(?i:(?:the )?{_any_of((name,))}{_LEGAL_FORM})(?: \({symbol}\))?|" if name != ticker else ""
    return re.compile(named + marked + (rf"|(?i:\b{symbol}\b)" if len(ticker) > 3 and name == ticker else ""))


def _any_of(words: tuple[str, ...]) -> str:
    return rf"(?<!\w)(?:{'|'.join(map(re.escape, sorted(words, key=len, reverse=True)))})(?!\w)"
