"""A journal in the place of a run's models."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from memtrader.config import Config
from memtrader.errors import ModelError
from memtrader.journal.database import Journal, as_json
from memtrader.llm.backend import Backend, Generation, Reply, Scoring
from memtrader.llm.cache import Cache
from memtrader.llm.channel import Channel
from memtrader.llm.embeddings import Embedder, Vector
from memtrader.llm.encoders import open_encoder
from memtrader.llm.providers import is_served
from memtrader.llm.session import ModelSession
from memtrader.memory.layers import Layer, Memory
from memtrader.prompts import Message, as_text

INTAKE = ("sentiment", "summary")
SHOWN = 160
UNEMBEDDED = "(an embedding of)"


@dataclass(frozen=True)
class Difference:
    ticker: str | None
    date: str
    what: str
    """Such as `prompt`, `memories`, `decision` or `account`, or `request` for one to a model that the journal lacks."""
    journal: str | None
    rebuilt: str


class UnaskedError(BaseException):
    """Its argument is what the model would have read. It is no Exception, so that no strategy catches it."""


class Replies:
    def __init__(self, journal: Journal) -> None:
        self.today = ""
        self._by_day: dict[str, dict[str, tuple[str, Reply]]] = defaultdict(dict)
        self._scoring: set[bool] = set()
        self._labeller = journal.manifest().models.get("sentiment")
        self.notes: set[str] = set()
        for day, ticker, purpose, request, written in journal.exchanges():
            reply = Reply(**json.loads(written))
            self._by_day[day][request] = (ticker, reply)
            self.notes.update(reply.notes)
            if "continuations" in json.loads(request):
                self._scoring.add(purpose.startswith(INTAKE))

    def backend(self, job: str) -> Backend:
        if job == "sentiment":
            return _ScoringJournal(self, self._labeller)
        return _ScoringJournal(self) if (job == "intake") in self._scoring else _Journal(self)

    def answer(self, requests: Sequence[Generation | Scoring]) -> Iterator[Reply]:
        for request in requests:
            if not (recorded := self._by_day[self.today].get(as_json(request) or "")):
                raise UnaskedError(request.text)
            yield recorded[1]

    def nearest(self, text: str) -> Difference:
        """The day's request that agrees longest with this one shows where the two part."""
        best: tuple[int, str | None, str] = (-1, None, "")
        for request, (ticker, _) in self._by_day[self.today].items():
            fields = json.loads(request)
            asked = as_text(tuple(Message(**message) for message in fields["prompt"])) + fields.get("prefix", "")
            shared = next((n for n, (a, b) in enumerate(zip(asked, text, strict=False)) if a != b), len(asked))
            best = max(best, (shared, ticker, asked), key=lambda candidate: candidate[0])
        return Difference(best[1], self.today, "request", *first_unlike(best[2], text))


class _Journal:
    def __init__(self, replies: Replies, identity: Mapping[str, str] | None = None) -> None:
        self._replies = replies
        self._identity = identity or {"model": "journal"}

    def identity(self) -> Mapping[str, str]:
        return self._identity

    def generate(self, requests: Sequence[Generation]) -> Iterator[Reply]:
        return self._replies.answer(requests)


class _ScoringJournal(_Journal):
    def score(self, requests: Sequence[Scoring]) -> Iterator[Reply]:
        return self._replies.answer(requests)


class Vectors(Embedder):
    """The journal has each document's vector, bit for bit. Only a quiet day needs the embedder or its cache."""

    def __init__(self, memories: Sequence[Memory], config: Config, cache: Cache) -> None:
        self._known = {memory.text: memory.vector for memory in memories if memory.layer is not Layer.REFLECTION}
        encoder = open_encoder(config.embeddings, config.llm)
        offline = Channel("embeddings", offline=True) if is_served(config.embeddings.model) else None
        super().__init__(encoder, cache, offline)

    def embed(self, texts: Sequence[str]) -> list[Vector]:
        for text in (text for text in texts if text not in self._known):
            try:
                (self._known[text],) = super().embed([text])
            except ModelError:
                if not self.is_hosted:
                    raise
                raise UnaskedError(f"{UNEMBEDDED} {text}") from None
        return [self._known[text] for text in texts]


class NoCache(Cache):
    def __init__(self) -> None:
        pass

    def get_many(self, keys: Sequence[str]) -> dict[str, bytes]:
        return {}

    def put_many(self, values: Mapping[str, bytes]) -> Mapping[str, bytes]:
        return values


class RecordedModels(ModelSession):
    is_stand_in = True

    def __init__(self, journal: Journal, config: Config, cache: Cache) -> None:
        self.replies = Replies(journal)
        memories = [memory for ticker in config.run.tickers for memory in journal.memories(ticker)]
        self._vectors = partial(Vectors, memories, config, cache)
        super().__init__(config.without_caps().models(), cache=NoCache(), said=self.replies.notes, will_call=False)

    def backend(self, job: str = "decisions") -> Backend:
        return self.replies.backend(job)

    @cached_property
    def embedder(self) -> Embedder:
        return self._vectors()


def first_unlike(then: str, now: str) -> tuple[str | None, str]:
    pairs = zip([*then.splitlines(), ""], [*now.splitlines(), ""], strict=False)
    old, new = next(((a, b) for a, b in pairs if a != b), (then, now))
    start = max(0, next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), 0) - SHOWN // 2)
    return old[start : start + SHOWN] or None, new[start : start + SHOWN]
