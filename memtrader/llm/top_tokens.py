"""Reads the log-probabilities of labels from the short lists of likeliest tokens that servers return."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

# Servers write -9999 or minus infinity for a token that is masked or very unlikely, which would swamp a mean.
LEAST = -20.0


def label_scores(tokens: Sequence[Mapping[str, Any]], labels: Sequence[str], key: str) -> tuple[float, ...]:
    """A log-probability for each label as the value of `key`, or nothing if the tokens do not spell a label there.

    Each token has `token`, `logprob` and `top_logprobs`. Spellings such as "Buy" and first pieces such as "bu" count
    for their label. A label that is not listed is less likely than any that is, and gets half of the least.
    """
    chances = dict.fromkeys(labels, 0.0)
    written, reach, least = "", 1.0, 1.0
    for token, head in _from_the_label_on(tokens, key):
        listed = {top["token"]: top["logprob"] for top in token.get("top_logprobs") or ()}
        if not listed:
            return ()
        listed.setdefault(token["token"], token["logprob"])
        options = {text: reach * math.exp(min(max(score, LEAST), 0)) for text, score in listed.items()}
        least = min(least, *options.values())
        chosen = _fitting(written + token["token"].removeprefix(head), labels)
        for text, chance in options.items():
            if text.startswith(head) and (text != token["token"] or len(chosen) == 1):
                fitting = _fitting(written + text.removeprefix(head), labels)
                for label in fitting:
                    chances[label] += chance / len(fitting)
        if len(chosen) == 1:
            return tuple(max(math.log(chance or least / 2), LEAST) for chance in chances.values())
        if not chosen:
            return ()
        # A piece such as "ne" begins several labels, so the next token's list tells them apart.
        written, reach = written + token["token"].removeprefix(head), options[token["token"]]
    return ()


def _from_the_label_on(tokens: Sequence[Mapping[str, Any]], key: str) -> Iterator[tuple[Mapping[str, Any], str]]:
    """Each token with its part before the label. Tokens may hold thinking or a fence that the reply's text lacks."""
    text = "".join(token["token"] for token in tokens)
    answer = len(text) - len(text.rpartition("</think>")[2])
    found = re.compile(rf'"{re.escape(key)}"\s*:\s*"').search(text, answer) or re.compile(r"\W*").match(text, answer)
    before = found.end() if found else 0
    for token in tokens:
        if len(token["token"]) > before:
            yield token, token["token"][:before].strip() and token["token"][:before]
        before = max(0, before - len(token["token"]))


def _fitting(start: str, labels: Sequence[str]) -> list[str]:
    """The labels that begin with `start`, or that it spells out and then ends."""
    start = start.lstrip().casefold()
    return [
        label
        for label in labels
        if start and (label.casefold().startswith(start) or re.match(rf"{re.escape(label.casefold())}\W", start))
    ]
