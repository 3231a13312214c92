"""The registry of providers. Making a backend is cheap, and needs neither its package nor its key."""

import re
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from memtrader.errors import ConfigError

if TYPE_CHECKING:
    from memtrader.llm.backend import Backend
    from memtrader.llm.config import LlmConfig

ENCODER = "encoder"
OWN_BACKEND = "python"
"""Stands in a run's config for a backend that was passed as an object."""
_MODEL = re.compile(r"([a-z_]{2,}):(\S.*)")


@dataclass(frozen=True)
class Provider:
    backend: str
    """Its module in `backends/`, and its class."""
    address: str = ""
    """Always passed on, or variables in the environment could reroute calls behind the cache's back."""
    needs_key: bool = False
    adds_v1: bool = False
    """Its client adds /v1 to the address, and users paste it all the same."""
    in_process: bool = False


PROVIDERS = {
    "transformers": Provider("in_process:TransformersBackend", in_process=True),
    "vllm": Provider("in_process:VllmBackend", in_process=True),
    ENCODER: Provider("encoder:EncoderBackend", in_process=True),
    "openai": Provider("openai:OpenAIBackend", "https://api.openai.com/v1", needs_key=True),
    "anthropic": Provider("anthropic:AnthropicBackend", "https://api.anthropic.com", needs_key=True, adds_v1=True),
    "ollama": Provider("ollama:OllamaBackend", "http://127.0.0.1:11434", adds_v1=True),
}
ANY_OTHER = Provider("langchain:LangChainBackend")


def split_model(model: str) -> tuple[str, str]:
    if not (found := _MODEL.fullmatch(model)):
        raise ValueError(
            f"write the model as provider:name, where the provider is {', '.join(PROVIDERS)} or another of LangChain's"
        )
    return found[1], found[2]


def is_served(model: str) -> bool:
    """Whether a server runs the model, and not this process."""
    found = _MODEL.fullmatch(model)
    return found is not None and found[1] != OWN_BACKEND and not PROVIDERS.get(found[1], ANY_OTHER).in_process


def open_backend(config: "LlmConfig", section: str = "llm") -> "Backend":
    provider, name = split_model(config.model)
    if provider == OWN_BACKEND:
        raise ConfigError(f"{name} is a backend of your own. Pass it from Python as backend=, or set another model.")
    if provider == "vllm" and config.base_url:
        raise ConfigError(
            f"{config.model} runs in this process, so {section}.base_url has no use. For vLLM's server, "
            f"write the model as openai:{name}. Otherwise unset the address: --set {section}.base_url="
        )
    make = resolve_name(f"memtrader.llm.backends.{PROVIDERS.get(provider, ANY_OTHER).backend}")
    backend: Backend = make(config, section) if is_served(config.model) else make(config)
    return backend
