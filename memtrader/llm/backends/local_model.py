"""Runs a causal language model with torch: it scores continuations, and generates text under a JSON grammar."""

import json
import zlib
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import llguidance
import llguidance.hf
import numpy as np
import torch

from memtrader.errors import ModelError
from memtrader.llm.backend import Chat, Generation, Reply, Scoring
from memtrader.llm.backends.chat_tokens import ChatTokens, shared_length
from memtrader.llm.backends.local_passes import Passes, PassInput, State
from memtrader.llm.backends.local_weights import load
from memtrader.llm.backends.written_calls import chat_grammar, with_schema_in_prompt, with_tagged_calls
from memtrader.llm.config import LlmConfig
from memtrader.prompts import Message, Prompt

KEPT_STATES = 8
SCORED_TOGETHER = 16
TOKENS_TOGETHER = 512
GUESSED_TOKENS = 16
"""The most speculative tokens in a forward pass, over all its replies. They slow a CPU's pass by about a third."""
LONGEST_MATCH = 4
TOKENS_PER_MATCHED = 3
"""The number of tokens to guess ahead for each token of the reply's end that matches earlier text."""
# With fixed whitespace the grammar forces whole keys, which are then read in one pass instead of written one by one.
JSON_STYLE: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
Turns = tuple[tuple[int, ...], ...]


class _Question(NamedTuple):
    step: PassInput
    """The prompt tokens that the model must still read before the continuations can be scored."""
    endings: list[list[int]]
    length: int


@dataclass
class Draft:
    """A reply that is being generated with prompt-lookup speculative decoding.

    Each forward pass also reads a guess at the next tokens, copied from earlier text. The model still picks every
    token, but needs no further pass for as long as it picks the guessed ones.
    """

    state: State
    prompt: list[int]
    limit: int
    matcher: llguidance.LLMatcher | None
    random: torch.Generator
    stop: tuple[str, ...] = ()
    written: list[int] = field(default_factory=list)
    is_finished: bool = False
    _read: list[int] = field(default_factory=list)
    """The tokens that the model has read after the prompt, including wrong guesses."""

    def logits(self) -> torch.Tensor | None:
        """Return the logits for the next token, or None if they need another forward pass."""
        if self.state.length < len(self.prompt) or self._read[: len(self.written)] != self.written:
            return None
        logits: torch.Tensor = self.state.logits[len(self.written) - len(self._read) - 1]
        return logits

    def step(self, most_guessed: int) -> PassInput:
        """Discard wrong guesses from the state, and return the next pass's input with a new guess at its end."""
        right, unread = shared_length(self._read, self.written), self.prompt[self.state.length :]
        guessed = self._allowed(guess(self.prompt + self.written)[: min(most_guessed, self.limit - len(self.written))])
        self.state.length, self._read = len(self.prompt) - len(unread) + right, self.written + guessed
        return PassInput(self.state, unread + self._read[right:], keep=len(guessed) + 1)

    def _allowed(self, tokens: list[int]) -> list[int]:
        return tokens[: self.matcher.validate_tokens(tokens)] if self.matcher and tokens else tokens


def guess(tokens: list[int]) -> list[int]:
    """Guess the next tokens: those that followed the longest, then latest, earlier match of the last tokens."""
    ending = tokens[: -LONGEST_MATCH - 1 : -1]
    matches = (
        (shared_length(tokens[max(0, end - LONGEST_MATCH) : end][::-1], ending), end)
        for end in range(1, len(tokens))
        if tokens[end - 1] == tokens[-1]
    )
    length, end = max(matches, default=(0, 0))
    return tokens[end : end + TOKENS_PER_MATCHED * length]


