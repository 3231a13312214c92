"""The words in which other tools give a decision, alone or in the midst of prose."""

from unicodedata import normalize
import re
from collections.abc import Mapping
from typing import NamedTuple

from memtrader.errors import ConfigError
from memtrader.rules import FAILED, Action

LEANING = 0.5
"""The conviction of the ratings between hold and buy or sell."""


class Verdict(NamedTuple):
    action: Action | None
    conviction: float | None = None
    side: int | None = None
    """The position to hold afterwards, where the word itself tells it."""


SHORT, COVER, FLAT = Verdict(Action.SELL, side=-1), Verdict(Action.BUY, side=0), Verdict(Action.SELL, side=0)
_MEANINGS = {
    Verdict(Action.BUY): "buy, strong buy, long, bullish",
    Verdict(Action.SELL): "sell, strong sell, bearish",
    Verdict(Action.HOLD): "hold, neutral, equal weight, market perform",
    Verdict(Action.BUY, LEANING): "overweight, outperform",
    Verdict(Action.SELL, LEANING): "underweight, underperform",
    SHORT: "short, sell short, short sell",
    COVER: "cover, buy to cover",
    FLAT: "flat, close, exit",
    Verdict(None): FAILED,
}
WORDS = {word: verdict for verdict, words in _MEANINGS.items() for word in words.split(", ")}
NUMBERS = {str(float(action.direction)): Verdict(action) for action in Action}

_THINKING = re.compile(r"\A.*</think(?:ing)?>|<think(?:ing)?>.*", re.DOTALL)
_MARKUP = re.compile(r"[*`#>|\"'\[\]{}]|[^\x00-\u2015]")
_NOUN = r"(?:transaction proposal|decision|recommendation|rating|verdict|action|call|signal)"
_OWN = r"(?:(?:the|my|our|overall|final|revised|investment|trade|trading|recommended|portfolio managers?) +){0,4}"
_SUBJECT = r"(?: +(?:for|on) +[^:\n]{1,40}?)?"
_LEAD_IN = r"(?:(?:i|we) +(?:\w+ly +)?recommend(?: +(?:a|an|to))? +)"


class Vocabulary:
    def __init__(self, own: Mapping[str, str] | None = None) -> None:
        """`own` gives, for each of the user's words, one of ours."""
        self._words = dict(WORDS)
        for word, meaning in (own or {}).items():
            if _plain(str(meaning)) not in WORDS or not str(word).strip():
                raise ConfigError(
                    f"{word}={meaning} cannot be used. A word stands for buy, sell, hold, short, cover, flat, "
                    "overweight, underweight or failed."
                )
            self._words[_plain(str(word))] = WORDS[_plain(str(meaning))]
        word = "|".join(map(re.escape, sorted(self._words, key=len, reverse=True)))
        # Neither "buy/hold/sell", "buy or sell", "sell-side" nor "short term" is a choice.
        choice = rf"((?>{word}))(?![\w?]|-\w| *(?:/|or +|, *(?:\w+,? +)?or +|term\b|answer\b|side\b))"
        label = rf"{_NOUN}{_SUBJECT} *(?:[:=\-\u2013\u2014\n]|is\b(?: +(?:to|a|an)\b)?)[\s:\-]{{0,20}}{_LEAD_IN}?"
        opening = r"(?:^[ \-\d.)]{0,12}|(?<=[.!?,] ))"
        self._labelled = re.compile(rf"{opening}({_OWN}){label}{choice}", re.MULTILINE)
        self._unlabelled = re.compile(rf"(?:\A\s*(?=(?:{word}) *(?:[.!:\n]|\Z))|\b{_LEAD_IN}){choice}")

    def word(self, text: str) -> Verdict | None:
        return self._words.get(_plain(text)) or NUMBERS.get(_plain(text))

    def prose(self, text: str) -> Verdict:
        """The choice under the writer's own label, of which a final one beats the rest. In any doubt it has failed."""
        text = re.sub(r"[ \t\r_]+", " ", _MARKUP.sub("", _THINKING.sub("", normalize("NFKC", text).casefold())))
        labelled = self._labelled.findall(text)
        final = [word for label, word in labelled if "final" in label]
        for words in ([word for _, word in labelled], final, [] if labelled else self._unlabelled.findall(text)):
            if len({self._words[word].action for word in words}) == 1:
                # A rating says more than the buy or sell that repeats it.
                return min((self._words[word] for word in words), key=lambda verdict: verdict.conviction or 1)
        return Verdict(None)


def _plain(word: str) -> str:
    number = word.strip().replace("\u2212", "-").replace(",", ".")
    if re.fullmatch(r"[+-]?\d+\.?\d*(?:[eE][+-]?\d+)?", number):
        return str(float(number) + 0)  # Adding 0 turns -0.0 into 0.0.
    return " ".join(re.sub(r"(?<=\w)[_-](?=\w)", " ", word.casefold()).strip(" *.").split())
