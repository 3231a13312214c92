"""Finds the answer in what a model wrote around it."""

import json
from typing import Any


class InvalidReplyError(ValueError):
    """The message says what is wrong in words that can go back to the model."""


def without_thinking(text: str) -> str:
    """Drop reasoning, whether its tags are both there, only the closing one is, or the reply ends inside them."""
    return text.rpartition("</think>")[2].partition("<think>")[0].strip()


def json_object(text: str) -> dict[str, Any]:
    """The one JSON object in a reply, which may stand in a code fence or among prose."""
    decoder = json.JSONDecoder(strict=False)
    # Thinking tags inside a string of a bare object are that string's text.
    for candidate in (text.strip(), without_thinking(text)):
        try:
            whole = decoder.decode(candidate)
        except (ValueError, RecursionError):
            continue
        if isinstance(whole, dict):
            return whole
    text, found, position = without_thinking(text), [], 0
    while (start := text.find("{", position)) >= 0:
        try:
            value, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            position = start + 1
        else:
            if value not in found:
                found.append(value)
    if len(found) != 1:
        raise InvalidReplyError("the reply holds " + ("several different JSON objects" if found else "no JSON object"))
    return dict(found[0])


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    """A schema in the strict form that hosted providers demand: every key required, and no others."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
