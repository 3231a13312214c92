"""What a server sent back, in one shape for all providers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from memtrader.llm.meter import Tokens

if TYPE_CHECKING:
    from langchain_core.messages import AIMessage

WHOLE = (
    "",
    "stop",
    "end_turn",
    "stop_sequence",
    "tool_calls",
    "tool_use",
    "function_call",
    "complete",
    "eos",
    "eos_token",
)
OUT_OF_ROOM = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
WITHHELD = ("content_filter", "refusal", "safety", "sensitive", "recitation", "blocklist", "prohibited_content", "spii")


@dataclass(frozen=True)
class Completion:
    text: str
    ending: str
    """In lower case. Empty where the server names none."""
    tokens: Tokens
    thinking: str = ""
    has_thought: bool = False
    top_lists: Sequence[Mapping[str, Any]] = ()
    """The reply's tokens, each with the likeliest at its place."""
    model: str = ""

    @classmethod
    def of_message(cls, message: "AIMessage") -> "Completion":
        about, usage = message.response_metadata, dict[str, Any](message.usage_metadata or {})
        ending = about.get("finish_reason") or about.get("stop_reason") or about.get("done_reason") or ""
        if (about.get("prompt_feedback") or {}).get("block_reason"):  # Gemini's filter, on the prompt.
            ending = "safety"
        details = usage.get("input_token_details") or {}
        written = sum(n or 0 for key, n in details.items() if key == "cache_creation" or key.startswith("ephemeral"))
        counts = (usage.get(f"{kind}_tokens") for kind in ("input", "output", "total"))
        thinking = str(message.additional_kwargs.get("reasoning_content") or "")
        blocks = [block.get("type") for block in message.content if isinstance(block, dict)]
        has_thought = thinking or "thinking" in blocks or (usage.get("output_token_details") or {}).get("reasoning")
        tokens = counted(*counts, cached=details.get("cache_read"), written=written)
        top_lists = about.get("logprobs") if isinstance(about.get("logprobs"), list) else None
        return cls(str(message.text), str(ending).lower(), tokens, thinking, bool(has_thought), top_lists or ())


def counted(*counts: object, cached: object = 0, written: object = 0) -> Tokens:
    """From the counts of the prompt, the output and the total. Gemini's thinking is only in the total."""
    prompt, output, total, read, kept = map(_count, (*counts, cached, written))
    return Tokens(prompt, max(output, total - prompt) if prompt else output, read, kept)


def _count(given: object) -> int:
    return int(given) if isinstance(given, int | float) and 0 < given < 1e15 else 0
