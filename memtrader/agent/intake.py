"""Prepares a day's documents for memory. It depends on no decision, so its replies serve every run."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from memtrader.agent.cleaning import clean
from memtrader.agent.config import IntakeConfig
from memtrader.agent.selection import essence, leading
from memtrader.llm.client import Client, Exchange
from memtrader.market.documents import Kind
from memtrader.market.view import Arrival
from memtrader.prompts import Templates, estimate_tokens
from memtrader.text.classify import SENTIMENT, classify
from memtrader.text.sentences import chunks
from memtrader.text.summarize import summarize


@dataclass(frozen=True)
class Digest:
    """A document as it is remembered."""

    kind: Kind
    headline: str
    text: str
    sentiment: str | None
    age: int
    rank: int = 0
    """Its place among the day's documents: reports first, then the news by worth."""


@dataclass
class Tally:
    """What became of a day's documents."""

    arrived: int = 0
    empty: int = 0
    duplicates: int = 0
    over_cap: int = 0
    summarized: int = 0
    shortened: int = 0
    unlabelled: int = 0


@dataclass
class Delivery:
    digests: list[Digest] = field(default_factory=list)
    """In order of time."""
    tally: Tally = field(default_factory=Tally)
    exchanges: list[Exchange] = field(default_factory=list)


class Intake:
    def __init__(self, config: IntakeConfig, client: Client, templates: Templates) -> None:
        self._config = config
        self._client = client
        self._templates = templates

    def take(self, arrivals: Sequence[Arrival], ticker: str, name: str) -> Delivery:
        delivery = Delivery()
        chosen = self._choose(arrivals, [ticker, name], delivery.tally)
        delivery.digests = [self._condense(digest, name, delivery) for digest in chosen]
        if self._config.sentiment:
            self._label(delivery)
        return delivery

    def _choose(self, arrivals: Sequence[Arrival], names: list[str], tally: Tally) -> list[Digest]:
        cleaned = [
            Digest(a.document.kind, *clean(a.document.title, a.document.text), a.document.sentiment, a.age)
            for a in arrivals
        ]
        digests = [digest for digest in cleaned if digest.text]
        # The kind is part of what is compared, so that news never displaces the filing that it copies.
        firsts: dict[tuple[Kind, tuple[str, ...]], Digest] = {}
        for digest in digests:
            firsts.setdefault((digest.kind, essence(digest.text)), digest)
        unique = list(firsts.values())
        news = [n for n, digest in enumerate(unique) if digest.kind is Kind.NEWS]
        best = leading([unique[n].headline for n in news], names, self._config.max_news)
        order = [n for n, digest in enumerate(unique) if digest.kind is not Kind.NEWS] + [news[n] for n in best]
        tally.arrived, tally.empty = len(cleaned), len(cleaned) - len(digests)
        tally.duplicates, tally.over_cap = len(digests) - len(unique), len(unique) - len(order)
        return [replace(unique[n], rank=order.index(n)) for n in sorted(order)]

    def _condense(self, digest: Digest, name: str, delivery: Delivery) -> Digest:
        if estimate_tokens(digest.text) <= self._config.long_tokens:
            return digest
        if self._config.summarize:
            subject = f"{digest.kind.replace('_', ' ')} on {name}"
            answer = summarize(self._client, self._templates, digest.text, subject, self._config.chunk_tokens)
            delivery.exchanges += answer.exchanges
            if answer.value:
                delivery.tally.summarized += 1
                headline = digest.headline if digest.kind is Kind.NEWS else answer.value
                return replace(digest, headline=headline, text=answer.value)
        delivery.tally.shortened += 1
        return replace(digest, text=chunks(digest.text, self._config.long_tokens)[0] + " [the rest is left out]")

    def _label(self, delivery: Delivery) -> None:
        digests = delivery.digests
        bare = [n for n, digest in enumerate(digests) if digest.kind is Kind.NEWS and digest.sentiment is None]
        answers = classify(self._client, self._templates, SENTIMENT, [digests[n].text for n in bare])
        for n, answer in zip(bare, answers, strict=True):
            digests[n] = replace(digests[n], sentiment=answer.value)
            delivery.exchanges += answer.exchanges
            delivery.tally.unlabelled += answer.value is None
