"""Runs forward passes that extend several texts at once.

On a CPU, a pass is limited by reading the weights from memory, so several texts cost little more than one. Their new
tokens are packed into one row without padding, and each token attends only to its own text.
"""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from transformers import AttentionInterface

from memtrader.llm.backends.devices import has_bfloat16

ATTENTION = "memtrader_side_by_side"
# These architectures mix tokens only in plain causal attention. Any other reads one text at a time.
PLAIN = ("llama", "mistral", "qwen2", "qwen3", "smollm3")
QUERY_BLOCK = 128
CPU_QUERY_BLOCK = 32
"""The number of tokens whose attention scores fit in a processor's cache."""
ALIGNMENT = 16
"""CUDA's memory-efficient attention needs each row of a mask to begin at a multiple of this many elements."""


@dataclass
class State:
    """The model's state after reading some tokens: its key-value cache, and its logits for the next token."""

    cache: Any = None
    """The model's own cache, if it reads one text at a time."""
    logits: Any = None
    length: int = 0
    shared: dict[int, torch.Tensor] = field(default_factory=dict)
    """Each layer's keys and values for the first tokens, which other states may hold too. No tensor is ever changed."""
    own: dict[int, torch.Tensor] = field(default_factory=dict)
    """Each layer's keys and values for the tokens after those."""

    def branch(self) -> "State":
        """Return a state that can read on by itself. It copies no keys, since many prompts have the same opening."""
        if self.own:
            self.shared, self.own = {layer: self.extended(layer) for layer in self.own}, {}
        return State(deepcopy(self.cache), self.logits, self.length, self.shared)

    def extended(self, layer: int, *new: torch.Tensor) -> torch.Tensor:
        """Add new keys and values after a layer's first `length`, and return them all."""
        shared = [self.shared[layer]] if self.shared else []
        own = [self.own[layer][:, :, :, : self.length - sum(s.shape[3] for s in shared)]] if layer in self.own else []
        self.own[layer] = torch.cat([*own, *new], dim=3)
        return torch.cat([*shared, self.own[layer]], dim=3) if shared else self.own[layer]


class PassInput(NamedTuple):
    """The tokens that a forward pass adds to one text's state. The logits of the last `keep` are retained."""

    state: State
    tokens: Sequence[int]
    keep: int = 1


class Passes:
    def __init__(self, model: Any) -> None:
        self._model = model
        config = model.config
        is_plain_granite = config.model_type == "granitemoehybrid" and not any(
            "mamba" in kind or "linear" in kind for kind in config.layer_types
        )
        self.is_batched = (
            (config.model_type in PLAIN or is_plain_granite)
            and not getattr(config, "sliding_window", None)
            and config.rope_parameters["rope_type"] not in ("dynamic", "longrope")  # These vary with text length.
        )
        if self.is_batched:
            model.set_attn_implementation(ATTENTION)

    def advance(self, steps: Sequence[PassInput]) -> None:
        every = self._together(steps) if self.is_batched else [self._alone(*step) for step in steps]
        for (state, tokens, _), logits in zip(steps, every, strict=True):
            state.logits = logits.float().cpu()
            state.length += len(tokens)

    def _alone(self, state: State, tokens: Sequence[int], keep: int) -> torch.Tensor:
        output = self._model(input_ids=self._row(tokens), cache=state.cache, use_cache=True, logits_to_keep=keep)
        state.cache = output.cache
        logits: torch.Tensor = output.logits[0, -keep:]
        return logits

    def _together(self, steps: Sequence[PassInput]) -> Sequence[torch.Tensor]:
        ends = accumulate(len(step.tokens) for step in steps)
        kept = [n for step, end in zip(steps, ends, strict=True) for n in range(end - step.keep, end)]
        output = self._model(
            input_ids=self._row([token for step in steps for token in step.tokens]),
            position_ids=self._row([state.length + n for state, tokens, _ in steps for n in range(len(tokens))]),
            logits_to_keep=self._row(kept)[0],
            use_cache=False,
            steps=steps,
            masks={},
        )
        return list(output.logits[0].split([step.keep for step in steps]))

    def _row(self, numbers: Sequence[int]) -> torch.Tensor:
        return torch.tensor([list(numbers)], device=self._model.device)


def _attend(layer: Any, query: Any, key: Any, value: Any, _mask: None, **given: Any) -> tuple[torch.Tensor, None]:
    """Compute causal attention separately for each packed text. Tensors are shaped (1, heads, tokens, features)."""
    steps, masks, parts = given["steps"], given["masks"], []
    sizes, sharing = [len(step.tokens) for step in steps], query.shape[1] // key.shape[1]
    longest = max(step.state.length + len(step.tokens) for step in steps)
    # On a CPU, torch's fused attention does not use bfloat16 instructions, and takes twice as long as its parts.
    is_in_parts = query.is_cpu and query.dtype == torch.bfloat16 and has_bfloat16()
    queries, pairs = query.split(sizes, dim=2), torch.split(torch.stack([key, value]), sizes, dim=3)
    for step, own, pair in zip(steps, queries, pairs, strict=True):
        keys, values = step.state.extended(layer.layer_idx, pair)
        end = step.state.length
        # Blocks of queries avoid comparing a long prompt's early tokens with late ones that are masked anyway.
        for block in own.split(CPU_QUERY_BLOCK if is_in_parts else QUERY_BLOCK, dim=2):
            size = block.shape[2]
            end += size
            # Blocks share a mask if their slices of it begin at aligned columns. Its rows are padded to stay aligned.
            last = size if is_in_parts else longest + (end - longest) % ALIGNMENT
            if (size, last) not in masks:
                padded = block.new_full((size, last + -last % ALIGNMENT), -torch.inf)
                masks[size, last] = padded.triu(last - size + 1).repeat(sharing, 1)
            # Query heads that share a key head are merged, so that its keys are read only once.
            grouped, mask = block.reshape(1, key.shape[1], sharing * size, -1), masks[size, last]
            if is_in_parts:
                scores = (grouped * given["scaling"]) @ keys[:, :, :end].contiguous().mT
                scores[..., -size:] += mask[:, :size]
                attended = scores.softmax(-1) @ values[:, :, :end].contiguous()
            else:
                attended = torch.nn.functional.scaled_dot_product_attention(
                    grouped, keys[:, :, :end], values[:, :, :end], mask[:, last - end : last], scale=given["scaling"]
                )
            parts.append(attended.reshape(block.shape))
    return torch.cat(parts, dim=2).transpose(1, 2), None


AttentionInterface.register(ATTENTION, _attend)
