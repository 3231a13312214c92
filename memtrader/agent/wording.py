"""A memory in the words that each of the agent's requests needs."""

import re
from typing import NamedTuple

from memtrader.memory.layers import PATTERN, Layer, Memory
from memtrader.prompts.loading import UNMOVED, moved
from memtrader.rules import Action


class Wording(NamedTuple):
    """Of any memory but a lesson, all three are its text."""

    moral: str
    """Without the old decision, which a small model takes for today's."""
    gist: str
    """Just what happened."""
    move: str
    """Just the outcome."""


def wording(memory: Memory) -> Wording:
    if memory.layer is not Layer.REFLECTION or memory.kind == PATTERN:
        return Wording(memory.text, memory.text, memory.text)
    if memory.lesson is None or memory.outcome is None:
        return _cut(memory.text)
    has_moved = abs(memory.outcome) >= UNMOVED
    move = f"the stock {moved(memory.outcome)} from the {memory.lesson.fill}{'' if has_moved else '.'}"
    gist = f"{memory.lesson.situation.rstrip('.')}. Then {move}"
    call = f", so {Action.following(memory.outcome)} was the right call." if has_moved else ""
    return Wording(f"Situation: {gist}{call}", gist, move)


def _cut(text: str) -> Wording:
    """Release 0.1 stored only a lesson's sentence, and a user's own template gives no more. Both are cut as it did."""
    gist = re.split(r", so \w+ was the right call| I chose ", text)[0].removeprefix("Situation: ")
    return Wording(text.partition(" I chose ")[0], gist, gist.rpartition(". Then ")[2])
