"""Prompt templates as files, which a user can override from a folder."""

from memtrader.prompts.loading import Message, Prompt, PromptsConfig, Templates, as_text, quoted
from memtrader.prompts.tokens import estimate_tokens

__all__ = ["Message", "Prompt", "PromptsConfig", "Templates", "as_text", "estimate_tokens", "quoted"]
