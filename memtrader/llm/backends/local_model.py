"""Scores continuations and decodes under a grammar, with torch."""

import copy
import json
import zlib
from collections import OrderedDict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import llguidance
import llguidance.hf
import numpy as np
import torch

from memtrader.errors import ModelError
from memtrader.llm.backend import Generation, Reply, Scoring
from memtrader.llm.backends.chat_tokens import ChatTokens, shared_length
from memtrader.llm.backends.local_draft import Draft
from memtrader.llm.backends.local_passes import Passes, State, Step
from memtrader.llm.backends.local_weights import load
from memtrader.llm.config import LlmConfig
from memtrader.prompts import Message, Prompt

KEPT_STATES = 8
GUESSED_TOKENS = 16
"""In a pass, for all its replies together. So many take a CPU about a third longer than one."""
# With fixed whitespace the grammar forces whole keys, which are then read in one pass instead of written one by one.
JSON_STYLE: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class LocalModel:
    def __init__(self, name: str, config: LlmConfig) -> None:
        self._name = name
        self._config = config
        self._tokenizer, self._model = load(name, config)
        self._passes = Passes(self._model)
        self._states: OrderedDict[tuple[tuple[int, ...], ...], State] = OrderedDict()
        stops = self._model.generation_config.eos_token_id
        self._stops = {self._tokenizer.eos_token_id, *(stops if isinstance(stops, list) else [stops])}
        self._tokens = ChatTokens(name, self._tokenizer)

    @torch.inference_mode()
    def score(self, request: Scoring) -> Reply:
        lead, endings = self._tokens.of_continuations(request)
        state, read = self._read(request.prompt, len(lead) + max(map(len, endings)), lead, may_go_on=False)
        scores = []
        for ending in endings:
            logits = state.logits
            if len(ending) > 1:
                after = copy.deepcopy(state)
                self._passes.advance([Step(after, ending[:-1], keep=len(ending) - 1)])
                logits = torch.cat([logits, after.logits])
            scores.append(float(logits.log_softmax(-1)[range(len(ending)), ending].sum()))
        scored = sum(map(len, endings))
        return Reply(log_probabilities=tuple(scores), prompt_tokens=len(read) + len(lead), output_tokens=scored)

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
        texts = [
            self._tokenizer.decode(draft.written, skip_special_tokens=True, clean_up_tokenization_spaces=False)
            for draft in drafts
        ]
        return [
            Reply(text=text, truncated=not d.is_finished, prompt_tokens=len(d.prompt), output_tokens=len(d.written))
            for text, d in zip(texts, drafts, strict=True)
        ]

    def _begin(self, request: Generation) -> Draft:
        limit = min(self._config.max_output_tokens, request.brief_tokens or self._config.max_output_tokens)
        # Seeded by the prompt, so that a sampled reply does not depend on what was asked before it.
        random = torch.Generator().manual_seed(zlib.crc32(repr(request.prompt).encode(), self._config.repeat))
        matcher = self._matcher(request.schema) if request.schema else None
        return Draft(*self._read(request.prompt, limit), limit, matcher, random)

    def _write_on(self, draft: Draft) -> bool:
        """Writes what needs no further pass of the model, and tells whether there is more to write after one."""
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
        return False

    def _pick(self, logits: torch.Tensor, matcher: llguidance.LLMatcher | None, random: torch.Generator) -> int:
        if matcher:
            bits = np.unpackbits(np.frombuffer(matcher.compute_bitmask(), dtype=np.uint8), bitorder="little")
            logits = logits.masked_fill(torch.from_numpy(bits[: len(logits)] == 0), -torch.inf)
        if self._config.temperature == 0:
            return int(logits.argmax())
        return int(torch.multinomial((logits / self._config.temperature).softmax(-1), 1, generator=random))

    def _matcher(self, schema: Mapping[str, Any]) -> llguidance.LLMatcher:
        grammar = llguidance.LLMatcher.grammar_from_json_schema(json.dumps(schema), defaults=JSON_STYLE)
        matcher = llguidance.LLMatcher(self._grammar_tokenizer, grammar, log_level=0)
        if matcher.is_error():
            raise ModelError(f"The reply's schema cannot be enforced: {matcher.get_error()}")
        return matcher

    @cached_property
    def _grammar_tokenizer(self) -> llguidance.LLTokenizer:
        vocabulary = max(self._model.config.get_text_config().vocab_size, len(self._tokenizer))
        return llguidance.hf.from_tokenizer(self._tokenizer, n_vocab=vocabulary)

    def _read(
        self, prompt: Prompt, room: int, lead: Sequence[int] = (), may_go_on: bool = True
    ) -> tuple[State, list[int]]:
        """The state after the prompt and the `lead` of its reply, and the prompt's tokens.

        A prompt is always read turn by turn, so picking up from a kept turn gives bit for bit the same result.
        """
        turns = self._turns(prompt)
        length = sum(map(len, turns))
        context = getattr(self._model.config.get_text_config(), "max_position_embeddings", None)
        if context and length + room > context:
            raise ModelError(
                f"{self._name} reads at most {context} tokens, but the prompt has {length} and the reply may have "
                f"{room}. Lower agent.prompt_tokens, intake.chunk_tokens or llm.max_output_tokens."
            )
        kept = next((n for n in range(len(turns), 0, -1) if turns[:n] in self._states), 0)
        state = State()
        if kept:
            for used in (turns[:1], turns[:kept]):
                if used in self._states:
                    self._states.move_to_end(used)
            state = copy.deepcopy(self._states[turns[:kept]])
        for n in range(kept + 1, len(turns) + 1):
            self._passes.advance([Step(state, turns[n - 1])])
            # The last turn serves follow-up questions, the one before it serves prompts with the same examples, and
            # the first serves those with the same instructions.
            if n == 1 or n == len(turns) - 1 or (n == len(turns) and may_go_on):
                self._states[turns[:n]] = copy.deepcopy(state)
        while len(self._states) > KEPT_STATES:
            self._states.popitem(last=False)
        if lead:
            self._passes.advance([Step(state, lead)])
        return state, [token for turn in turns for token in turn]

    def _turns(self, prompt: Prompt) -> tuple[tuple[int, ...], ...]:
        """The prompt's tokens, cut after its instructions and where each reply of the model starts."""
        tokens = self._tokens.of_prompt(prompt)
        earlier = [prompt[: n + 1] for n, message in enumerate(prompt[:-1]) if message.role == "user"]
        earlier += [(first, Message("user", "")) for first in prompt[:1] if first.role == "system"]
        cuts = sorted({0, len(tokens), *(shared_length(tokens, self._tokens.of_prompt(part)) for part in earlier)})
        return tuple(tuple(tokens[start:end]) for start, end in pairwise(cuts))
