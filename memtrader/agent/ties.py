"""Rates how strongly an earlier memory bears on one of today's documents.

Three things tie two texts together: rare words that they share, their meaning, and a figure that answers a forecast.
None is enough alone. A supplier's fire shares only a name with the annual report, and a forecast shares no rare word
with its outcome. The weights were set on the `usual` episodes of the memory test, and on model-labelled real links.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from memtrader.agent.intake_records import IntakeItem
from memtrader.market.documents import Kind
from memtrader.memory.layers import PASSAGE, Memory
from memtrader.text.news_kinds import is_comment, is_market_data, is_pending, tells_of_reliance
from memtrader.text.sentences import sentences

STRONG = 1.7
"""The least strength of a tie that is shown. A name that only the two texts have adds 1."""
OF_MEANING = 3.3
OF_AN_ANSWER = 1.0
"""What a tie gains, beside the whole cosine, if today's document has the figure that answers the memory's forecast."""
ON_ONE_SUBJECT = 0.2
"""The least meaning that a figure and a forecast must share for the figure to count fully as its answer.

Below it, the figure counts fully only if the period or the measure agrees too.
"""
ANSWERED = 0.6
"""The rating from which a document counts as the answer to a forecast."""
OF_A_STAKE = 1.2
"""What a tie gains if the memory tells of a stake in the outside world, and today's news comes from there."""
OUTSIDE = 0.32
"""News that is less typical of the company's than this comes from the outside world."""
SHORT_HEADLINE, SHORT_MEMORY = 14, 30
OF_LENGTH = 4.2
"""Long texts share much by chance. Each time that a text doubles in length beyond so many words, a tie loses this
times the distance of the two texts, which is 1 less their cosine."""
OLD, IF_OLD = 22, 2.5
"""News that is older than so many trading days is seldom part of today's story, so its tie loses so many times more."""
OF_A_COMMENT = 0.9
"""What a tie loses if today's document is a comment, which resembles many earlier ones but needs none."""
IN_PASSING, SUBJECT_WORDS = 0.4, 8
"""What a tie loses if a long story does not name the company within so many words."""
REPORTS = (Kind.QUARTERLY_REPORT, Kind.ANNUAL_REPORT)


class Likeness(NamedTuple):
    """What a document and a memory have in common."""

    words: float
    """The weight of the rare words that they share."""
    cosine: float
    meaning: float
    """The cosine, less the part of it that all of the company's news has in common."""
    answer: float
    """How well the document's figures answer the memory's forecast. Above 1, a period or a measure agrees too."""
    typicality: float
    """How typical the document is of the company's news."""
    age: int


class Tie(NamedTuple):
    strength: float
    memory: Memory
    words: float
    is_answered: bool
    """Whether the memory is a forecast for which today's document has a figure."""


def tie(item: IntakeItem, memory: Memory, likeness: Likeness, names_company: Callable[[str], bool]) -> Tie | None:
    """Return the tie between a document and a memory, or None if it has not even half the strength to be shown."""
    words, cosine, meaning, answer, typicality, age = likeness
    if answer <= 1:
        answer *= min(1, max(0, meaning / ON_ONE_SUBJECT)) ** 2
    has_a_stake = typicality < OUTSIDE and _has_a_stake(memory)
    strength = words + OF_MEANING * meaning + (OF_AN_ANSWER + cosine) * answer + OF_A_STAKE * has_a_stake
    by_chance = (1 - cosine) * (_for_length(item.headline, SHORT_HEADLINE) + _for_length(memory.text, SHORT_MEMORY))
    by_chance *= IF_OLD if memory.kind == Kind.NEWS and age > OLD and answer <= 1 else 1
    strength -= by_chance / (2 if words >= 1 or has_a_stake else 1)
    if strength < STRONG / 2 or (strength := strength - _doubt(item, memory, names_company)) < STRONG / 2:
        return None
    return Tie(round(strength, 6), memory, words, answer >= ANSWERED)


def for_comment(item: IntakeItem) -> float:
    return OF_A_COMMENT * (item.kind is Kind.NEWS and is_comment(item.text))


def _has_a_stake(memory: Memory) -> bool:
    """Tell whether a text says what the company relies on or waits for. A filing is full of idle ifs and coulds."""
    if memory.is_passage:
        return tells_of_reliance(memory.text)
    is_brief = len(memory.text.split()) <= SHORT_MEMORY
    return (is_pending(memory.text) or (is_brief and tells_of_reliance(memory.text))) and not is_comment(memory.text)


def _doubt(item: IntakeItem, memory: Memory, names_company: Callable[[str], bool]) -> float:
    """Return what a tie loses for the kinds of its texts: everything for two reports, or for a story about others."""
    loss, words = for_comment(item), memory.text.split()
    if memory.kind != Kind.NEWS:
        return math.inf if item.kind in REPORTS and memory.kind.removesuffix(PASSAGE) in REPORTS else loss
    is_idle = is_market_data(memory.text) or (loss and is_comment(memory.text))
    if is_idle or not names_company(" ".join(sentences(memory.text)[:2])):
        return math.inf
    return loss + IN_PASSING * (len(words) > SHORT_MEMORY and not names_company(" ".join(words[:SUBJECT_WORDS])))


def _for_length(text: str, short: int) -> float:
    return OF_LENGTH * math.log2(max(1, len(text.split()) / short))
