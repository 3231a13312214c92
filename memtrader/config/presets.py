"""A preset is a set of defaults. The sections' own defaults are those of `classic`."""

from memtrader.agent.config import Preset
from memtrader.agent.services import usual_mode
from memtrader.config import Config, Settings
from memtrader.llm.backend import Backend
from memtrader.results import Notice

LOCAL_MODEL = "transformers:ibm-granite/granite-4.0-350m"
_SHARED = {
    "llm.model": LOCAL_MODEL,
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
PRESETS: dict[Preset, Settings] = {
    "classic": {},
    "compact": _SHARED
    | {
        "intake.max_news": 6,
        "intake.max_labelled": 4,
        "intake.long_tokens": 70,
        "intake.fact_tokens": 110,
        "memory.short.top_k": 1,
        "memory.middle.top_k": 0,
        "memory.long.top_k": 0,
        "memory.reflection.top_k": 0,
    },
    "full": _SHARED
    | {
        "intake.max_news": 40,
        "intake.label_together": True,
        "memory.short.top_k": 4,
        "agent.leading_documents": 50,
        "agent.prompt_tokens": 6000,
    },
}
OWN_TEMPLATES = Notice(
    "preset",
    "prompts.folder is set and agent.preset is not, so this run has the classic agent, for which such templates were "
    "written. Set agent.preset to compact, full or classic.",
)


def with_preset(config: Config, backend: Backend | None = None) -> Config:
    """With the preset named, and its defaults under every key that has been set."""
    preset = config.agent.preset or ("classic" if config.prompts.folder else _suited_to(config, backend))
    chosen = config.chosen()
    return config.with_settings(
        {k: v for k, v in PRESETS[preset].items() if k not in chosen} | {"agent.preset": preset}
    )


def preset_notices(config: Config) -> list[Notice]:
    """Of a config whose preset has not been named yet."""
    return [OWN_TEMPLATES] if config.prompts.folder and not config.agent.preset else []


def _suited_to(config: Config, backend: Backend | None) -> Preset:
    return "compact" if (config.agent.mode or usual_mode(backend or config.llm.model)) == "calibrated" else "full"
