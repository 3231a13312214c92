"""Finds the answer in what a model wrote around it."""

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
# Each broken object is read anew from every brace inside it, and each error counts the lines before it.
MOST_REREAD = 10_000_000


class InvalidReplyError(ValueError):
    """The message says what is wrong in words that can go back to the model."""


def final_channel(text: str) -> str:
    """gpt-oss thinks in a channel of its own. Some servers pass that on, with its marks or with only their words."""
    if not _CHANNELS.match(text):
        return text
    _, *finals = _FINAL.split(text)
    return re.split(r"<\|(?:end|return|call)\|>", finals[-1])[0] if finals else ""


def without_thinking(text: str) -> str:
    """Drop reasoning, whether its tags are both there, only the closing one is, or the reply ends inside them."""
    return final_channel(text).rpartition("</think>")[2].partition("<think>")[0].strip()


def json_object(text: str) -> dict[str, Any]:
    """The one JSON object in a reply, which may stand in a code fence or among prose."""
    text = final_channel(text)
    decoder, position, is_thinking, reread = json.JSONDecoder(strict=False), 0, False, 0
    found: list[dict[str, Any]] = []
    # An object is passed over whole, so a thinking tag in one of its strings is just that string's text.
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
    """The label that a reply gives, bare or as the value of `key`."""
    bare = without_thinking(text).strip(" .\"'*").casefold()
    given = bare if "{" not in bare else str(json_object(text).get(key)).strip().casefold()
    for label in labels:
        if label.casefold() == given:
            return label
    raise InvalidReplyError(f'"{key}" must be one of {", ".join(labels)}')


def bare_object(text: str) -> dict[str, Any] | None:
    """The object, if the reply is one with nothing around it but finished thinking and spaces."""
    for candidate in (text, without_thinking(text)):
        with suppress(ValueError, RecursionError):
            if isinstance(found := json.loads(candidate, strict=False), dict):
                return found
    return None


def has_form_of(text: str, schema: Mapping[str, Any]) -> bool:
    """Whether a reply has the keys and enum values of a flat schema, which is the least that a server enforces."""
    found, parts = bare_object(text), schema["properties"]
    if found is None or found.keys() != parts.keys():
        return False
    return all(found[key] in part["enum"] for key, part in parts.items() if "enum" in part)


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    """A schema in the strict form that hosted providers demand: every key required, and no others."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
