"""What all models behind a server share: a request through LangChain, and doing without what the server refuses."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from memtrader.errors import MemtraderError
from memtrader.llm.backend import Generation, Reply
from memtrader.llm.config import LlmConfig
from memtrader.llm.replies import has_form_of
from memtrader.llm.server import Server, is_too_long, status_of
from memtrader.llm.top_tokens import label_scores
from memtrader.prompts import estimate_tokens

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage

IN_THE_PROMPT = (
    "so JSON is asked for in the prompt instead. Each reply is still checked, and one that does not fit is asked for "
    "again with the schema spelled out."
)
SCHEMA_REFUSED = f"The server rejects JSON schemas (response_format), {IN_THE_PROMPT}"
SCHEMA_IGNORED = f"The server does not enforce JSON schemas (response_format), {IN_THE_PROMPT}"
TEMPERATURE_REFUSED = "The model rejects llm.temperature and samples at its own, so only the cache repeats its replies."
TRUNCATED = (
    "The server reports far fewer prompt tokens than were sent, so it probably truncates prompts and the model does "
    "not read them whole. Give it a longer context, or lower agent.prompt_tokens and intake.chunk_tokens."
)
UNWEIGHED = "A request for log-probabilities was refused, so labels are the model's own picks, and not calibrated."
CUT_OFF = (
    "A summary or extended reflection ran into llm.max_output_tokens, and only its beginning is remembered. If the "
    "model thinks before it answers, that may be its thinking: raise the limit."
)
FILTERED = "The provider's content filter withheld a reply. That counts as an empty one: no summary, label or decision."
_FILTER = re.compile(r"content[_ ]?(?:filter|policy|management)", re.IGNORECASE)
WITHHELD = ("content_filter", "refusal", "safety")
OUT_OF_ROOM = ("length", "max_tokens", "model_context_window_exceeded")


@dataclass(frozen=True)
class Terms:
    """The parts of a request that some servers refuse."""

    schema: Mapping[str, Any] | None
    temperature: float | None
    top_tokens: int
    """How many of the likeliest tokens to list at each place."""
    old_limit_name: bool
    """`max_tokens`, which every compatible server reads, and not OpenAI's `max_completion_tokens`."""


@dataclass(frozen=True)
class Concession:
    named_by: str
    """What an error says, as a pattern, if it is about this."""
    terms: Mapping[str, Any]
    is_worth_a_guess: bool = False
    """Whether to try it after a refusal that names nothing."""

    def is_named_by(self, error: Exception) -> bool:
        return re.search(self.named_by, str(error), re.IGNORECASE) is not None


CONCESSIONS = (
    Concession("max_completion_tokens", {"old_limit_name": False}),
    Concession("temperature", {"temperature": None}),
    Concession(r"top_logprobs|logprobs of \d", {"top_tokens": 5}),
    Concession("logprobs", {"top_tokens": 0}, is_worth_a_guess=True),
    Concession(r"response.format|schema|grammar|structured|output_config", {"schema": None}, is_worth_a_guess=True),
)


