"""The parts of a request that some servers refuse, and the order in which to do without them."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from memtrader.llm.backend import Generation
from memtrader.llm.faults import Fault
from memtrader.llm.replies import object_schema

LIST_SIZES = (5, 10, 20, 40)


@dataclass(frozen=True)
class RequestTerms:
    schema: Mapping[str, Any] | None
    temperature: float | None
    top_tokens: int
    """How many of the likeliest tokens to list at each place."""
    old_limit_name: bool
    """`max_tokens`, which every compatible server reads, and not OpenAI's `max_completion_tokens`."""
    cache_mark: Mapping[str, Any] | None = None
    brevity: Mapping[str, Any] | None = None
    """The options that keep the model's thinking short."""


@dataclass(frozen=True)
class Concession:
    named_by: str
    """What an error says, as a pattern, if it is about this."""
    terms: Mapping[str, Any]
    is_worth_a_guess: bool = False
    """Whether to try it after a refusal that names nothing."""

    def applies_to(self, terms: RequestTerms) -> bool:
        asked = ((getattr(terms, name), less) for name, less in self.terms.items())
        return any(given is not None if less is None else given > less for given, less in asked)


CONCESSIONS = (
    Concession("max_completion_tokens", {"old_limit_name": False}),
    Concession("temperature", {"temperature": None}),
    Concession(r"top_logprobs|logprobs of \d", {"top_tokens": 5}),
    Concession("logprobs", {"top_tokens": 0}, is_worth_a_guess=True),
    Concession("cache_control|prompt_cache", {"cache_mark": None}, is_worth_a_guess=True),
    Concession("reasoning|thinking", {"brevity": None}, is_worth_a_guess=True),
    Concession(r"response.format|schema|grammar|structured|output_config", {"schema": None}, is_worth_a_guess=True),
)


def named_concession(fault: Fault, terms: RequestTerms) -> Concession | None:
    # LangChain refuses some requests itself, and llama.cpp answers 500 to a schema that it cannot compile.
    is_own = not fault.status and isinstance(fault.error, ValueError | NotImplementedError)
    if not (fault.is_refusal or fault.status == 500 or is_own) or fault.is_too_long:
        return None
    named = (each for each in CONCESSIONS if re.search(each.named_by, fault.message, re.IGNORECASE))
    return next((each for each in named if each.applies_to(terms)), None)


def guessed_concession(fault: Fault, terms: RequestTerms) -> Concession | None:
    may_help = fault.status in (400, 422, 501) and not fault.is_too_long
    return next((each for each in CONCESSIONS if may_help and each.is_worth_a_guess and each.applies_to(terms)), None)


def is_repair(request: Generation) -> bool:
    return bool(request.schema) and json.dumps(request.schema) in request.prompt[-1].content


def fixed_schema(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    """A provider compiles only so many new schemas a minute. So ids are any integer, and lists have few sizes."""
    parts = schema.get("properties", {})
    if parts and list(parts) == [str(n) for n in range(1, len(parts) + 1)]:
        size = next((size for size in LIST_SIZES if size >= len(parts)), len(parts))
        return object_schema(dict.fromkeys(map(str, range(1, size + 1)), parts["1"]))
    ids = {key: {"type": "integer"} for key, part in parts.items() if key.endswith("_memory_index") and "enum" in part}
    return {**schema, "properties": parts | ids} if ids else schema
