"""Brings the settings that an earlier release stored, in a run, a sweep or an ablation, up to today's keys."""

from collections.abc import Mapping
from typing import Any

IMPLIED_BY_0_1: dict[str, Any] = {
    "agent.preset": "classic",
    "intake.ranking": "words",
    "memory.patterns": False,
}
"""The values that release 0.1 worked by, for the keys that it lacked and whose defaults are now different."""
IMPLIED_BY_0_2: dict[str, Any] = {"intake.passages": False, "memory.links": 0, "agent.post_mortems": False}
"""The values that releases 0.1 and 0.2 both worked by, for the keys that they lacked."""
PROMPT_OF_PRESET = {"compact": "short", "full": "detailed", "classic": "auto"}
"""Release 0.2 chose the decision prompt by the preset's name."""
REMOVED = {"agent.feedback": "every decision is judged by what it earned over agent.horizon"}
"""The keys that a release had and today's config lacks, each with the reason."""
ONCE_THROUGH_LANGCHAIN = ("deepseek", "groq", "openrouter")
DEFAULTS_OF_0_2: dict[str, Any] = {
    **IMPLIED_BY_0_1,
    **IMPLIED_BY_0_2,
    "llm.model": "transformers:HuggingFaceTB/SmolLM2-360M-Instruct",
    "llm.dtype": "auto",
    "intake.summarize": True,
    "intake.max_news": 8,
    "intake.max_labelled": None,
    "intake.long_tokens": 200,
    "intake.fact_tokens": 350,
    "memory.short.top_k": 2,
    "memory.middle.top_k": 2,
    "memory.middle.decay": 0.967,
    "memory.long.top_k": 2,
    "memory.long.decay": 0.99,
    "memory.reflection.top_k": 3,
    "agent.prompt": None,
    "agent.prior_days": 20,
    "agent.prompt_tokens": 1400,
    "agent.extended_reflection_every": 10,
}
"""The defaults of releases 0.1 and 0.2 that differ from today's. A sweep's run is named by what departs from them."""
_SHARED_BY_PRESETS_OF_0_2 = {
    "llm.model": "transformers:ibm-granite/granite-4.0-350m",
    "llm.dtype": "fastest",
    "intake.ranking": "meaning",
    "intake.summarize": False,
    "memory.patterns": True,
    "memory.middle.decay": 0.975,
    "agent.feedback": "earned",
    "agent.prior_days": 0,
    "agent.write_reason": False,
    "agent.extended_reflection_every": 0,
}
PRESETS_OF_0_2: dict[str, dict[str, Any]] = {
    "classic": {},
    "compact": _SHARED_BY_PRESETS_OF_0_2
    | {"intake.max_news": 6, "intake.max_labelled": 4, "intake.long_tokens": 70, "intake.fact_tokens": 110}
    | {"memory.short.top_k": 1, "memory.middle.top_k": 0, "memory.long.top_k": 0, "memory.reflection.top_k": 0},
    "full": _SHARED_BY_PRESETS_OF_0_2
    | {"intake.max_news": 40, "intake.label_together": True, "memory.short.top_k": 4}
    | {"agent.leading_documents": 50, "agent.prompt_tokens": 6000},
}


def upgraded(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return stored settings, by dotted key, with everything written out that their release only implied.

    Settings that today's code stored come back unchanged.
    """
    if "agent.prompt" in stored:
        return dict(stored)
    settings = {_unwrapped(key, stored): value for key, value in stored.items() if key not in REMOVED}
    # Release 0.2 added only the preset's name to a run of 0.1 that it opened, so each key is filled in by itself.
    settings = IMPLIED_BY_0_1 | IMPLIED_BY_0_2 | settings
    settings["agent.prompt"] = PROMPT_OF_PRESET.get(settings["agent.preset"], "auto")
    settings["intake.max_labelled"] = settings.get("intake.max_labelled") or settings.get("intake.max_news") or 1
    # Outside `classic`, false meant that code worded the reasons. Today it means no reasons, so the model takes over.
    if settings["agent.prompt"] != "auto" and settings.get("agent.mode") == "calibrated":
        settings["agent.write_reason"] = True
    # With this ranking, those releases measured a report's length, like that of news, against long_tokens.
    if settings["intake.ranking"] == "words":
        settings["intake.fact_tokens"] = settings.get("intake.long_tokens", DEFAULTS_OF_0_2["intake.long_tokens"])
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
