"""Prepares a day's documents for memory. It depends on no decision, so its replies serve every run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from memtrader.agent.config import IntakeConfig
from memtrader.agent.selection import essence, leading
from memtrader.llm.client import Answer, Client, Exchange
from memtrader.market.documents import Kind
from memtrader.market.view import Arrival
from memtrader.prompts import Templates, estimate_tokens
from memtrader.text.classify import sentiments
from memtrader.text.cleaning import clean
from memtrader.text.figures import unsupported_numbers
from memtrader.text.sentences import chunks
from memtrader.text.summarize import summarize


@dataclass(frozen=True)
class DocumentBatch:
    """One ticker's documents of a day."""

    ticker: str
    name: str
    arrivals: Sequence[Arrival]
    hide: Callable[[str], str] = str
    """What is done to each text before a model reads it."""


@dataclass(frozen=True)
class IntakeItem:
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
class IntakeCounts:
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
class IntakeResult:
    items: list[IntakeItem] = field(default_factory=list)
    """In order of time."""
    counts: IntakeCounts = field(default_factory=IntakeCounts)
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

    def take(self, batches: Sequence[DocumentBatch]) -> list[IntakeResult]:
        """The batches of one day. Their requests go out together, and each holds a single document."""
        results = [IntakeResult() for _ in batches]
        for batch, result in zip(batches, results, strict=True):
            chosen = self._choose(batch.arrivals, [batch.ticker, batch.name], result)
            result.items = [replace(d, headline=batch.hide(d.headline), text=batch.hide(d.text)) for d in chosen]
        self._condense(batches, results)
        if self._config.sentiment:
            self._label(results)
        return results

    def _choose(self, arrivals: Sequence[Arrival], names: list[str], result: IntakeResult) -> list[IntakeItem]:
        counts, documents = result.counts, [arrival.document for arrival in arrivals]
        cleaned = [
            IntakeItem(d.kind, *clean(d.title, d.text), d.sentiment, arrival.age, arrival.is_new, d.fingerprint)
            for d, arrival in zip(documents, arrivals, strict=True)
        ]
        items = [item for item in cleaned if item.text]
        # The kind is part of what is compared, so that news never displaces the filing that it copies.
        firsts: dict[tuple[Kind, tuple[str, ...]], IntakeItem] = {}
        for item in items:
            firsts.setdefault((item.kind, essence(item.text)), item)
        unique = list(firsts.values())
        news = [n for n, item in enumerate(unique) if item.kind is Kind.NEWS]
        best = leading([unique[n].headline for n in news], names, self._config.max_news)
        order = [n for n, item in enumerate(unique) if item.kind is not Kind.NEWS] + [news[n] for n in best]
        counts.arrived, counts.empty = len(cleaned), len(cleaned) - len(items)
        counts.late = sum(arrival.is_late for arrival in arrivals)
        counts.duplicates, counts.over_cap = len(items) - len(unique), len(unique) - len(order)
        # A document's fate is that of the last stage that it reached.
        stages = {"empty": cleaned, "duplicate": items, "over_cap": unique, "kept": [unique[n] for n in order]}
        result.fates = {item.fingerprint: fate for fate, reached in stages.items() for item in reached}
        return [replace(unique[n], rank=order.index(n)) for n in sorted(order)]

    def _condense(self, batches: Sequence[DocumentBatch], results: Sequence[IntakeResult]) -> None:
        long = [
            (result, n, batch, (item.text, f"{item.kind.replace('_', ' ')} on {batch.hide(batch.name)}"))
            for batch, result in zip(batches, results, strict=True)
            for n, item in enumerate(result.items)
            if estimate_tokens(item.text) > self._config.long_tokens
        ]
        answers: list[Answer[str]] = [Answer(None, ())] * len(long)
        if self._config.summarize:
            documents = [document for *_, document in long]
            answers = summarize(self.client, self._templates, documents, self._config.chunk_tokens)
        for (result, n, batch, _), answer in zip(long, answers, strict=True):
            item = result.items[n]
            result.exchanges += answer.exchanges
            result.fates[item.fingerprint] = "summarized" if answer.value else "shortened"
            if answer.value:
                result.counts.summarized += 1
                result.counts.misquoted += bool(unsupported_numbers(answer.value, item.text))
                summary = batch.hide(answer.value)  # The model may have guessed what was hidden.
                headline = item.headline if item.kind is Kind.NEWS else summary
                result.items[n] = replace(item, headline=headline, text=summary)
            else:
                result.counts.shortened += 1
                opening = chunks(item.text, self._config.long_tokens)[0]
                result.items[n] = replace(item, text=f"{opening} [the rest is left out]")

    def _label(self, results: Sequence[IntakeResult]) -> None:
        bare = [
            (result, n, item)
            for result in results
            for n, item in enumerate(result.items)
            if item.kind is Kind.NEWS and item.sentiment is None
        ]
        answers = sentiments(self.labeller, self._templates, [item.text for _, _, item in bare], "sentiment")
        for (result, n, item), answer in zip(bare, answers, strict=True):
            result.items[n] = replace(item, sentiment=answer.value.label if answer.value else None)
            result.exchanges += answer.exchanges
            result.counts.unlabelled += answer.value is None
