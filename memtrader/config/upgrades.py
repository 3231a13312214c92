"""Brings the settings that an earlier release stored, in a run or an ablation's plan, up to today's keys."""

from collections.abc import Mapping
from typing import Any

IMPLIED_BY_0_1 = {
    "agent.preset": "classic",
    "intake.ranking": "words",
    "intake.fact_tokens": 350,
    "memory.patterns": False,
}
"""The values that release 0.1 worked by, for the keys that it lacked and whose defaults are now different."""
PROMPT_OF_PRESET = {"compact": "short", "full": "detailed", "classic": "auto"}
"""Release 0.2 chose the decision prompt by the preset's name."""
REMOVED = {"agent.feedback": "every decision is judged by what it earned over agent.horizon"}
"""The keys that a release had and today's config lacks, each with the reason."""
ONCE_THROUGH_LANGCHAIN = ("deepseek", "groq", "openrouter")


def upgraded(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return stored settings, by dotted key, with everything written out that their release only implied.

    Settings that today's code stored come back unchanged.
    """
    if "agent.prompt" in stored:
        return dict(stored)
    settings = {_unwrapped(key, stored): value for key, value in stored.items() if key not in REMOVED}
    if settings.get("agent.preset") is None:
        settings |= IMPLIED_BY_0_1
    settings["agent.prompt"] = PROMPT_OF_PRESET.get(settings["agent.preset"], "auto")
    settings["intake.max_labelled"] = settings.get("intake.max_labelled") or settings.get("intake.max_news") or 1
    return settings


def _unwrapped(key: str, stored: Mapping[str, Any]) -> str:
    """Return the key without the wrapper in which LangChain's classes took a provider's options in release 0.1."""
    section, is_option, option = key.partition(".options.")
    model = stored.get(f"{section}.model") or stored.get("llm.model", "")
    if not is_option or model.partition(":")[0] not in ONCE_THROUGH_LANGCHAIN:
        return key
    for wrapper in ("model_kwargs.", "extra_body.", "openrouter_"):
        option = option.removeprefix(wrapper)
    return f"{section}.options.{option}"
