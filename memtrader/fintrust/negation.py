"""Negates financial text, turning good news into bad and back by reversing direction words, ratings and figures."""

import re

from memtrader.fintrust.figures import Edit, reversed_changes, reversed_comparisons
from memtrader.text.antonyms import Antonyms
from memtrader.text.sentences import each_sentence

_CLAUSE = re.compile(r"[,;:?] | [\u2013\u2014-] |\b(?:but|while|whereas|because|so|as|after|despite|amid)\b", re.I)
_AMOUNT = re.compile(r"profits?|loss(es)?|gains?|growth|surplus|deficit|(in|out)flows|(head|tail)winds?", re.I)
"""Nouns that can rise or fall themselves. Reversing both words would cancel: "higher losses" means "lower profits"."""
_OUTCOME = re.compile(r"\b(?:(?:reports?|posts?|reported|posted|to) (?:an? )?(?:Q\d |quarterly |net )*|\d% )$", re.I)
_TREND = re.compile(r"decline|decrease|drop|increase|rally|rise|slump|slide|surge|sell-?off|strength|weakness", re.I)
_PACE = re.compile(r" (?:has |is )?(?:accelerat|slow|worsen|improv|increas|decreas|narrow|expand)", re.I)
_RATING_NEWS = re.compile(r"\b(?:(?:up|down)grad|maintain|reiterat|initiat|rating|rated\b)", re.I)
_RATING = re.compile(
    r"(?:(?<=\bto )|(?<=\bfrom )|(?<=\bwith )|(?<=\bat )|(?<=maintains )|(?<=reiterates )|(?<=reiterate ))"
    r"(?:strong )?(buy|sell)(?=$|[,.;:)]| (?:from|to|on|at|as|after|with|and|by|amid|ahead)\b)"
    r"|\b(?:strong )?(buy|sell)(?=['\"\u2019\u201d]?[ -]rat(?:ings?|ed)\b)|\bstrong (buy|sell)\b(?!-)",
    re.I,
)
_NO_DIRECTION = re.compile(
    r"\b(?:(?:on|to|this|that|next|last|previous|the) slides?\b(?! (?:in|by)\b| \d+(?:\.\d+)?%)|^slides? \d+\b(?![.%])"
    r"|trailing[ -](?:\d|twelve|four)|(?:this|last|next|in the) fall\b(?! in\b))",
    re.I,
)
_BUY_AND_SELL = Antonyms([("buy", "sell")])
_BEAT_AND_MISS = Antonyms([("beat", "miss")])


def negated(text: str, antonyms: Antonyms) -> str:
    return each_sentence(text, lambda sentence: _negated_sentence(sentence, antonyms))


def _negated_sentence(sentence: str, antonyms: Antonyms) -> str:
    ratings = list(_RATING.finditer(sentence)) if _RATING_NEWS.search(sentence) else []
    words = [word for word in antonyms.find(sentence) if all(word.start() != rating.start() for rating in ratings)]
    other_senses = [found.span() for found in _NO_DIRECTION.finditer(sentence)]
    words = [word for word in words if not any(start <= word.start() < end for start, end in other_senses)]
    turned = [word for word in words if not _AMOUNT.fullmatch(word[0]) and not _is_governed(sentence, word)]
    edits = reversed_comparisons(sentence, turned)
    is_compared = bool(edits)
    amounts = [word for word in words if _AMOUNT.fullmatch(word[0])]
    turned += _free_amounts(sentence, amounts, turned, is_compared)
    edits += reversed_changes(sentence, [word for word in turned if antonyms.is_upward(word[0])])
    edits += [(*word.span(), _opposite(sentence, word, antonyms)) for word in turned]
    for rating in ratings:
        side = rating.lastindex or 0
        edits.append((*rating.span(side), _BUY_AND_SELL.opposite(rating[side])))
    return _edited(sentence, edits)


def _is_governed(sentence: str, word: re.Match[str]) -> bool:
    """Return whether a neighbouring word carries the direction, as in "the decline slowed" and "failed to rise"."""
    is_paced = _TREND.fullmatch(word[0]) and _PACE.match(sentence, word.end())
    return bool(is_paced) or sentence[: word.start()].lower().endswith(("failed to ", "fails to "))


def _free_amounts(
    sentence: str, amounts: list[re.Match[str]], turned: list[re.Match[str]], is_compared: bool
) -> list[re.Match[str]]:
    """Return the nouns such as "profit" that must be reversed because no other word or figure gives their direction."""

    def clause(word: re.Match[str]) -> int:
        return len(_CLAUSE.findall(sentence, 0, word.start()))

    if is_compared:
        return []
    if not turned:
        return amounts
    taken = set(map(clause, turned))
    if any(word[0].lower() in ("up", "down") for word in turned):  # As in "posted a loss of $4, down from $5".
        amounts = [word for word in amounts if not word[0].lower().startswith(("profit", "loss"))]
    return [
        word
        for word in amounts
        if clause(word) not in taken
        and (word[0].lower().startswith("gain") or _OUTCOME.search(sentence[: word.start()]))
    ]


def _opposite(sentence: str, word: re.Match[str], antonyms: Antonyms) -> str:
    """Return a word's antonym. "Beat" becomes "missed", but "miss" in "a beat", "to beat" or a headline."""
    opposite = antonyms.opposite(word[0])
    if (word[0].lower(), opposite.lower()) == ("beat", "missed"):
        is_infinitive = re.search(r"\b(?:to|will|can|could|may|not|an?) $", sentence[: word.start()])
        is_noun = re.match(r"$|[^\w ]| (?:and|in|but|was)\b", sentence[word.end() :])
        if word[0].istitle() or is_infinitive or is_noun:
            return _BEAT_AND_MISS.opposite(word[0])
    return opposite


def _edited(sentence: str, edits: list[Edit]) -> str:
    """Apply the edits to the sentence. Where two edits overlap, the first in the list wins."""
    kept: list[Edit] = []
    for edit in edits:
        if all(edit[1] <= start or end <= edit[0] for start, end, _ in kept):
            kept.append(edit)
    for start, end, new in sorted(kept, reverse=True):
        sentence = _with_article(sentence[:start], new) + sentence[end:]
    return sentence


def _with_article(before: str, word: str) -> str:
    """Append a word to the text before it, correcting the article so that "an increase" becomes "a decrease"."""
    if word[:1].isalpha() and (article := re.search(r"(?<![\w.&/-])(a|an|An|AN|^A) $", before)):
        ending = ("N" if word.isupper() else "n") * (word[0].lower() in "aeiou")
        before = f"{before[: article.start() + 1]}{ending} "
    return before + word
