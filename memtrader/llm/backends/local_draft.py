"""A reply that is being written, and guesses at its next tokens.

A reply often repeats words of its prompt. So a pass also reads what followed the reply's last tokens where they stood
before. The model still picks each token itself, but for as long as it picks the guessed ones, it needs no further pass.
"""

from dataclasses import dataclass, field

import llguidance
import torch

from memtrader.llm.backends.chat_tokens import shared_length
from memtrader.llm.backends.local_passes import State, Step

LONGEST_MATCH = 4
TOKENS_PER_MATCHED = 3
"""A longer match earns a longer guess."""


@dataclass
class Draft:
    state: State
    prompt: list[int]
    limit: int
    matcher: llguidance.LLMatcher | None
    random: torch.Generator
    written: list[int] = field(default_factory=list)
    is_finished: bool = False
    _read: list[int] = field(default_factory=list)
    """What the state has read after the prompt, wrong guesses included."""

    def logits(self) -> torch.Tensor | None:
        """For the next token, if the last pass gave them."""
        if self._read[: len(self.written)] != self.written:
            return None
        logits: torch.Tensor = self.state.logits[len(self.written) - len(self._read) - 1]
        return logits

    def step(self, most_guessed: int) -> Step:
        """The state forgets the wrong guesses."""
        right = shared_length(self._read, self.written)
        guessed = guess(self.prompt + self.written)[: min(most_guessed, self.limit - len(self.written))]
        self.state.length, self._read = len(self.prompt) + right, self.written + guessed
        return Step(self.state, self._read[right:], keep=len(guessed) + 1)


def guess(tokens: list[int]) -> list[int]:
    """What followed the longest, and then latest, earlier occurrence of the last tokens."""
    ending = tokens[: -LONGEST_MATCH - 1 : -1]
    matches = (
        (shared_length(tokens[max(0, end - LONGEST_MATCH) : end][::-1], ending), end)
        for end in range(1, len(tokens))
        if tokens[end - 1] == tokens[-1]
    )
    length, end = max(matches, default=(0, 0))
    return tokens[end : end + TOKENS_PER_MATCHED * length]
