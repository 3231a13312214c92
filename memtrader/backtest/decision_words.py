"""Recognizes another tool's decision, given as a single word such as "overweight" or within a passage of prose."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from unicodedata import normalize

from memtrader.errors import ConfigError
from memtrader.rules import FAILED, Action

MIDDLE_RATING_CONVICTION = 0.5
"""The conviction given to ratings such as "overweight", which lie between a hold and a full buy or sell."""


class StatedAction(NamedTuple):
    action: Action | None
    conviction: float | None = None
    side: int | None = None
    """The position (1 long, 0 flat, -1 short) that a word such as "short" or "cover" asks for. Most words name none."""


SHORT, COVER, FLAT = (
    StatedAction(Action.SELL, side=-1),
    StatedAction(Action.BUY, side=0),
    StatedAction(Action.SELL, side=0),
)
_MEANINGS = {
    StatedAction(Action.BUY): "buy, strong buy, long, bullish",
    StatedAction(Action.SELL): "sell, strong sell, bearish",
    StatedAction(Action.HOLD): "hold, neutral, equal weight, market perform",
    StatedAction(Action.BUY, MIDDLE_RATING_CONVICTION): "overweight, outperform",
    StatedAction(Action.SELL, MIDDLE_RATING_CONVICTION): "underweight, underperform",
    SHORT: "short, sell short, short sell",
    COVER: "cover, buy to cover",
    FLAT: "flat, close, exit",
    StatedAction(None): FAILED,
}
WORDS = {word: stated for stated, words in _MEANINGS.items() for word in words.split(", ")}
NUMBERS = {str(float(action.direction)): StatedAction(action) for action in Action}

_THINKING = re.compile(r"\A.*</think(?:ing)?>|<think(?:ing)?>.*", re.DOTALL)
_QUOTED_LINE = re.compile(r"^[ \t]*>.*", re.MULTILINE)
_MARKUP = re.compile(r"[*`#|\"'\[\]{}]|[^\x00-\u2015]")
_NOUN = r"(?:transaction proposal|decision|recommendation|rating|stated|action)"
_OWN = (
    r"(?:(?:my|our) (?:\w+,? ){0,4}?|(?:the|overall|final|revised|investment|trade|trading|recommended|judges?"
    r"|(?:portfolio|risk|research) managers?) ){0,4}"
)
_SUBJECT = r"(?: (?:for|on) [^:\n]{1,40}?| \([^:\n]{1,40}\))?"
_LEAD_IN = r"(?:(?:i|we) (?:\w+ly )?recommend(?: (?:a|an|to))? )"
_SET_OFF = r"(?= ?(?:[.,;:!(\n\u2013\u2014]|- |\Z))"
# These words count as a decision even if more text follows. Others do not, as in "neutral analysts" or "close call".
_PLAIN_CHOICE = r"(?:(?:strong )?(?:buy|sell)|hold|overweight|underweight)"
# This rejects words that state no decision, as in "buy/hold/sell", "buy or sell", "sell-side" and "sell if it falls".
_UNDECIDED = r"(?![\w?]|-\w|;? ?(?:/|or |, ?(?:\w+,? )?or |side\b|if\b|when\b|only\b))"


class Vocabulary:
    def __init__(self, own: Mapping[str, str] | None = None) -> None:
        """Extend the built-in words with `own`, which maps each of the user's words to the built-in word it means."""
        self._words = dict(WORDS)
        for word, meaning in (own or {}).items():
            if _plain(str(meaning)) not in WORDS or not str(word).strip():
                raise ConfigError(
                    f"{word}={meaning} cannot be used. A word stands for buy, sell, hold, short, cover, flat, "
                    "overweight, underweight or failed."
                )
            self._words[_plain(str(word))] = WORDS[_plain(str(meaning))]
        word = "|".join(map(re.escape, sorted(self._words, key=len, reverse=True)))
        self._bold = re.compile(rf"\*\*({word})\*\*")
        set_off = rf"(?>{word}){_SET_OFF}"
        choice = rf"((?:{set_off}|(?={_PLAIN_CHOICE}\b)(?>{word}))){_UNDECIDED}"
        # Below a heading the word must stand alone or follow "I recommend", since any sentence may begin with "Buy".
        below = rf":? ?\n[\s\-]{{0,20}}(?={set_off}|{_LEAD_IN})"
        link = rf" ?(?:(?:[:=\-\u2013\u2014]|is\b(?: (?:to|an?)\b)?)[ :\-]{{0,4}}|{below})"
        label = rf"(^[ \-\d.)]{{0,12}}|(?<=[.!?,] ))({_OWN}{_NOUN}){_SUBJECT}{link}{_LEAD_IN}?"
        self._labelled = re.compile(label + choice, re.MULTILINE)
        self._unlabelled = re.compile(rf"(?:\A\s*(?={set_off})|\b{_LEAD_IN}){choice}")

    def word(self, text: str) -> StatedAction | None:
        return self._words.get(_plain(text)) or NUMBERS.get(_plain(text))

    def prose(self, text: str) -> StatedAction:
        """Extract the writer's own decision from prose, such as "Final decision: buy".

        Ambiguous text counts as a failed decision, because a guess could be the opposite of what was meant.
        """
        text = _QUOTED_LINE.sub("", _THINKING.sub("", normalize("NFKC", text).casefold()))
        text = re.sub(r"[ \t\r_]+", " ", _MARKUP.sub("", self._bold.sub(r"\1;", text)))
        text = re.sub(r"\b(?<=recommend )(buy|sell|hold)ing\b", r"\1", text)
        labelled = self._labelled.findall(text)
        # A list item may report someone else's view, and an "action" may be one step of a plan, so both are fallbacks.
        own = [(label, word) for start, label, word in labelled if "-" not in start and label.split()[-1] != "action"]
        words = [word for _, word in own] or [*(word for *_, word in labelled), *self._unlabelled.findall(text)]
        if own and "final" in own[-1][0]:
            words = [word for word in words if self._words[word].action is self._words[words[-1]].action]
        choices = [self._words[word] for word in words]
        if len({stated.action for stated in choices}) != 1:
            return StatedAction(None)
        # A rating such as "overweight" is more specific than a "buy" elsewhere in the text, so the rating wins.
        return min(choices, key=lambda stated: stated.conviction or 1)


def _plain(word: str) -> str:
    number = word.strip().replace("\u2212", "-").replace(",", ".")
    if re.fullmatch(r"[+-]?\d+\.?\d*(?:[eE][+-]?\d+)?", number):
        return str(float(number) + 0)  # Adding 0 turns -0.0 into 0.0.
    return " ".join(re.sub(r"(?<=\w)[_-](?=\w)", " ", word.casefold()).strip(" *.").split())
