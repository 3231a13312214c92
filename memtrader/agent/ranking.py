"""Ranks a day's news: by what kind of item each is, whose it is, and what it adds to the others."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from memtrader.agent.duplicates import CommonWords, common_words, essence, is_near_duplicate, names_in
from memtrader.agent.intake_records import DocumentBatch, IntakeItem, IntakeResult
from memtrader.agent.masking import COMPANY
from memtrader.llm.embeddings import Embedder
from memtrader.market.documents import Kind
from memtrader.memory.regression import DIGITS, Matrix, unit_rows
from memtrader.text.key_facts import FIGURE
from memtrader.text.sentences import sentences

EXAMPLES = Path(__file__).with_name("headlines.toml")
OPENING_CHARACTERS = 400
RIDGE = 0.1
ORDINARY = 1.0
"""The newsworthiness, or worth, of a headline that resembles none of the examples in headlines.toml."""
OF_ANOTHER_COMPANY = 0.15
"""The share of its worth that an item keeps if it never names the company."""
FOR_FIGURES = (0.0, 1.0, 1.3)
"""The worth that news of results gains for giving no figure, one figure, or several."""
FOR_ESTIMATES = 1.0
"""The worth that news of results gains for comparing figures with estimates, as news of the company's totals does."""
OF_A_SEGMENT = 0.6
"""The share of their worth that results keep if they are those of only a part of the company."""
SAME_STORY = 0.3
"""The similarity from which a headline counts as part of another headline's story of results."""
SAID_BEFORE = 0.7
"""The share of its worth that a news item loses if it says the same as a higher-ranked one."""
STALE = 0.25
"""The share of its worth that an item has lost once it is a day old."""
NEUTRAL = 0.1
"""The share of its weight that an item keeps, in the final order, if its label is neutral or missing."""
_AGAINST_ESTIMATES = re.compile(
    r"\b(?:beat|miss|top|lag|surpass|exceed|above|below|short of)\w*\b.{0,50}\b(?:est\b|estimate|consensus|expectat)",
    re.I,
)
_SEGMENT = re.compile(r"\b(?:segment|division|unit|subsidiary|arm|business)\b", re.I)
_WORTH_OF_WORDS = {
    r"\b(?:eps|earnings|revenues?|sales|profits?|net (?:income|loss)|margins?|results|guidance|outlook|q[1-4])\b": 0.6,
    r"\b(?:beats?|miss(?:es|ed)?|tops?|raises?|cuts?|lowers?|sees|guidance|vs|yoy)\b(?!.*price target).*\d": 1.2,
    r"\b(?:price target|maintains|reiterates|analysts?)\b": -0.4,
    r"\b(?:stocks|here are|to watch|final trades|invested in|briefing|podcast|quiz|guide to)\b": -0.5,
}


class RankerByMeaning:
    """Rates headlines by a kernel ridge regression on the vectors of the examples in headlines.toml."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder

    def rate(self, headlines: Sequence[str]) -> tuple[Matrix, Matrix]:
        """Return what each headline is worth by its kind, and the matrix of the headlines' cosines."""
        centre, examples, weights = self._regression
        vectors = unit_rows(np.array(self._embedder.embed(headlines), dtype=np.float64) - centre)
        return ORDINARY + _kernel(vectors, examples) @ weights, vectors @ vectors.T

    @cached_property
    def _regression(self) -> tuple[Matrix, Matrix, Matrix]:
        worth = {example: value - ORDINARY for example, value in _examples().items()}
        vectors = np.array(self._embedder.embed(list(worth)), dtype=np.float64)
        examples = unit_rows(vectors - (centre := vectors.mean(axis=0)))
        kernel = _kernel(examples, examples) + RIDGE * np.eye(len(worth))
        return centre, examples, np.linalg.lstsq(kernel, np.array(list(worth.values())), rcond=None)[0]


class RankerByWords:
    """Rates headlines by English keywords, so that only the news which is kept needs to be embedded."""

    def rate(self, headlines: Sequence[str]) -> tuple[Matrix, Matrix]:
        """Return what each headline is worth by its keywords, and the matrix of their shares of common words."""
        kinds = [sum(w for words, w in _WORTH_OF_WORDS.items() if re.search(words, each, re.I)) for each in headlines]
        words = [set(essence(headline)) for headline in headlines]
        return ORDINARY + np.array(kinds), np.array([[len(a & b) / max(1, len(a | b)) for b in words] for a in words])


def shortlist(
    ranker: RankerByMeaning | RankerByWords, batch: DocumentBatch, news: list[IntakeItem], count: int
) -> tuple[list[IntakeItem], list[IntakeItem]]:
    """Return the distinct stories, and the best `count` of them, each in its latest wording.

    Both lists end with the near-duplicates of the best stories, since a different label may yet show one to be news.
    """
    if not news:
        return [], []
    openings = [batch.anonymous(item.text, OPENING_CHARACTERS) for item in news]
    hours = [item.published.hours_ago if item.published else 24 for item in news]
    kinds, similarity = (rated.round(DIGITS) for rated in ranker.rate([item.topic for item in news]))
    common = common_words_of([item.text for item in news], batch.name)
    others, led_by_others = (
        _about_others(texts, common) if batch.name != batch.ticker else [False] * len(news)
        for texts in (openings, [item.topic for item in news])
    )
    # Another company's results or takeover is no such event for this one, even if the text mentions it.
    worth = _worth(news, openings, hours, kinds.clip(0.1, np.where(led_by_others, ORDINARY, np.inf)), similarity)
    news = [
        replace(item, is_about_others=is_others, substance=kind)
        for item, is_others, kind in zip(news, others, kinds.tolist(), strict=True)
    ]
    wordings: dict[int, list[int]] = {}
    for n in sorted(range(len(news)), key=lambda n: (hours[n], -n)):
        alike = (m for m in wordings if is_near_duplicate(news[n].text, news[m].text, similarity[n, m], common))
        wordings.setdefault(next(alike, n), []).append(n)
    stories = sorted(wordings)
    best = _most_varied([worth[n] for n in stories], similarity[stories][:, stories], count)
    chosen = {stories[place]: adds for place, adds in best.items()}
    again = [
        replace(news[n], worth=adds, duplicate_of=news[first].fingerprint)
        for first, adds in chosen.items()
        for n in wordings[first][1:]
    ]
    return [news[n] for n in stories] + again, [replace(news[n], worth=adds) for n, adds in chosen.items()] + again


