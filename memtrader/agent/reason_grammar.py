"""The form of a calibrated decision's reason: a sentence for each cited memory, in that memory's own words.

Left free, a small model invents figures and events. Held to a memory's words it can still garble them, but it cannot
bring in a number or a name from anywhere else.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from memtrader.agent.wording import wording
from memtrader.memory.layers import Memory
from memtrader.rules import Action

LEADS = {
    "news": "the news says",
    "reflection": "on an earlier day the stock",
    "pattern": "memory shows that",
    "extended_reflection": "my review found that",
}
REPORT_LEAD = "the company said that"
GLUE = frozenset(re.findall(r"\w+", "a an as at by for from has in is it its of on that the to was will with"))
MOST_WORDS = 20
# Bounded, because in a script without spaces a whole sentence would be one word.
_WORD = re.compile(r"[$€£]?\w{1,20}(?:[.,'\u2019&/-]\w{1,20}){0,4}%?")


def reason_pattern(action: Action, cited: Sequence[Memory]) -> str:
    opening = action.value.capitalize()
    if not cited:
        return rf"^{opening}, although no single memory speaks for it\.$"
    return f"^{opening}, because " + r"\. Also, ".join(map(_sentence, cited)) + r"\.$"


def _sentence(memory: Memory) -> str:
    words = _WORD.findall(wording(memory).gist)
    # Given commas and joining words freely, a small model chains one clause on after another until it is cut off.
    # So "and" joins only what it joins in the memory, and a sentence has at most two clauses.
    pairs = {f"and {then}" for word, then in pairwise(words) if word.lower() == "and" and then.lower() not in GLUE}
    spellings = {form for word in words for form in (word, word.lower(), word.capitalize())}
    content = pairs | {form for form in spellings if form.lower() not in (*GLUE, "and", "then", "after")}
    # A clause much longer than its memory can only repeat itself.
    most = min(MOST_WORDS, len(words) + 2)
    word, last = _one_of({*content, *GLUE}), _one_of(content or GLUE)
    return f"{LEADS.get(memory.kind, REPORT_LEAD)}{word}{{1,{most}}}{last}( after{word}{{0,{most}}}{last})?"


def _one_of(words: Iterable[str]) -> str:
    return "( ({}))".format("|".join(re.sub(r"[$.]", r"\\\g<0>", word) for word in sorted(words)))
