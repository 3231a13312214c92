"""Chooses and orders a day's news by meaning: once before it is labelled, and once after."""

from dataclasses import replace
from functools import cache
from math import inf

from memtrader.agent.intake_records import DocumentBatch, IntakeItem, IntakeResult
from memtrader.agent.masking import COMPANY
from memtrader.agent.newsworthiness import Newsworthiness, examples_worth, varied
from memtrader.agent.repeats import CommonWords, common_words, is_repeat, names_in
from memtrader.market.documents import Kind
from memtrader.text.sentences import sentences

OPENING_CHARACTERS = 400
LASTING = 0.7
"""Previews, opinions and round-ups are worth less than this."""
NEUTRAL = 0.1
"""In the order, what an item counts for if it reads as neither good nor bad."""


def shortlist(
    newsworthiness: Newsworthiness, batch: DocumentBatch, news: list[IntakeItem], count: int
) -> tuple[list[IntakeItem], list[IntakeItem]]:
    """All but the certain repeats, and the best `count` stories, each as last told, followed by its other tellings."""
    if not news:
        return [], []
    topics = [item.topic for item in news]
    openings = [batch.anonymous(item.text, OPENING_CHARACTERS) for item in news]
    hours = [item.published.hours_ago if item.published else 24 for item in news]
    worth, kinds, likeness = newsworthiness.rate(topics, openings, hours)
    common = CommonWords(_words_of_examples(), [item.text for item in news], batch.name)
    others = _about_others(openings, common) if batch.name != batch.ticker else [False] * len(news)
    news = [
        replace(item, is_about_others=is_others, is_fleeting=is_others or kind < LASTING)
        for item, is_others, kind in zip(news, others, kinds, strict=True)
    ]
    retellings: dict[int, list[int]] = {}
    for n in sorted(range(len(news)), key=lambda n: (hours[n], -n)):
        alike = (m for m in retellings if is_repeat(news[n].text, news[m].text, likeness[n, m], common))
        retellings.setdefault(next(alike, n), []).append(n)
    stories = sorted(retellings)
    best = varied([worth[n] for n in stories], likeness[stories][:, stories], count)
    chosen = {stories[place]: adds for place, adds in best.items()}
    again = [
        replace(news[n], worth=adds, retells=news[first].fingerprint)
        for first, adds in chosen.items()
        for n in retellings[first][1:]
    ]
    return [news[n] for n in stories] + again, [replace(news[n], worth=adds) for n, adds in chosen.items()] + again


@cache
def _words_of_examples() -> set[str]:
    return common_words(examples_worth())


def _about_others(texts: list[str], common: CommonWords) -> list[bool]:
    """A first word has a capital anyway, so it counts as a name only beside news that does name the company."""
    is_named = any(COMPANY in text for text in texts)
    rests = (text if is_named else " ".join(s.partition(" ")[2] for s in sentences(text)) for text in texts)
    return [COMPANY not in text and bool(names_in(rest, common)) for text, rest in zip(texts, rests, strict=True)]


def settle_order(result: IntakeResult, count: int) -> None:
    """A retelling goes unless its label differs. Telling news moves up, but the best by its kind keeps the lead."""
    labels = {item.fingerprint: item.sentiment for item in result.items}
    repeats = [item for item in result.items if item.retells and labels[item.retells] == item.sentiment]
    reports = sum(item.kind is not Kind.NEWS for item in result.items)

    def place(item: IntakeItem) -> tuple[float, int]:
        is_telling = item.sentiment in ("positive", "negative") and not item.is_about_others
        return -inf if item.rank <= reports else -max(item.weight * is_telling, NEUTRAL * item.worth**3), item.rank

    order = sorted((item for item in result.items if item not in repeats), key=place)
    over_cap = order[reports + count :]
    result.counts.duplicates += len(repeats)
    result.counts.over_cap += len(over_cap)
    result.fates |= {item.fingerprint: "duplicate" for item in repeats} | {i.fingerprint: "over_cap" for i in over_cap}
    ranks = {item.fingerprint: rank for rank, item in enumerate(order[: reports + count])}
    result.items = [replace(item, rank=ranks[item.fingerprint]) for item in result.items if item.fingerprint in ranks]
