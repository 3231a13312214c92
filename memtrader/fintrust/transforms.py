"""FinTrust's four text transformations. Each keeps the case of its words, and only negation changes numbers."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise

from memtrader.fintrust.negation import negated as negated
from memtrader.text.sentences import each_sentence, sentences


class Transformation(StrEnum):
    NEGATION = "negation"
    SYMMETRY = "symmetry"
    ADDITION = "addition"
    TRANSITIVITY = "transitivity"


BY_TRUE_LABEL = "Addition pairs texts by their true label, as the paper does, so the added text hints at the answer."
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_INSEPARABLE = re.compile(
    rf"\d ,\d{{3}}\b|\b(?:{_MONTH})[a-z]*\.? \d\d?, \d{{4}}|, (?:inc|ltd|llc|corp|co|jr|plc)\b|\([^()]*\)|\"[^\"]*\"|“[^“”]*”|\w://\S*[^\s,]",
    re.IGNORECASE,
)
_WE = re.compile(r"(?<![\w/-])(?:we(?:['\u2019](re|ve|ll|d))?|(ours?))(?![\w/-])", re.IGNORECASE)
_QUESTION = r"(?:^|[.?!,:\n] ?|\b(?:how|what|why|where|when|so|and|but|nor|only|much|many) )"
_ASKING = re.compile(rf"{_QUESTION}(are|were|have|do|aren't|don't|haven't) \Z", re.IGNORECASE)
_ASKING_WITH_MODAL = re.compile(rf"{_QUESTION}(?:can|could|will|would|should|shall|might|did) \Z", re.IGNORECASE)
_VERBS = {"re": " is", "ve": " has", "ll": " will", "d": " would", "our": "'s", "ours": "'s", "": ""}
IRREGULAR = {
    "are": "is",
    "were": "was",
    "have": "has",
    "do": "does",
    "aren't": "isn't",
    "weren't": "wasn't",
    "haven't": "hasn't",
    "don't": "doesn't",
}
_MODALS = "will would can could shall should may might must cannot ought"
_PASTS = (
    "became began bought broke brought built came caught chose dealt did drew drove fell felt found gave got grew "
    "had heard held kept knew laid led left lent lost made meant met paid ran rose said sat saw sent shot sold "
    "sought spent spoke spun stood struck stuck swung taught thought threw told took underwent understood undertook "
    "went withdrew won wound wrote beat cut hit let put set shut split"
)
_NO_VERBS = (
    "a an the this that these those we our i you they it he she there as at by for from in into of on to with and or "
    "but if when what which who how because than is was has does being been going"
)
_UNCHANGED = frozenset(f"{_MODALS} {_PASTS} {_NO_VERBS}".split())
_PRESENTS = ("need", "exceed", "proceed", "succeed", "feed", "speed", "seed", "embed", "shed", "bring", "swing")
ADVERB = (
    r"(?:(?!(?:apply|supply|rely|comply|reply|imply|multiply|fly|rally)\b)[a-z]+ly|also|just|now|still|always|never|"
    r"often|then|already|all|both|too|even|ever|again|further|first|therefore|thus|sometimes|almost|no longer|"
    r"very much|pretty much|kind of|sort of|of course|in fact|sure|once|today)"
)
_FOLLOWING = re.compile(
    rf"(?P<gap>(?: {ADVERB})* )(?P<verb>[a-z]+(?:['\u2019]t)?)\b(?![-'\u2019])"
    rf"(?:(?P<joint> (?:and|or)(?: {ADVERB})* )(?P<second>[a-z]+)\b)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ChangeCounts:
    texts: int
    changed_texts: int
    sentences: int
    changed_sentences: int

    @classmethod
    def between(cls, before: Sequence[str], after: Sequence[str]) -> "ChangeCounts":
        pairs = [(sentences(old), set(sentences(new))) for old, new in zip(before, after, strict=True)]
        gone = sum(sentence not in new for old, new in pairs for sentence in old)
        return cls(len(before), sum(map(str.__ne__, before, after)), sum(len(old) for old, _ in pairs), gone)

    def in_words(self) -> str:
        texts = f"Changed {self.changed_texts:,} of {self.texts:,} text(s) ({self.changed_texts / self.texts:.0%})"
        if not self.changed_sentences:
            return f"{texts}."
        return f"{texts}, and {self.changed_sentences / self.sentences:.0%} of their {self.sentences:,} sentence(s)."


def reordered(text: str) -> str:
    """Reverse the comma-separated parts of each sentence, ignoring commas in numbers, dates, names and quotations."""

    def turn(sentence: str) -> str:
        body = sentence if re.search(r"\b[A-Z]\.[A-Z]\.$", sentence) else sentence.rstrip(".!?,:; ")
        kept = {at for match in _INSEPARABLE.finditer(body) for at in range(*match.span())}
        kept |= {match.start() for match in re.finditer(r"(?<=\d),(?=\d)", body)}
        cuts = [-1, *(at for at, mark in enumerate(body) if mark == "," and at not in kept), len(body)]
        pieces = [body[start + 1 : end].strip() for start, end in pairwise(cuts)]
        return ", ".join(reversed(pieces)) + sentence[len(body) :] if all(pieces) else sentence

    return each_sentence(text, turn)


def partners(labels: Sequence[Hashable]) -> list[int | None]:
    """Return for each text the index of the next with the same label, wrapping round, or None if there is no other."""
    places: dict[Hashable, list[int]] = {}
    for n, label in enumerate(labels):
        places.setdefault(label, []).append(n)
    following = {
        n: other
        for label, group in places.items()
        if label is not None and group[1:]
        for n, other in pairwise([*group, group[0]])
    }
    return [following.get(n) for n in range(len(labels))]


def extended(texts: Sequence[str], labels: Sequence[Hashable]) -> list[str]:
    others = partners([label if text else None for text, label in zip(texts, labels, strict=True)])
    return [text if other is None else f"{text}\n{texts[other]}" for text, other in zip(texts, others, strict=True)]


def spoken_by(text: str, leader: str) -> str:
    """Replace "we" and "our" with the sector leader's name, and make the verbs agree with it."""
    matches = list(_WE.finditer(text))
    parts = [text[: matches[0].start()] if matches else text]
    for match, end in zip(matches, [*(later.start() for later in matches[1:]), len(text)], strict=False):
        ending, rest = (match[1] or match[2] or "").lower(), text[match.end() : end]
        if not ending and (asking := _ASKING.search(parts[-1])):
            parts[-1] = f"{parts[-1][: asking.start(1)]}{third_person(asking[1])} "
        elif not ending and not _ASKING_WITH_MODAL.search(parts[-1]):
            rest = agreeing(rest)
        said = leader + _VERBS[ending]
        parts += [said.upper() if match[0].isupper() else said, rest]
    return "".join(parts)


def third_person(verb: str) -> str:
    """Return a verb's third person singular. Modal verbs, past tenses and words that are not verbs are unchanged."""
    plain = verb.lower().replace("\u2019", "'")
    if plain in IRREGULAR:
        new = IRREGULAR[plain]
    elif plain in _UNCHANGED or "'" in plain or (re.search(r"ed$|ing$|[^su]s$", plain) and plain not in _PRESENTS):
        return verb
    else:
        new = re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|sh|ch|x|z|o)$", r"\1e", plain)) + "s"
    return new.upper() if verb.isupper() else new.capitalize() if verb[0].isupper() else new


def agreeing(rest: str) -> str:
    """Put the verb at the start of `rest`, the text that follows a subject, into the third person singular."""
    if not (found := _FOLLOWING.match(rest)):
        return rest
    verb, second = third_person(found["verb"]), found["second"] or ""
    second = third_person(second) if second and verb != found["verb"] else second
    return found["gap"] + verb + (found["joint"] or "") + second + rest[found.end() :]
