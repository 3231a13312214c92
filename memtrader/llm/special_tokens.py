"""Breaks up special tokens such as `<|im_end|>` in a prompt's text, so that a document cannot inject a chat turn."""

import re
from dataclasses import replace
from typing import TypeVar

from memtrader.llm.backend import Generation, Scoring

Request = TypeVar("Request", Generation, Scoring)
# A server's tokenizer is unknown, so this matches the special tokens of all the common model families.
_SPECIAL = re.compile(
    r"<[|\uff5c][^<>\s]{1,60}>|<[^<>\s]{1,60}[|\uff5c]>|<</?SYS>>|<SPECIAL_\d+>|<(?:start|end)_of_\w+>"
    r"|</?(?:s|bos|eos|sop|think|tool_call|tool_response|seed:\w+|extra_id_\d+)>"
    r"|\[/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS|THINK|gMASK)\]"
)


def defused_text(text: str) -> str:
    return _SPECIAL.sub(lambda found: f"{found[0][0]} {found[0][1:]}", text)


def defused(request: Request) -> Request:
    if not any(_SPECIAL.search(message.content) for message in request.prompt):
        return request
    return replace(request, prompt=tuple(replace(m, content=defused_text(m.content)) for m in request.prompt))
