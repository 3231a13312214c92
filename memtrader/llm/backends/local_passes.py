"""Forward passes that extend several texts at once.

On a CPU, writing a token takes as long as reading the weights from memory, so several cost little more than one.
The texts' new tokens go through the layers in one row, with no padding, and each attends to its own text alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from transformers import AttentionInterface

ATTENTION = "memtrader_side_by_side"
# Architectures whose tokens meet only in plain causal attention. Any other reads one text at a time.
PLAIN = ("llama", "mistral", "qwen2", "qwen3")
SPARE_ROOM = 64
QUERY_BLOCK = 128


@dataclass
class State:
    """The model after reading some tokens: its key-value cache, and its logits for the next token."""

    cache: Any = None
    logits: Any = None
    length: int = 0


Step = tuple[State, Sequence[int]]


class Passes:
    def __init__(self, model: Any) -> None:
        self._model = model
        config = model.config
        self.is_batched = (
            config.model_type in PLAIN
            and not getattr(config, "sliding_window", None)
            and config.rope_parameters["rope_type"] not in ("dynamic", "longrope")  # These hang on the longest text.
        )
        if self.is_batched:
            model.set_attn_implementation(ATTENTION)

    def advance(self, steps: Sequence[Step], keep: int = 1) -> None:
        """Each state reads its tokens, and gets the logits that follow each of the last `keep`."""
        every = self._together(steps, keep) if self.is_batched else [self._alone(*step, keep) for step in steps]
        for (state, tokens), logits in zip(steps, every, strict=True):
            state.logits = logits.float().cpu()
            state.length += len(tokens)

    def _alone(self, state: State, tokens: Sequence[int], keep: int) -> torch.Tensor:
        output = self._model(input_ids=self._row(tokens), cache=state.cache, use_cache=True, logits_to_keep=keep)
        state.cache = output.cache
        logits: torch.Tensor = output.logits[0, -keep:]
        return logits

    def _together(self, steps: Sequence[Step], keep: int) -> Sequence[torch.Tensor]:
        ends = accumulate(len(tokens) for _, tokens in steps)
        output = self._model(
            input_ids=self._row([token for _, tokens in steps for token in tokens]),
            position_ids=self._row([state.length + n for state, tokens in steps for n in range(len(tokens))]),
            logits_to_keep=self._row([n for end in ends for n in range(end - keep, end)])[0],
            use_cache=False,
            steps=steps,
        )
        return list(output.logits[0].split(keep))

    def _row(self, numbers: Sequence[int]) -> torch.Tensor:
        return torch.tensor([list(numbers)], device=self._model.device)


def _attend(
    layer: Any, query: Any, key: Any, value: Any, _mask: None, *, scaling: float, steps: Sequence[Step], **_: Any
) -> tuple[torch.Tensor, None]:
    """Tensors come as (1, heads, tokens, features)."""
    sizes, parts = [len(tokens) for _, tokens in steps], []
    queries, pairs = query.split(sizes, dim=2), torch.split(torch.stack([key, value]), sizes, dim=3)
    for (state, _tokens), own, pair in zip(steps, queries, pairs, strict=True):
        keys, values = _stored(state, layer.layer_idx, pair)
        end = state.length
        # In blocks, so that a long prompt's early tokens are not compared with its late ones only to be masked.
        for block in own.split(QUERY_BLOCK, dim=2):
            size = block.shape[2]
            end += size
            mask = block.new_ones(size, end, dtype=torch.bool).tril(end - size) if size > 1 else None
            parts.append(
                torch.nn.functional.scaled_dot_product_attention(
                    block, keys[:, :, :end], values[:, :, :end], mask, scale=scaling, enable_gqa=True
                )
            )
    return torch.cat(parts, dim=2).transpose(1, 2), None


def _stored(state: State, layer: int, pair: torch.Tensor) -> torch.Tensor:
    """The layer's keys and values with the new ones, and room to spare so that a token does not copy them all."""
    state.cache = state.cache or {}
    start, end = state.length, state.length + pair.shape[3]
    stored: torch.Tensor = state.cache.get(layer, pair[:, :, :, :0])
    if stored.shape[3] < end:
        room = pair.new_empty(*pair.shape[:3], end - start + SPARE_ROOM, pair.shape[4])
        stored = state.cache[layer] = torch.cat([stored[:, :, :, :start], room], dim=3)
    stored[:, :, :, start:end] = pair
    return stored


AttentionInterface.register(ATTENTION, _attend)
