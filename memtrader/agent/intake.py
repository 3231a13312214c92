"""Prepares a day's documents for memory. It depends on no decision, so its replies serve every run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from memtrader.agent.cleaning import clean
from memtrader.agent.config import IntakeConfig
from memtrader.agent.selection import essence, leading
from memtrader.llm.client import Answer, Client, Exchange
from memtrader.market.documents import Kind
from memtrader.market.view import Arrival
from memtrader.prompts import Templates, estimate_tokens
from memtrader.text.classify import sentiments
from memtrader.text.figures import unsupported_numbers
from memtrader.text.sentences import chunks
from memtrader.text.summarize import summarize


@dataclass(frozen=True)
class Post:
    """One ticker's documents of a day."""

    ticker: str
    name: str
    arrivals: Sequence[Arrival]
    hide: Callable[[str], str] = str
    """What is done to each text before a model reads it."""


@dataclass(frozen=True)
class Digest:
    """A document as it is remembered."""

    kind: Kind
    headline: str
    text: str
    sentiment: str | None
    age: int
    is_new: bool
    fingerprint: str
    rank: int = 0
    """Its place among the day's documents: reports first, then the news by worth."""


@dataclass
class Tally:
    """What became of a day's documents."""

    arrived: int = 0
    late: int = 0
    empty: int = 0
    duplicates: int = 0
    over_cap: int = 0
    summarized: int = 0
    misquoted: int = 0
    """Of those summarized: the summary has a number that the document lacks."""
    shortened: int = 0
    unlabelled: int = 0


@dataclass
class Delivery:
    digests: list[Digest] = field(default_factory=list)
    """In order of time."""
    tally: Tally = field(default_factory=Tally)
    exchanges: list[Exchange] = field(default_factory=list)
    fates: dict[str, str] = field(default_factory=dict)
    """By fingerprint: kept, summarized, shortened, empty, duplicate or over_cap."""


class Intake:
    def __init__(
        self, config: IntakeConfig, client: Client, templates: Templates, labeller: Client | None = None
    ) -> None:
        self._config = config
        self.client = client
        self.labeller = labeller or client
        self._templates = templates

    def take(self, posts: Sequence[Post]) -> list[Delivery]:
        """The posts of one day. Their requests go out together, and each holds a single document."""
        deliveries = [Delivery() for _ in posts]
        for post, delivery in zip(posts, deliveries, strict=True):
            chosen = self._choose(post.arrivals, [post.ticker, post.name], delivery)
            delivery.digests = [replace(d, headline=post.hide(d.headline), text=post.hide(d.text)) for d in chosen]
        self._condense(posts, deliveries)
        if self._config.sentiment:
            self._label(deliveries)
        return deliveries

    def _choose(self, arrivals: Sequence[Arrival], names: list[str], delivery: Delivery) -> list[Digest]:
        tally, documents = delivery.tally, [arrival.document for arrival in arrivals]
        cleaned = [
            Digest(d.kind, *clean(d.title, d.text), d.sentiment, arrival.age, arrival.is_new, d.fingerprint)
            for d, arrival in zip(documents, arrivals, strict=True)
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
        tally.late = sum(arrival.is_late for arrival in arrivals)
        tally.duplicates, tally.over_cap = len(digests) - len(unique), len(unique) - len(order)
        # A document's fate is that of the last stage that it reached.
        stages = {"empty": cleaned, "duplicate": digests, "over_cap": unique, "kept": [unique[n] for n in order]}
        delivery.fates = {digest.fingerprint: fate for fate, reached in stages.items() for digest in reached}
        return [replace(unique[n], rank=order.index(n)) for n in sorted(order)]

    def _condense(self, posts: Sequence[Post], deliveries: Sequence[Delivery]) -> None:
        long = [
            (delivery, n, post, (digest.text, f"{digest.kind.replace('_', ' ')} on {post.hide(post.name)}"))
            for post, delivery in zip(posts, deliveries, strict=True)
            for n, digest in enumerate(delivery.digests)
            if estimate_tokens(digest.text) > self._config.long_tokens
        ]
        answers: list[Answer[str]] = [Answer(None, ())] * len(long)
        if self._config.summarize:
            documents = [document for *_, document in long]
            answers = summarize(self.client, self._templates, documents, self._config.chunk_tokens)
        for (delivery, n, post, _), answer in zip(long, answers, strict=True):
            digest = delivery.digests[n]
            delivery.exchanges += answer.exchanges
            delivery.fates[digest.fingerprint] = "summarized" if answer.value else "shortened"
            if answer.value:
                delivery.tally.summarized += 1
                delivery.tally.misquoted += bool(unsupported_numbers(answer.value, digest.text))
                summary = post.hide(answer.value)  # The model may have guessed what was hidden.
                headline = digest.headline if digest.kind is Kind.NEWS else summary
                delivery.digests[n] = replace(digest, headline=headline, text=summary)
            else:
                delivery.tally.shortened += 1
                opening = chunks(digest.text, self._config.long_tokens)[0]
                delivery.digests[n] = replace(digest, text=f"{opening} [the rest is left out]")

    def _label(self, deliveries: Sequence[Delivery]) -> None:
        bare = [
            (delivery, n, digest)
            for delivery in deliveries
            for n, digest in enumerate(delivery.digests)
            if digest.kind is Kind.NEWS and digest.sentiment is None
        ]
        answers = sentiments(self.labeller, self._templates, [digest.text for _, _, digest in bare], "sentiment")
        for (delivery, n, digest), answer in zip(bare, answers, strict=True):
            delivery.digests[n] = replace(digest, sentiment=answer.value.label if answer.value else None)
            delivery.exchanges += answer.exchanges
            delivery.tally.unlabelled += answer.value is None
