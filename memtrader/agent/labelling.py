"""Labels a day's news in one request."""

from collections.abc import Sequence
from functools import partial

from memtrader.llm.backend import Generation
from memtrader.llm.client import Answer, Client
from memtrader.llm.replies import InvalidReplyError, json_object, object_schema
from memtrader.market.documents import SENTIMENTS
from memtrader.prompts import Templates

MOST_TOGETHER = 40
"""So that the reply fits the usual limit on output."""


def label_together(
    client: Client, templates: Templates, groups: Sequence[tuple[str, Sequence[str]]]
) -> list[Answer[list[str]]]:
    """Each group is a company's name and its texts."""
    requests, parsers = [], []
    for name, texts in groups:
        keys = [str(n) for n in range(1, len(texts) + 1)]
        schema = object_schema({key: {"type": "string", "enum": list(SENTIMENTS)} for key in keys})
        requests.append(Generation(templates.prompt("sentiments", name=name, texts=texts), schema))
        parsers.append(partial(_labels, keys=keys))
    return client.write_json("sentiments", requests, parsers)


def _labels(reply: str, keys: Sequence[str]) -> list[str]:
    given = json_object(reply)
    labels = {key: str(given.get(key)).strip().lower() for key in keys}
    if wrong := [key for key, label in labels.items() if label not in SENTIMENTS]:
        raise InvalidReplyError(f'"{wrong[0]}" must be {", ".join(SENTIMENTS[:-1])} or {SENTIMENTS[-1]}')
    return list(labels.values())