def settle_order(result: IntakeResult, count: int) -> None:
    """Give labelled items their final ranks, and drop each near-duplicate whose label agrees with its story's.

    The top story is the weightiest item, where good and bad news outweighs neutral news. The reports and the most
    newsworthy item follow it whatever their labels, so that they keep a place in the prompt.
    """
    labels = {item.fingerprint: item.sentiment for item in result.items}
    duplicates = [item for item in result.items if item.duplicate_of and labels[item.duplicate_of] == item.sentiment]
    reports = sum(item.kind is not Kind.NEWS for item in result.items)

    def weight(item: IntakeItem) -> float:
        takes_a_side = item.sentiment in ("positive", "negative") and not item.is_about_others
        return max(item.weight * takes_a_side, NEUTRAL * item.worth**3) * item.is_new

    order = sorted((item for item in result.items if item not in duplicates), key=lambda i: (-weight(i), i.rank))
    order[1:] = sorted(order[1:], key=lambda item: item.rank > reports)
    over_cap = [item for item in order if item.kind is Kind.NEWS][count:]
    result.counts.duplicates += len(duplicates)
    result.counts.over_cap += len(over_cap)
    result.fates |= {i.fingerprint: "duplicate" for i in duplicates} | {i.fingerprint: "over_cap" for i in over_cap}
    ranks = {item.fingerprint: rank for rank, item in enumerate(item for item in order if item not in over_cap)}
    result.items = [replace(item, rank=ranks[item.fingerprint]) for item in result.items if item.fingerprint in ranks]


def common_words_of(texts: Sequence[str], company: str) -> CommonWords:
    """Return the words that are not names, as far as the texts and the examples show."""
    return CommonWords(_words_of_examples(), texts, company)


def _worth(
    news: Sequence[IntakeItem], openings: Sequence[str], hours: Sequence[float], kinds: Matrix, similarity: Matrix
) -> list[float]:
    """Return each item's worth: that of its kind, adjusted for its figures, its age and whom it is about."""
    # An oddly worded headline may be the only one that has the figures of the results that the others tell.
    stories = np.where(kinds > ORDINARY, np.where(similarity >= SAME_STORY, kinds, 0).max(axis=1), kinds)
    worths, are_results = [], np.clip((stories - 1.5) / 0.7, 0, 1).tolist()
    for item, text, age, kind, is_results in zip(news, openings, hours, kinds.tolist(), are_results, strict=True):
        worth = kind
        if is_results:
            figures = min(2, len(FIGURE.findall(text)))
            worth += is_results * FOR_FIGURES[figures]
            if _SEGMENT.search(" ".join(item.topic.split()[:8])):
                worth *= 1 - is_results * (1 - OF_A_SEGMENT)
            elif figures and _AGAINST_ESTIMATES.search(item.topic):
                worth += is_results * FOR_ESTIMATES
        worths.append(round(worth * _aboutness(item.topic, text) * (1 - STALE * min(1, age / 24)), DIGITS))
    return worths


def _most_varied(worth: Sequence[float], similarity: Matrix, count: int) -> dict[int, float]:
    """Pick up to `count` items, best first, and return each one's position with what it adds to those before it."""
    left, overlap, chosen = list(range(len(worth))), np.zeros(len(worth)), dict[int, float]()
    while left and len(chosen) < count:
        adds, best = max((worth[n] - abs(worth[n]) * SAID_BEFORE * overlap[n] ** 2, n) for n in left)
        chosen[best] = round(float(adds), DIGITS)
        left.remove(best)
        np.maximum(overlap, similarity[best], out=overlap)
    return chosen


def _aboutness(headline: str, text: str) -> float:
    """Rate from 0 to 1 how much an item is about the company. A headline is mostly about whom it names first."""
    if COMPANY in headline:
        return 1.0 if len(headline.partition(COMPANY)[0].split()) <= 6 else 0.8
    return 0.5 if COMPANY in text else OF_ANOTHER_COMPANY


def _about_others(texts: list[str], common: CommonWords) -> list[bool]:
    """Tell for each text whether it names somebody else and not the company."""
    # A first word has a capital anyway, so it counts as a name only beside news that does name the company.
    is_named = any(COMPANY in text for text in texts)
    rests = (text if is_named else " ".join(s.partition(" ")[2] for s in sentences(text)) for text in texts)
    return [COMPANY not in text and bool(names_in(rest, common)) for text, rest in zip(texts, rests, strict=True)]


@cache
def _examples() -> dict[str, float]:
    kinds = tomllib.loads(EXAMPLES.read_text(encoding="utf-8")).values()
    return {example: kind["worth"] for kind in kinds for example in kind["examples"]}


@cache
def _words_of_examples() -> set[str]:
    return common_words(_examples())


def _kernel(one: Matrix, other: Matrix) -> Matrix:
    return np.asarray(np.maximum(one @ other.T, 0) ** 2)