class ServedBackend(ABC):
    """Safe in threads. It tries once: the dispatcher tries again after a `PassingError`."""

    most_top_tokens = 0

    def __init__(self, config: LlmConfig, section: str = "llm") -> None:
        self._config = config
        self.server = Server(config, section, config.timeout)
        # By the kind of request, since a server that refuses one keyword of a schema may take other schemas.
        self._conceded: dict[object, dict[str, Any]] = {}

    def identity(self) -> Mapping[str, str]:
        return {
            "provider": self.server.provider,
            "address": self.server.address,
            "model": self.server.name,
            "temperature": str(self._config.temperature),
            "max_output_tokens": str(self._config.max_output_tokens),
            "options": json.dumps(self._config.options, sort_keys=True),
        }

    def prepare(self) -> None:
        self.server.prepare(lambda: self._chat)

    def generate(self, requests: Sequence[Generation]) -> Iterator[Reply]:
        return map(self._generate, requests)

    @cached_property
    @abstractmethod
    def _chat(self) -> "BaseChatModel":
        """The LangChain model. Making it contacts nothing."""

    @abstractmethod
    def _ask(self, request: Generation, terms: Terms) -> "AIMessage": ...

    def _tokens(self, message: "AIMessage") -> Sequence[Mapping[str, Any]]:
        """The reply's tokens with their top lists, where the server sent them."""
        return ()

    def _notes(self, message: "AIMessage") -> Iterator[str]:
        return iter(())

    def _generate(self, request: Generation) -> Reply:
        kind = (_keywords(request.schema), bool(request.labels))
        top_tokens = self.most_top_tokens if request.labels else 0
        wanted = Terms(request.schema, self._config.temperature, top_tokens, not self.server.is_providers_own)
        conceded = dict(self._conceded.get(kind, {}))
        is_confirmed = False
        while True:
            terms = replace(wanted, **conceded)
            try:
                message = self.server.request(partial(self._ask, request, terms))
            except MemtraderError:
                raise
            except Exception as error:  # Each provider's library has errors of its own.
                # It would refuse this one text at every resume, so stopping would end the run for good.
                if status_of(error) == 400 and _FILTER.search(str(error)):
                    return Reply(notes=(FILTERED,))
                if not (concession := _concession_for(error, terms)):
                    raise self.server.fault(error) from None
                # A refusal that names nothing may be a stray one, so it must come twice before anything is given up.
                if is_confirmed or concession.is_named_by(error):
                    conceded |= concession.terms
                is_confirmed = True
            else:
                self._conceded[kind] = conceded
                return self._reply(request, terms, message)

    def _reply(self, request: Generation, terms: Terms, message: "AIMessage") -> Reply:
        about, usage = message.response_metadata, message.usage_metadata
        ending = about.get("finish_reason") or about.get("stop_reason") or about.get("done_reason")
        reply = Reply(
            text=self.server.clean(str(message.text)),
            log_probabilities=self._scores(request, message),
            truncated=str(ending).lower() in OUT_OF_ROOM,
            prompt_tokens=usage["input_tokens"] if usage else 0,
            output_tokens=usage["output_tokens"] if usage else 0,
        )
        if str(ending).lower() in WITHHELD:
            return replace(reply, text="", log_probabilities=(), notes=(FILTERED,))
        notes = [self.server.clean(note) for note in self._notes(message)]
        if request.schema and not terms.schema:
            notes.append(SCHEMA_REFUSED)
        elif request.schema and reply.text and not reply.truncated and not has_form_of(reply.text, request.schema):
            notes.append(SCHEMA_IGNORED)
        if reply.truncated and reply.text and not request.schema:
            notes.append(CUT_OFF)
        if request.labels and self.most_top_tokens and not terms.top_tokens:
            notes.append(UNWEIGHED)
        if terms.temperature is None:
            notes.append(TEMPERATURE_REFUSED)
        # Tokenizers differ, most of all outside ASCII, but not by half.
        sent = estimate_tokens(request.text.encode("ascii", "ignore").decode())
        if sent > 100 and 0 < reply.prompt_tokens < sent / 2:
            notes.append(TRUNCATED)
        return replace(reply, notes=tuple(notes))

    def _scores(self, request: Generation, message: "AIMessage") -> tuple[float, ...]:
        if not request.labels or not request.schema:
            return ()
        try:
            return label_scores(self._tokens(message), request.labels, next(iter(request.schema["properties"])))
        except (LookupError, TypeError, AttributeError, ValueError):  # A list in some shape of the server's own.
            return ()


def as_messages(request: Generation) -> list[tuple[str, str]]:
    return [(message.role, message.content) for message in request.prompt]


def _keywords(schema: Mapping[str, Any] | None) -> frozenset[str]:
    return frozenset(keyword for part in (schema or {}).get("properties", {}).values() for keyword in part)


def _concession_for(error: Exception, terms: Terms) -> Concession | None:
    """What to do without, if the error may be about that. It is given up for good only if the request then works."""
    status = status_of(error)
    # LangChain refuses some requests itself, and llama.cpp answers 500 to a schema that it cannot compile.
    is_refusal = status in (400, 403, 422, 500, 501) if status else isinstance(error, ValueError | NotImplementedError)
    if not is_refusal or is_too_long(error):
        return None
    left = [c for c in CONCESSIONS if any(_asks_more(getattr(terms, name), less) for name, less in c.terms.items())]
    named = (c for c in left if c.is_named_by(error))
    guessed = (c for c in left if c.is_worth_a_guess and status in (400, 422, 501))
    return next(named, None) or next(guessed, None)


def _asks_more(asked: Any, less: int | None) -> bool:
    return asked is not None if less is None else bool(asked > less)