class LocalModel:
    def __init__(self, name: str, config: LlmConfig) -> None:
        self._name = name
        self._config = config
        self._tokenizer, self._model = load(name, config)
        self._passes = Passes(self._model)
        self._states: OrderedDict[Turns, State] = OrderedDict()
        stops = self._model.generation_config.eos_token_id
        self._stops = {self._tokenizer.eos_token_id, *(stops if isinstance(stops, list) else [stops])}
        self._tokens = ChatTokens(name, self._tokenizer)
        self._tokens_of_part = lru_cache(maxsize=128)(self._tokens.of_prompt)  # Prompts share their examples.

    def score(self, requests: Sequence[Scoring]) -> Iterator[Reply]:
        """Score the requests. Short ones share a forward pass, since each pass has to read all the weights."""
        waiting: list[_Question] = []
        for request in requests:
            waiting.append(self._question(request))
            is_full = len(waiting) == SCORED_TOGETHER or sum(len(q.step.tokens) for q in waiting) >= TOKENS_TOGETHER
            if is_full or not self._passes.is_batched:
                yield from self._score_together(waiting)
                waiting = []
        yield from self._score_together(waiting)

    @torch.inference_mode()
    def _question(self, request: Scoring) -> _Question:
        lead, endings = self._tokens.of_continuations(request)
        before_last = [(*request.prompt[:-1], Message("user", ""))] if len(request.prompt) > 2 else []
        *earlier, last = turns = self._turns(request.prompt, len(lead) + max(map(len, endings)), before_last)
        step = PassInput(self._read(tuple(earlier), kept_from=len(earlier)), [*last, *lead])
        return _Question(step, endings, sum(map(len, turns)) + len(lead))

    @torch.inference_mode()
    def _score_together(self, questions: Sequence[_Question]) -> list[Reply]:
        if questions:
            self._passes.advance([question.step for question in questions])
        return [self._scored(step.state, endings, length) for step, endings, length in questions]

    def _scored(self, state: State, endings: Sequence[Sequence[int]], length: int) -> Reply:
        scores = []
        for ending in endings:
            logits = state.logits
            if len(ending) > 1:
                after = state.branch()
                self._passes.advance([PassInput(after, ending[:-1], keep=len(ending) - 1)])
                logits = torch.cat([logits, after.logits])
            scores.append(float(logits.log_softmax(-1)[range(len(ending)), ending].sum()))
        scored = sum(map(len, endings))
        return Reply(log_probabilities=tuple(scores), prompt_tokens=length, output_tokens=scored)

    def generate(self, requests: Sequence[Generation]) -> Iterator[Reply]:
        size = self._config.concurrency if self._passes.is_batched else 1
        for start in range(0, len(requests), size):
            yield from self._write_together(requests[start : start + size])

    @torch.inference_mode()
    def _write_together(self, requests: Sequence[Generation]) -> list[Reply]:
        waiting = drafts = list(map(self._begin, requests))
        while waiting := [draft for draft in waiting if self._write_on(draft)]:
            guessed = GUESSED_TOKENS // len(waiting) if self._passes.is_batched else 0
            self._passes.advance([draft.step(guessed) for draft in waiting])
        return list(map(self._reply, requests, drafts))

    def _reply(self, request: Generation, draft: Draft) -> Reply:
        read, written = len(draft.prompt), len(draft.written)
        reply = Reply(self._text(draft), truncated=not draft.is_finished, prompt_tokens=read, output_tokens=written)
        return with_tagged_calls(reply) if isinstance(request, Chat) and request.functions else reply

    def _text(self, draft: Draft) -> str:
        return str(self._tokenizer.decode(draft.written, skip_special_tokens=True, clean_up_tokenization_spaces=False))

    def _begin(self, request: Generation) -> Draft:
        limit = min(self._config.max_output_tokens, request.brief_tokens or self._config.max_output_tokens)
        # The prompt sets the seed, so that a sampled reply does not depend on what was asked before it.
        random = torch.Generator().manual_seed(zlib.crc32(repr(request.prompt).encode(), self._config.repeat))
        matcher, stop = self._matcher(request), tuple[str, ...]()
        if isinstance(request, Chat):
            prompt, limit, stop = with_schema_in_prompt(request).prompt, request.limit(limit), request.stop
            # Each earlier request of a loop ended before one of the model's messages, and its state is kept.
            asked = [prompt[:n] for n, message in enumerate(prompt) if n and message.role == "assistant"]
            # Without a system message, the tools alone are the part that other conversations share.
            blank = [] if prompt[0].role == "system" else [(Message("user", ""),)]
            turns = self._turns(prompt, limit, [*blank, *asked], json.dumps(request.tools))
        else:
            asked = [request.prompt[: n + 1] for n, message in enumerate(request.prompt[:-1]) if message.role == "user"]
            turns = self._turns(request.prompt, limit, asked)
        # Unless a later request may continue this one, its last turn is read along with the reply's forced opening.
        read = turns if isinstance(request, Chat) or not matcher else turns[:-1]
        state = self._read(read, kept_from=len(turns) - 1)
        return Draft(state, [token for turn in turns for token in turn], limit, matcher, random, stop)

    def _write_on(self, draft: Draft) -> bool:
        """Add the tokens that need no new forward pass, and return whether the draft needs another pass."""
        matcher = draft.matcher
        while not draft.is_finished and len(draft.written) < draft.limit:
            tokens = matcher.compute_ff_tokens() if matcher else []
            if not tokens:
                if (logits := draft.logits()) is None:
                    return True
                tokens = [self._pick(logits, matcher, draft.random)]
            if tokens[0] in self._stops:
                draft.is_finished = True
            else:
                draft.written += tokens
                draft.is_finished = matcher is not None and (not matcher.consume_tokens(tokens) or matcher.is_stopped())
                draft.is_finished |= any(stop in self._text(draft) for stop in draft.stop)
        return False

    def _pick(self, logits: torch.Tensor, matcher: llguidance.LLMatcher | None, random: torch.Generator) -> int:
        if matcher:
            bits = np.unpackbits(np.frombuffer(matcher.compute_bitmask(), dtype=np.uint8), bitorder="little")
            logits = logits.masked_fill(torch.from_numpy(bits[: len(logits)] == 0), -torch.inf)
        if self._config.temperature == 0:
            return int(logits.argmax())
        return int(torch.multinomial((logits / self._config.temperature).softmax(-1), 1, generator=random))

    def _matcher(self, request: Generation) -> llguidance.LLMatcher | None:
        if isinstance(request, Chat) and (request.tools or request.schema):
            grammar = chat_grammar(request, self._tokens.call_tags() if request.tools else None, JSON_STYLE)
        elif request.schema:
            grammar = llguidance.LLMatcher.grammar_from_json_schema(json.dumps(request.schema), defaults=JSON_STYLE)
        else:
            return None
        matcher = llguidance.LLMatcher(self._grammar_tokenizer, grammar, log_level=0)
        if matcher.is_error():
            raise ModelError(f"The reply's schema cannot be enforced: {matcher.get_error()}")
        return matcher

    @cached_property
    def _grammar_tokenizer(self) -> llguidance.LLTokenizer:
        vocabulary = max(self._model.config.get_text_config().vocab_size, len(self._tokenizer))
        return llguidance.hf.from_tokenizer(self._tokenizer, n_vocab=vocabulary)

    def _read(self, turns: Turns, kept_from: int) -> State:
        """Return the model's state after reading `turns`, caching it after the first turn and from `kept_from` on.

        A prompt is always read turn by turn, so resuming from a cached turn gives bit for bit the same result.
        """
        kept = next((n for n in range(len(turns), 0, -1) if turns[:n] in self._states), 0)
        state = State()
        if kept:
            for used in (turns[:1], turns[:kept]):
                if used in self._states:
                    self._states.move_to_end(used)
            state = self._states[turns[:kept]].branch()
        for n in range(kept + 1, len(turns) + 1):
            self._passes.advance([PassInput(state, turns[n - 1])])
            # The last turn serves follow-up questions, the one before it serves prompts with the same examples, and
            # the first serves those with the same instructions.
            if n == 1 or n >= kept_from:
                self._states[turns[:n]] = state.branch()
        while len(self._states) > KEPT_STATES:
            self._states.popitem(last=False)
        return state

    def _turns(self, prompt: Prompt, room: int, openings: Sequence[Prompt], tools: str = "[]") -> Turns:
        """Tokenize a prompt, and split it after the system message and where it diverges from each of `openings`."""
        tokens = self._tokens.of_prompt(prompt, tools)
        context = getattr(self._model.config.get_text_config(), "max_position_embeddings", None)
        if context and len(tokens) + room > context:
            raise ModelError(
                f"{self._name} reads at most {context} tokens, but the prompt has {len(tokens)} and the reply may have "
                f"{room}. Lower agent.prompt_tokens, intake.chunk_tokens or llm.max_output_tokens."
            )
        earlier = [*openings, *((first, Message("user", "")) for first in prompt[:1] if first.role == "system")]
        shared = (shared_length(tokens, self._tokens_of_part(part, tools)) for part in earlier)
        cuts = sorted({0, len(tokens), *shared})
        return tuple(tuple(tokens[start:end]) for start, end in pairwise(cuts))
