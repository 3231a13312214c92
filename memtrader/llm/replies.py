"""Extracts the JSON object or label from a model's reply, ignoring any reasoning or prose around it."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

_MARK = re.compile(r'\{(?=\s*["}])|</?think>')
_CHANNELS = re.compile(
    r"\s*(?:<\|(?:start|channel)\|>|analysis(?=[A-Z<]|.*assistantfinal)|[^{]*<\|channel\|>final)", re.DOTALL
)
_FINAL = re.compile(r"<\|channel\|>final[^{]{0,40}?<\|message\|>|assistantfinal")
# Parsing restarts at each brace of a broken object, which takes quadratic time, so the characters reread are capped.
MOST_REREAD = 10_000_000


class InvalidReplyError(ValueError):
    """A model's reply is not in the requested form. The message is sent to the model in the repair request."""


def final_channel(text: str) -> str:
    """Return only the final channel of a gpt-oss reply, without its reasoning. Other replies are unchanged."""
    if not _CHANNELS.match(text):
        return text
    _, *finals = _FINAL.split(text)
    return re.split(r"<\|(?:end|return|call)\|>", finals[-1])[0] if finals else ""


def without_thinking(text: str) -> str:
    """Remove `<think>` reasoning from a reply, even if its opening or closing tag is missing."""
    return final_channel(text).rpartition("</think>")[2].partition("<think>")[0].strip()


def json_object(text: str) -> dict[str, Any]:
    """Return the single JSON object in a reply, which may be inside a code fence or surrounded by prose."""
    text = final_channel(text)
    decoder, position, is_thinking, reread = json.JSONDecoder(strict=False), 0, False, 0
    found: list[dict[str, Any]] = []
    # An object is skipped as a whole, so a think tag inside one of its strings is treated as plain text.
    while mark := _MARK.search(text, position):
        position = mark.end()
        if mark[0] == "</think>":
            found, is_thinking = [], False
        elif mark[0] == "<think>":
            is_thinking = True
        else:
            try:
                value, position = decoder.raw_decode(text, mark.start())
            except (ValueError, RecursionError) as error:
                if (reread := reread + getattr(error, "pos", len(text))) > MOST_REREAD:
                    raise InvalidReplyError("the reply holds too many broken JSON objects") from None
                continue
            if len(found) < 2 and value not in found and not is_thinking:
                found.append(value)
    if len(found) != 1:
        raise InvalidReplyError("the reply holds " + ("several different JSON objects" if found else "no JSON object"))
    return found[0]


def label_in(text: str, labels: Sequence[str], key: str) -> str:
    """Return the label that a reply gives, either as bare text or as the value of `key` in a JSON object."""
    bare = without_thinking(text).strip(" .\"'*").casefold()
    given = bare if "{" not in bare else str(json_object(text).get(key)).strip().casefold()
    for label in labels:
        if label.casefold() == given:
            return label
    raise InvalidReplyError(f'"{key}" must be one of {", ".join(labels)}')


def bare_object(text: str) -> dict[str, Any] | None:
    """Return the reply's JSON object if only finished reasoning and whitespace surround it, and otherwise None."""
    for candidate in (text, without_thinking(text)):
        with suppress(ValueError, RecursionError):
            if isinstance(found := json.loads(candidate, strict=False), dict):
                return found
    return None


def has_form_of(text: str, schema: Mapping[str, Any]) -> bool:
    """Return whether a reply has exactly the keys of a flat JSON schema, and only allowed enum values."""
    found, parts = bare_object(text), schema["properties"]
    if found is None or found.keys() != parts.keys():
        return False
    return all(found[key] in part["enum"] for key, part in parts.items() if "enum" in part)


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    """Build a JSON schema in the strict form that hosted providers demand: all keys required, and no others."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
