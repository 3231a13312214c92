"""The one interface through which everything talks to a model."""

import json
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import zip_longest
from typing import Generic, TypeVar

from memtrader.errors import ModelError
from memtrader.llm.backend import Backend, Generation, Reply, Scoring, ScoringBackend
from memtrader.llm.cache import Cache, content_key
from memtrader.llm.replies import InvalidReplyError, json_object, object_schema, without_thinking
from memtrader.prompts import Message, Prompt, Templates

T = TypeVar("T")
Request = TypeVar("Request", Generation, Scoring)


@dataclass(frozen=True)
class Exchange:
    """One request and its raw reply, as the journal keeps them."""

    purpose: str
    request: Generation | Scoring
    reply: Reply
    cached: bool


@dataclass(frozen=True)
class Answer(Generic[T]):
    """A value, or the problem that left none, with the exchanges behind it."""

    value: T | None
    exchanges: tuple[Exchange, ...]
    problem: str | None = None


class Client:
    """Every method takes a batch and answers in its order. `purpose` labels the exchanges."""

    def __init__(self, backend: Backend, cache: Cache, templates: Templates) -> None:
        self._backend = backend
        self._cache = cache
        self._templates = templates
        self.identity = {key: str(value) for key, value in sorted(backend.identity().items())}
        self.has_probabilities = isinstance(backend, ScoringBackend)

    def write(self, purpose: str, requests: Sequence[Generation]) -> list[Answer[str]]:
        """Free text. An empty reply is a problem, not a value."""
        exchanges = self._send(purpose, requests, self._backend.generate, lambda _, reply: _reads(_prose, reply))
        return [_answer(_prose, (exchange,)) for exchange in exchanges]

    def write_json(
        self, purpose: str, requests: Sequence[Generation], parsers: Sequence[Callable[[str], T]]
    ) -> list[Answer[T]]:
        """Replies that their parsers accept, after at most one repair request each. No failure is cached."""
        first = self._send(purpose, requests, self._backend.generate, lambda i, reply: _reads(parsers[i], reply))
        answers = [_answer(parse, (exchange,)) for parse, exchange in zip(parsers, first, strict=True)]
        broken = [i for i, answer in enumerate(answers) if answer.problem]
        repairs = [self._repair(requests[i], first[i].reply, parsers[i]) for i in broken]
        second = self._send(
            f"{purpose} repair", repairs, self._backend.generate, lambda n, reply: _reads(parsers[broken[n]], reply)
        )
        for i, exchange in zip(broken, second, strict=True):
            answers[i] = _answer(parsers[i], (first[i], exchange))
            if not answers[i].problem:
                # A repeated run needs the faulty reply too, to arrive at the same repair request.
                self._keep(requests[i], first[i].reply)
        return answers

    def choose(self, purpose: str, prompts: Sequence[Prompt], labels: Sequence[str]) -> list[Answer[str]]:
        """The model's own pick among the labels, for backends without probabilities."""
        schema = object_schema({"label": {"type": "string", "enum": list(labels)}})

        def parse(text: str) -> str:
            bare = without_thinking(text).strip(" .\"'*").casefold()
            given = bare if "{" not in bare else str(json_object(text).get("label")).strip().casefold()
            for label in labels:
                if label.casefold() == given:
                    return label
            raise InvalidReplyError(f'"label" must be one of {", ".join(labels)}')

        return self.write_json(purpose, [Generation(prompt, schema) for prompt in prompts], [parse] * len(prompts))

    def score(self, purpose: str, requests: Sequence[Scoring]) -> list[Exchange]:
        """Raw log-probabilities: of labels after a prompt, or of plain texts where the prompt is empty."""
        if not isinstance(self._backend, ScoringBackend):
            raise ModelError(f"This model gives no probabilities, which the {purpose} step needs.")
        exchanges = self._send(purpose, requests, self._backend.score, lambda _, reply: _is_finite(reply))
        if not all(_is_finite(exchange.reply) for exchange in exchanges):
            raise ModelError("The model's probabilities are not numbers. Try llm.dtype = float32.")
        return exchanges

    def _send(
        self,
        purpose: str,
        requests: Sequence[Request],
        call: Callable[[Sequence[Request]], Iterable[Reply]],
        is_good: Callable[[int, Reply], bool],
    ) -> list[Exchange]:
        exchanges: dict[int, Exchange] = {}
        for i, request in enumerate(requests):
            if stored := self._cache.get(self._key(request)):
                fields = json.loads(stored)
                reply = Reply(**{**fields, "log_probabilities": tuple(fields["log_probabilities"])})
                exchanges[i] = Exchange(purpose, request, reply, cached=True)
        # Equal requests go out once: a sampling model would answer them differently, and the cache keeps one reply.
        missing: dict[str, list[int]] = {}
        for i, request in enumerate(requests):
            if i not in exchanges:
                missing.setdefault(self._key(request), []).append(i)
        replies = call([requests[same[0]] for same in missing.values()]) if missing else ()
        for same, reply in zip_longest(missing.values(), replies):
            if same is None or not _is_reply_to(requests[same[0]], reply):
                raise ModelError(
                    "The backend must give one memtrader.Reply for each request, with text, or with a log-probability "
                    f"for each continuation. It gave {reply!r:.80}."
                )
            if is_good(same[0], reply):
                self._keep(requests[same[0]], reply)
            for i in same:
                exchanges[i] = Exchange(purpose, requests[i], reply, cached=i != same[0])
        return [exchanges[i] for i in range(len(requests))]

    def _key(self, request: Generation | Scoring) -> str:
        return content_key(self.identity, type(request).__name__, asdict(request))

    def _keep(self, request: Generation | Scoring, reply: Reply) -> None:
        self._cache.put(self._key(request), json.dumps(asdict(reply)).encode())

    def _repair(self, request: Generation, reply: Reply, parse: Callable[[str], object]) -> Generation:
        follow_up = self._templates.prompt("repair", problem=_problem(parse, reply), schema=json.dumps(request.schema))
        return replace(request, prompt=(*request.prompt, Message("assistant", reply.text or "(nothing)"), *follow_up))


def _prose(text: str) -> str:
    if prose := " ".join(without_thinking(text).split()):
        return prose
    raise InvalidReplyError("the reply is empty")


def _is_reply_to(request: Generation | Scoring, reply: object) -> bool:
    scores = len(request.continuations) if isinstance(request, Scoring) else 0
    return isinstance(reply, Reply) and isinstance(reply.text, str) and len(reply.log_probabilities) == scores


def _is_finite(reply: Reply) -> bool:
    return all(map(math.isfinite, reply.log_probabilities))


def _problem(parse: Callable[[str], object], reply: Reply) -> str | None:
    try:
        parse(reply.text)
    except InvalidReplyError as error:
        return str(error)
    return None


def _reads(parse: Callable[[str], object], reply: Reply) -> bool:
    return _problem(parse, reply) is None


def _answer(parse: Callable[[str], T], exchanges: tuple[Exchange, ...]) -> Answer[T]:
    reply = exchanges[-1].reply
    try:
        return Answer(parse(reply.text), exchanges)
    except InvalidReplyError as error:
        advice = "; it reached the output limit, so raise llm.max_output_tokens" if reply.truncated else ""
        return Answer(None, exchanges, f"{error}{advice}")
