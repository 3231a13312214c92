"""The optional settings of a request that some servers reject, and the order in which to drop them."""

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
    """The number of likeliest tokens to return log-probabilities for at each position (`top_logprobs`)."""
    old_limit_name: bool
    """Whether to send the output limit as `max_tokens`, which compatible servers read, or `max_completion_tokens`."""
    cache_mark: Mapping[str, Any] | None = None
    brevity: Mapping[str, Any] | None = None
    """The request options that keep the model's reasoning short."""


@dataclass(frozen=True)
class Concession:
    named_by: str
    """A regex that matches a server's error message if the error is about the settings in `terms`."""
    terms: Mapping[str, Any]
    is_worth_a_guess: bool = False
    """Whether to try this change of settings after a refusal whose message names no setting."""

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
    """Generalize a schema to any integer id and a few list sizes, since providers rate-limit new schemas."""
    parts = schema.get("properties", {})
    if parts and list(parts) == [str(n) for n in range(1, len(parts) + 1)]:
        size = next((size for size in LIST_SIZES if size >= len(parts)), len(parts))
        return object_schema(dict.fromkeys(map(str, range(1, size + 1)), parts["1"]))
    ids = {key: {"type": "integer"} for key, part in parts.items() if key.endswith("_memory_index") and "enum" in part}
    return {**schema, "properties": parts | ids} if ids else schema
