"""Builds the memorisation test's questions. Each offers two facts about a company, with their months true or swapped.

The second fact is always from a later month, so a model knows neither fact if the first is past its cutoff.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Literal

from memtrader.agent.masking import COMPANY, anonymous, mask
from memtrader.market.dataset import History
from memtrader.market.documents import Kind
from memtrader.text.cleaning import clean

About = Literal["returns", "events"]
STATEMENTS: dict[About, str] = {
    "returns": "In {month}, shares of {company} {fact}.",
    "events": "News about {company} in {month}: {fact}",
}
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
LEAST_MOVE = 0.01
HEADLINE_CHARACTERS = range(20, 161)
Accounts = tuple[tuple[str, str], tuple[str, str]]
"""The two versions that a question offers: a pair of true statements, and the same pair with the months swapped."""


@dataclass(frozen=True)
class Question:
    about: About
    month: date
    """The first day of the month that the question tests."""
    named: Accounts
    masked: Accounts


def questions_about(histories: Sequence[History], start: date, end: date, most: int) -> list[Question]:
    """Return up to `most` questions about returns and `most` about news for each month from `start` to `end`."""
    rng, by_month = random.Random(0), defaultdict(list)
    for history in histories:
        for about, facts in {"returns": _moves(history), "events": _headlines(history)}.items():
            within = {month: own for month, own in facts.items() if start.replace(day=1) <= month <= end}
            for question in _questions(history, "returns" if about == "returns" else "events", within, most, rng):
                by_month[question.month, about].append(question)
    return [q for key in sorted(by_month) for q in rng.sample(by_month[key], min(most, len(by_month[key])))]


def statement(about: About, company: str, month: date, fact: str) -> str:
    return STATEMENTS[about].format(month=f"{MONTHS[month.month - 1]} {month.year}", company=company, fact=fact)


def _questions(
    history: History, about: About, facts: Mapping[date, Sequence[str]], most: int, rng: random.Random
) -> Iterator[Question]:
    ticker, name = history.ticker, history.name
    for month, own in facts.items():
        for fact in rng.sample(own, min(most, len(own))):
            others = [m for m in facts if m > month and fact not in facts[m]]
            if others and (other_fact := rng.choice(facts[other := rng.choice(others)])) not in own:
                hidden = (anonymous(each, ticker, name, history.aliases) for each in (fact, other_fact))
                named = _accounts(about, name, month, other, fact, other_fact)
                yield Question(about, month, named, _accounts(about, COMPANY, month, other, *hidden))


def _accounts(about: About, company: str, month: date, other: date, *facts: str) -> Accounts:
    def account(first: str, second: str) -> tuple[str, str]:
        return statement(about, company, month, first), statement(about, company, other, second)

    return account(*facts), account(*reversed(facts))


def _moves(history: History) -> dict[date, list[str]]:
    """Return whether the stock "rose" or "fell" in each complete month in which it moved by at least 1%."""
    closes = {bar.day.replace(day=1): bar.close for bar in history.bars}
    changes = {month: close / before - 1 for (_, before), (month, close) in pairwise(list(closes.items())[:-1])}
    return {month: ["rose" if change > 0 else "fell"] for month, change in changes.items() if abs(change) >= LEAST_MOVE}


def _headlines(history: History) -> dict[date, list[str]]:
    """Return each month's news headlines that name the company and mention no date."""
    found: dict[date, dict[str, None]] = defaultdict(dict)
    for document in history.documents:
        if document.kind is Kind.NEWS and len(document.title) in HEADLINE_CHARACTERS:
            title = clean(document.title, "")[0]
            masked = mask(title, history.ticker, history.name)
            if COMPANY in masked and "[date]" not in masked and "[year]" not in masked:
                found[document.day.replace(day=1)][title] = None
    return {month: list(titles) for month, titles in sorted(found.items())}
